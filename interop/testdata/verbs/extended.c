/*
 * Checks the rules of ibv_wr_post(3) and ibv_create_cq_ex(3). The argument is "common" for
 * those that rxe keeps too, or "manual" for the rest, several of which rdma-core 44's rxe provider breaks.
 */
#include "rig.h"

#include <arpa/inet.h>
#include <pthread.h>

enum {
	SENDS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	ALL = SENDS | IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
	      IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	ROUNDS = 2000,
};

/* Both ends are extended. Each test makes them anew. */
static struct end a, b;
static struct ibv_qp_ex *q; /* a's */
static struct ibv_qp_cap granted;

static struct ibv_qp *extended_qp(struct ibv_cq *cq, enum ibv_qp_type type, uint64_t operations)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = cq, .recv_cq = cq, .qp_type = type, .cap = { DEPTH, 2 * DEPTH, 2, 2, 32 }, .pd = pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .send_ops_flags = operations,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(context, &init);

	granted = init.cap;
	return qp;
}

static void extend(struct end *e, enum ibv_qp_type type)
{
	struct ibv_cq_init_attr_ex init = {
		.cqe = 8 * DEPTH, .cq_context = e, .channel = e->channel, .wc_flags = IBV_WC_STANDARD_FLAGS,
	};

	CHECK(!ibv_qp_to_qp_ex(e->qp) && ibv_destroy_qp(e->qp) == 0 && ibv_destroy_cq(e->cq) == 0);
	CHECK((e->cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &init))) && e->cq->cqe >= 8 * DEPTH);
	CHECK((e->qp = extended_qp(e->cq, type, type == IBV_QPT_UD ? SENDS : ALL)));
	struct ibv_recv_wr early = {}, *bad;
	CHECK(ibv_post_recv(e->qp, &early, &bad) == EINVAL);
	initialize(e->qp);
}

static void begin(enum ibv_qp_type type)
{
	new_pair(&a, &b, type, NULL);
	extend(&b, type);
	extend(&a, type);
	make_ready(&a, b.qp->qp_num);
	make_ready(&b, a.qp->qp_num);
	CHECK((q = ibv_qp_to_qp_ex(a.qp)) && &q->qp_base == a.qp);
	q->wr_flags = IBV_SEND_SIGNALED;
}

static void set_data(size_t offset, uint32_t length)
{
	ibv_wr_set_sge(q, a.mr->lkey, (uintptr_t)a.memory + offset, length);
}

static void add_write(uint64_t id, size_t offset)
{
	q->wr_id = id;
	ibv_wr_rdma_write(q, b.mr->rkey, (uintptr_t)b.memory + offset);
	set_data(offset, 1);
}

/* Waits for a completion, and leaves the poll open. */
static struct ibv_cq_ex *start_poll(struct end *e)
{
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)e->cq;
	int err;

	while ((err = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){})) == ENOENT)
		;
	CHECK(err == 0);
	return cq;
}

static void every_operation(void)
{
	begin(IBV_QPT_RC);
	uint64_t *ours = (uint64_t *)a.memory, *theirs = (uint64_t *)b.memory;
	ours[0] = 40;
	post_receive(&b);
	ibv_wr_start(q);
	q->wr_id = 1;
	ibv_wr_rdma_write_imm(q, b.mr->rkey, (uintptr_t)theirs, htonl(0x01020304));
	set_data(0, 8);
	q->wr_id = 2;
	ibv_wr_atomic_fetch_add(q, b.mr->rkey, (uintptr_t)theirs, 2);
	set_data(8, 8);
	q->wr_id = 3;
	ibv_wr_atomic_cmp_swp(q, b.mr->rkey, (uintptr_t)theirs, 42, 77);
	set_data(16, 8);
	q->wr_id = 4;
	ibv_wr_rdma_read(q, b.mr->rkey, (uintptr_t)theirs);
	set_data(24, 8);
	CHECK(ibv_wr_complete(q) == 0);
	CHECK(success(&a, IBV_WC_RDMA_WRITE).wr_id == 1 && success(&a, IBV_WC_FETCH_ADD).wr_id == 2);
	CHECK(success(&a, IBV_WC_COMP_SWAP).wr_id == 3 && success(&a, IBV_WC_RDMA_READ).wr_id == 4);
	CHECK(ours[1] == 40 && ours[2] == 42 && ours[3] == 77);

	struct ibv_cq_ex *cq = start_poll(&b);
	CHECK(cq->status == IBV_WC_SUCCESS && cq->wr_id == 100 && ibv_wc_read_opcode(cq) == IBV_WC_RECV_RDMA_WITH_IMM);
	CHECK(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM && ibv_wc_read_imm_data(cq) == htonl(0x01020304));
	CHECK(ibv_wc_read_byte_len(cq) == 8 && ibv_wc_read_qp_num(cq) == b.qp->qp_num && ibv_wc_read_vendor_err(cq) == 0);
	ibv_end_poll(cq);
	exchange(&a, &b); /* the plain calls still work */
	CHECK(ibv_destroy_qp(a.qp) == 0 && ibv_destroy_cq(a.cq) == 0);
}

static void setters_copy(void)
{
	char text[] = "inline";

	begin(IBV_QPT_RC);
	strcpy(a.memory, "onetwo");
	struct ibv_sge parts[] = { { (uintptr_t)a.memory + 3, 3, a.mr->lkey }, start_of(&a, 3) };
	ibv_wr_start(q);
	q->wr_flags = IBV_SEND_INLINE; /* and unsignalled */
	ibv_wr_rdma_write(q, b.mr->rkey, (uintptr_t)b.memory);
	ibv_wr_set_inline_data(q, text, 6);
	q->wr_flags = IBV_SEND_SIGNALED;
	q->wr_id = 2;
	ibv_wr_rdma_write(q, b.mr->rkey, (uintptr_t)b.memory + 6);
	ibv_wr_set_sge_list(q, 2, parts);
	memset(text, 0, sizeof(text));
	memset(parts, 0, sizeof(parts));
	CHECK(ibv_wr_complete(q) == 0);
	CHECK(success(&a, IBV_WC_RDMA_WRITE).wr_id == 2 && strcmp(b.memory, "inlinetwoone") == 0);
}

/* Checks that no request since the last completion was posted, and that the queue pair still works. */
static void want_nothing_posted(void)
{
	a.memory[0] = 'X';
	ibv_wr_start(q);
	add_write(9, 1);
	CHECK(ibv_wr_complete(q) == 0 && success(&a, IBV_WC_RDMA_WRITE).wr_id == 9 && b.memory[0] == 0);
}

static void start_with_write(void)
{
	ibv_wr_start(q);
	add_write(1, 0);
}

static void all_or_nothing(void)
{
	struct ibv_sge many[40] = {};

	begin(IBV_QPT_RC);
	ibv_wr_start(q);
	CHECK(ibv_wr_complete(q) == 0);
	want_nothing_posted();

	start_with_write();
	ibv_wr_abort(q);
	want_nothing_posted();

	start_with_write();
	ibv_wr_send(q);
	ibv_wr_set_inline_data(q, a.memory, granted.max_inline_data + 1);
	add_write(1, 0);
	CHECK(ibv_wr_complete(q) != 0);
	want_nothing_posted();

	start_with_write();
	ibv_wr_send(q);
	ibv_wr_set_sge_list(q, 40, many);
	CHECK(ibv_wr_complete(q) != 0);
	want_nothing_posted();

	start_with_write();
	for (uint32_t i = 0; i < granted.max_send_wr; i++)
		add_write(1, 0);
	CHECK(ibv_wr_complete(q) != 0);
	want_nothing_posted();

	/* A send that finds no receive stays in the queue, and leaves too little room. */
	ibv_wr_start(q);
	ibv_wr_send(q);
	CHECK(ibv_wr_complete(q) == 0);
	ibv_wr_start(q);
	for (uint32_t i = 0; i < granted.max_send_wr; i++)
		add_write(1, 0);
	CHECK(ibv_wr_complete(q) != 0);
	post_receive(&b);
	success(&a, IBV_WC_SEND);
	want_nothing_posted();
}

static void add_datagram(struct ibv_ah *ah, uint32_t number)
{
	q->wr_id = number;
	ibv_wr_send_imm(q, htonl(number));
	ibv_wr_set_ud_addr(q, ah, b.qp->qp_num, QKEY);
	set_data(0, 6);
}

static void datagrams(void)
{
	begin(IBV_QPT_UD);
	CHECK(!extended_qp(a.cq, IBV_QPT_UD, IBV_QP_EX_WITH_RDMA_WRITE) && errno == EOPNOTSUPP);
	CHECK(!extended_qp(a.cq, IBV_QPT_RC, IBV_QP_EX_WITH_TSO) && errno == EOPNOTSUPP);
	strcpy(a.memory, "hello");
	ibv_wr_start(q);
	for (uint32_t i = 0; i < 2; i++) {
		post_receive(&b);
		add_datagram(ibv_create_ah(pd, &here), i);
	}
	CHECK(ibv_wr_complete(q) == 0);
	for (uint32_t i = 0; i < 2; i++) {
		struct ibv_cq_ex *cq = start_poll(&b);

		CHECK(cq->status == IBV_WC_SUCCESS && ibv_wc_read_imm_data(cq) == htonl(i) && ibv_wc_read_byte_len(cq) == 46);
		CHECK(ibv_wc_read_src_qp(cq) == a.qp->qp_num && ibv_wc_read_wc_flags(cq) & IBV_WC_GRH);
		ibv_end_poll(cq);
	}
	CHECK(strcmp(b.memory + 40, "hello") == 0);
}

/* Leaves three receives in b's queue, of 1, 2 and 3 bytes. */
static void complete_three(void)
{
	struct ibv_cq *cq;
	void *cq_context;

	begin(IBV_QPT_RC);
	CHECK(ibv_req_notify_cq(b.cq, 1) == 0);
	ibv_wr_start(q);
	for (uint32_t length = 1; length <= 3; length++) {
		post_receive(&b);
		q->wr_flags = length == 3 ? IBV_SEND_SOLICITED : 0;
		ibv_wr_send(q);
		set_data(0, length);
	}
	CHECK(ibv_wr_complete(q) == 0);
	CHECK(ibv_get_cq_event(b.channel, &cq, &cq_context) == 0 && cq == b.cq && cq_context == &b);
	ibv_ack_cq_events(cq, 1);
}

static void polling(void)
{
	struct ibv_cq_init_attr_ex timed = { .cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };

	CHECK(!ibv_create_cq_ex(context, &timed) && errno == EOPNOTSUPP);
	complete_three();
	struct ibv_cq_ex *cq = start_poll(&b);
	CHECK(ibv_wc_read_byte_len(cq) == 1 && ibv_next_poll(cq) == 0 && ibv_wc_read_byte_len(cq) == 2);
	ibv_end_poll(cq);
	CHECK(success(&b, IBV_WC_RECV).byte_len == 3); /* a poll takes only what it showed */
	CHECK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}) == ENOENT);

	ibv_wr_start(q);
	q->wr_id = 5;
	q->wr_flags = 0;
	ibv_wr_rdma_write(q, b.mr->rkey, (uintptr_t)b.memory + SIZE);
	set_data(0, 1);
	CHECK(ibv_wr_complete(q) == 0);
	cq = start_poll(&a);
	CHECK(cq->wr_id == 5 && cq->status == IBV_WC_REM_ACCESS_ERR);
	ibv_end_poll(cq);
}

static void *count_up(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		ibv_wr_start(q);
		for (int j = 0; j < 2; j++) {
			q->wr_flags = j ? IBV_SEND_SIGNALED : 0;
			ibv_wr_atomic_fetch_add(q, b.mr->rkey, (uintptr_t)b.memory, 1);
			set_data(0, 8);
		}
		CHECK(ibv_wr_complete(q) == 0);
		struct ibv_cq_ex *cq = start_poll(&a);
		CHECK(cq->status == IBV_WC_SUCCESS);
		ibv_end_poll(cq);
	}
	return unused;
}

static void threads(void)
{
	pthread_t other;

	begin(IBV_QPT_RC);
	CHECK(pthread_create(&other, NULL, count_up, NULL) == 0);
	count_up(NULL);
	CHECK(pthread_join(other, NULL) == 0 && *(uint64_t *)b.memory == 4 * ROUNDS);
}

static void common(void)
{
	open_device();
	every_operation();
	setters_copy();
	all_or_nothing();
	datagrams();
	polling();
}

static void manual(void)
{
	open_device();
	threads();

	/* A poll is ended even after ibv_next_poll has found nothing. */
	complete_three();
	struct ibv_cq_ex *cq = start_poll(&b);
	CHECK(ibv_next_poll(cq) == 0 && ibv_next_poll(cq) == 0 && ibv_wc_read_byte_len(cq) == 3 && ibv_next_poll(cq) == ENOENT);
	ibv_end_poll(cq);
	CHECK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}) == ENOENT);

	/* An inline setter needs no flag, and the limit is on the sum of its buffers. */
	begin(IBV_QPT_RC);
	struct ibv_data_buf words[] = { { "in", 2 }, { NULL, 0 }, { "line", 5 } };
	post_receive(&b);
	ibv_wr_start(q);
	ibv_wr_send(q);
	ibv_wr_set_inline_data_list(q, 3, words);
	CHECK(ibv_wr_complete(q) == 0 && success(&b, IBV_WC_RECV).byte_len == 7 && strcmp(b.memory, "inline") == 0);
	success(&a, IBV_WC_SEND);
	b.memory[0] = 0;
	words[1] = (struct ibv_data_buf){ a.memory, granted.max_inline_data - 6 };
	start_with_write();
	ibv_wr_send(q);
	ibv_wr_set_inline_data_list(q, 3, words);
	CHECK(ibv_wr_complete(q) == ENOMEM);
	want_nothing_posted();

	/* Misuse fails the batch. */
	ibv_wr_start(q);
	set_data(0, 1);
	CHECK(ibv_wr_complete(q) == EINVAL);
	start_with_write();
	ibv_wr_rdma_read(q, b.mr->rkey, (uintptr_t)b.memory);
	ibv_wr_set_inline_data(q, a.memory, 1);
	CHECK(ibv_wr_complete(q) == EINVAL);
	start_with_write();
	q->wr_flags |= IBV_SEND_IP_CSUM;
	ibv_wr_send(q);
	CHECK(ibv_wr_complete(q) == EOPNOTSUPP);
	q->wr_flags = IBV_SEND_SIGNALED;
	want_nothing_posted();

	begin(IBV_QPT_UD);
	struct ibv_ah *ah = ibv_create_ah(pd, &here);
	ibv_wr_start(q);
	add_datagram(ah, 1);
	ibv_wr_send(q); /* with no address */
	CHECK(ibv_wr_complete(q) == EINVAL);
	ibv_wr_start(q);
	add_datagram(ah, 2);
	CHECK(ibv_wr_complete(q) == 0 && success(&a, IBV_WC_SEND).wr_id == 2);
}

int main(int argc, char **argv)
{
	NAMED(common);
	NAMED(manual);
	return 2;
}
