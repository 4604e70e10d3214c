/*
 * The work request API, ibv_wr_post(3). Its calls build a chain of ibv_send_wr
 * here, and only ibv_wr_complete enters the engine.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "front.h"
#include "loader.h"

enum {
	UD_OPERATIONS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	UC_OPERATIONS = UD_OPERATIONS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
			IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV,
	RC_OPERATIONS = UC_OPERATIONS | IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_RDMA_READ |
			IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_WRITE,
};

/* Inline data follows the first segment, which points to it. */
struct request {
	struct ibv_send_wr wr;
	struct ibv_sge segments[];
};

struct verbena_batch {
	pthread_mutex_t lock; /* held from ibv_wr_start to ibv_wr_complete or ibv_wr_abort */
	struct ibv_qp_cap cap;
	size_t stride;
	uint32_t count;
	struct request *last; /* NULL before the first builder, and after a failure */
	int err;              /* the first failure, with its reason */
	const char *reason;
	struct ibv_send_wr discarded; /* what builders fill in after a failure */
	/* As many as the send queue takes. Only the pages of the longest batch are ever touched. */
	_Alignas(struct request) char requests[];
};

static struct verbena_batch *batch_of(struct ibv_qp_ex *qp)
{
	return ((struct verbena_qp *)qp)->batch;
}

/* Builders and setters return nothing, so a failure waits for ibv_wr_complete. The errnos are mlx5's. */
static void fail(struct verbena_batch *b, int err, const char *reason)
{
	if (!b->err) {
		b->err = err;
		b->reason = reason;
	}
	b->last = NULL;
}

static void start(struct ibv_qp_ex *qp)
{
	struct verbena_batch *b = batch_of(qp);

	pthread_mutex_lock(&b->lock);
	b->count = b->err = 0;
	b->last = NULL;
}

static void discard(struct ibv_qp_ex *qp)
{
	pthread_mutex_unlock(&batch_of(qp)->lock);
}

static int complete(struct ibv_qp_ex *qp)
{
	struct verbena_batch *b = batch_of(qp);
	int err = 0;

	if (b->err)
		err = refuse("ibv_wr_complete", b->reason, b->err);
	else if (b->count)
		err = ENGINE(verbenaPostBatch, &qp->qp_base, (struct ibv_send_wr *)b->requests);
	pthread_mutex_unlock(&b->lock);
	return as_errno(err);
}

/* Adds a request with no data. Whether that is inline is for its setter to say. */
static struct ibv_send_wr *build(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
	struct verbena_batch *b = batch_of(qp);

	if (b->count == b->cap.max_send_wr)
		fail(b, ENOMEM, "the batch is longer than the send queue");
	if (b->err)
		return &b->discarded;
	struct request *r = (struct request *)(b->requests + b->stride * b->count++);
	r->wr = (struct ibv_send_wr){
		.wr_id = qp->wr_id, .opcode = opcode, .send_flags = qp->wr_flags & ~IBV_SEND_INLINE, .sg_list = r->segments,
	};
	if (b->last)
		b->last->wr.next = &r->wr;
	b->last = r;
	return &r->wr;
}

static struct ibv_send_wr *build_rdma(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t addr)
{
	struct ibv_send_wr *wr = build(qp, opcode);

	wr->wr.rdma.rkey = rkey;
	wr->wr.rdma.remote_addr = addr;
	return wr;
}

static struct ibv_send_wr *build_atomic(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t addr,
					uint64_t compare_add)
{
	struct ibv_send_wr *wr = build(qp, opcode);

	wr->wr.atomic.rkey = rkey;
	wr->wr.atomic.remote_addr = addr;
	wr->wr.atomic.compare_add = compare_add;
	return wr;
}

static void send_plain(struct ibv_qp_ex *qp)
{
	build(qp, IBV_WR_SEND);
}

static void send_imm(struct ibv_qp_ex *qp, __be32 imm)
{
	build(qp, IBV_WR_SEND_WITH_IMM)->imm_data = imm;
}

static void send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	build(qp, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	build(qp, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = build(qp, IBV_WR_BIND_MW);

	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = rkey;
	wr->bind_mw.bind_info = *info;
}

static void rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	build_rdma(qp, IBV_WR_RDMA_READ, rkey, addr);
}

static void rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	build_rdma(qp, IBV_WR_RDMA_WRITE, rkey, addr);
}

static void rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, __be32 imm)
{
	build_rdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr)->imm_data = imm;
}

static void atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap)
{
	build_atomic(qp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr, compare)->wr.atomic.swap = swap;
}

static void atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t add)
{
	build_atomic(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr, add);
}

/* Returns the request that a setter applies to, or NULL. */
static struct request *last_request(struct verbena_batch *b)
{
	if (!b->last)
		fail(b, EINVAL, "a setter came before any builder");
	return b->last;
}

static void set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct request *r = last_request(batch_of(qp));

	if (!r)
		return;
	if (qp->qp_base.qp_type != IBV_QPT_UD)
		return fail(batch_of(qp), EINVAL, "only a datagram takes an address");
	r->wr.wr.ud.ah = ah;
	r->wr.wr.ud.remote_qpn = qpn;
	r->wr.wr.ud.remote_qkey = qkey;
}

static void set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *segments)
{
	struct verbena_batch *b = batch_of(qp);
	struct request *r = last_request(b);

	if (!r)
		return;
	if (count > b->cap.max_send_sge)
		return fail(b, ENOMEM, "a request has more segments than the send queue takes");
	r->wr.send_flags &= ~IBV_SEND_INLINE;
	r->wr.num_sge = 0;
	for (size_t i = 0; i < count; i++)
		if (segments[i].length) /* an empty one needs no valid key, on mlx5 and rxe alike */
			r->segments[r->wr.num_sge++] = segments[i];
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length)
{
	set_sge_list(qp, 1, &(struct ibv_sge){ .addr = addr, .length = length, .lkey = lkey });
}

static bool takes_inline_data(enum ibv_wr_opcode opcode)
{
	return opcode != IBV_WR_RDMA_READ && opcode != IBV_WR_ATOMIC_CMP_AND_SWP && opcode != IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* The program may reuse its buffers as soon as this returns. */
static void set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *buffers)
{
	struct verbena_batch *b = batch_of(qp);
	struct request *r = last_request(b);
	uint32_t length = 0;

	if (!r)
		return;
	if (!takes_inline_data(r->wr.opcode))
		return fail(b, EINVAL, "only sends and writes take inline data");
	char *data = (char *)&r->segments[1];
	for (size_t i = 0; i < count; i++) {
		if (buffers[i].length > b->cap.max_inline_data - length)
			return fail(b, ENOMEM, "a request has more inline data than the queue pair takes");
		if (buffers[i].length)
			memcpy(data + length, buffers[i].addr, buffers[i].length);
		length += buffers[i].length;
	}
	r->segments[0] = (struct ibv_sge){ .addr = (uintptr_t)data, .length = length };
	r->wr.num_sge = 1;
	r->wr.send_flags |= IBV_SEND_INLINE;
}

static void set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
	set_inline_data_list(qp, 1, &(struct ibv_data_buf){ .addr = addr, .length = length });
}

/* Its 8 bytes are copied at once, as rxe's provider copies them. Every queue pair has the inline room. */
static void atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, const void *value)
{
	build_rdma(qp, IBV_WR_ATOMIC_WRITE, rkey, addr);
	set_inline_data(qp, (void *)value, sizeof(uint64_t));
}

static struct verbena_batch *new_batch(const struct ibv_qp_cap *cap)
{
	size_t for_inline = 1 + (cap->max_inline_data + sizeof(struct ibv_sge) - 1) / sizeof(struct ibv_sge);
	size_t segments = cap->max_send_sge > for_inline ? cap->max_send_sge : for_inline;
	size_t stride = sizeof(struct request) + segments * sizeof(struct ibv_sge);
	struct verbena_batch *b = malloc(sizeof(*b) + stride * cap->max_send_wr);

	if (b)
		*b = (struct verbena_batch){ .lock = PTHREAD_MUTEX_INITIALIZER, .cap = *cap, .stride = stride };
	return b;
}

static void add_calls(struct ibv_qp_ex *qp)
{
	qp->wr_start = start;
	qp->wr_complete = complete;
	qp->wr_abort = discard;

	qp->wr_send = send_plain;
	qp->wr_send_imm = send_imm;
	qp->wr_send_inv = send_inv;
	qp->wr_local_inv = local_inv;
	qp->wr_bind_mw = bind_mw;
	qp->wr_rdma_read = rdma_read;
	qp->wr_rdma_write = rdma_write;
	qp->wr_rdma_write_imm = rdma_write_imm;
	qp->wr_atomic_cmp_swp = atomic_cmp_swp;
	qp->wr_atomic_fetch_add = atomic_fetch_add;
	qp->wr_atomic_write = atomic_write;

	qp->wr_set_ud_addr = set_ud_addr;
	qp->wr_set_sge = set_sge;
	qp->wr_set_sge_list = set_sge_list;
	qp->wr_set_inline_data = set_inline_data;
	qp->wr_set_inline_data_list = set_inline_data_list;
}

/* Returns 0, or the errno for an operation that the type of queue pair lacks. */
static int check_operations(enum ibv_qp_type type, uint64_t wanted)
{
	if (type == IBV_QPT_UD && wanted & ~(uint64_t)UD_OPERATIONS)
		return verbena_lacks("ibv_create_qp_ex with UD operations other than send");
	if (type == IBV_QPT_UC && wanted & ~(uint64_t)UC_OPERATIONS)
		return verbena_lacks("ibv_create_qp_ex with UC operations other than send, write and windows");
	if (wanted & ~(uint64_t)RC_OPERATIONS)
		return verbena_lacks("ibv_create_qp_ex with operations other than send, write, read, atomics and windows");
	return 0;
}

struct ibv_qp *create_qp_with_builders(struct ibv_qp_init_attr_ex *init)
{
	if (check_operations(init->qp_type, init->send_ops_flags))
		return NULL;
	struct ibv_qp *qp = ibv_create_qp(init->pd, (struct ibv_qp_init_attr *)init);
	if (!qp)
		return NULL;
	struct verbena_qp *whole = (struct verbena_qp *)qp;
	if (!(whole->batch = new_batch(&init->cap))) {
		ibv_destroy_qp(qp);
		errno = ENOMEM;
		return NULL;
	}
	add_calls(&whole->ex);
	return qp;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	struct verbena_qp *whole = (struct verbena_qp *)qp;

	return whole->batch ? &whole->ex : NULL;
}
