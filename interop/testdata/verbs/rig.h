/* Queue pairs on the first device, at GID index 1, for programs that check verbs' rules. */
#define _GNU_SOURCE
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

/* In main, runs the function if the argument names it. */
#define NAMED(name)                                    \
	if (argc == 2 && strcmp(argv[1], #name) == 0) \
		return name(), 0

enum {
	SIZE = 1 << 16,
	DEPTH = 8,
	QKEY = 0x1234,
	RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_ah_attr here = { .is_global = 1, .port_num = 1, .grh = { .sgid_index = 1, .hop_limit = 64 } };

struct end {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *memory;
};

static void open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	CHECK(list && list[0] && (context = ibv_open_device(list[0])));
	ibv_free_device_list(list);
	CHECK((pd = ibv_alloc_pd(context)));
	CHECK(ibv_query_gid(context, 1, 1, &here.grh.dgid) == 0);
}

static void *map(int protection)
{
	return mmap(NULL, SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void initialize(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = RIGHTS, .qkey = QKEY };
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

	CHECK(ibv_modify_qp(qp, &attr, mask | (qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)) == 0);
}

static struct end new_end(enum ibv_qp_type type, struct ibv_srq *srq)
{
	struct end e = { .channel = ibv_create_comp_channel(context), .memory = map(PROT_READ | PROT_WRITE) };

	CHECK((e.mr = ibv_reg_mr(pd, e.memory, SIZE, RIGHTS)));
	CHECK((e.cq = ibv_create_cq(context, 4 * DEPTH, (void *)7, e.channel, 0)));
	struct ibv_qp_init_attr init = {
		.qp_context = (void *)9, .send_cq = e.cq, .recv_cq = e.cq, .srq = srq, .qp_type = type,
		.cap = { DEPTH, DEPTH, 2, 2, 32 },
	};
	CHECK((e.qp = ibv_create_qp(pd, &init)));
	initialize(e.qp);
	return e;
}

static void make_ready(struct end *e, uint32_t peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR, .ah_attr = here, .path_mtu = IBV_MTU_1024, .dest_qp_num = peer,
		.max_dest_rd_atomic = 4, .max_rd_atomic = 4, .min_rnr_timer = 12, .timeout = 17, .retry_cnt = 1, .rnr_retry = 7,
	};
	int receive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		      IBV_QP_MIN_RNR_TIMER;
	int send = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	if (e->qp->qp_type == IBV_QPT_UD)
		receive = send = 0;
	if (e->qp->qp_type == IBV_QPT_UC) {
		receive &= ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
		send = 0;
	}
	CHECK(ibv_modify_qp(e->qp, &attr, IBV_QP_STATE | receive) == 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(e->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | send) == 0);
}

/* Only b takes its receives from srq. */
static void new_pair(struct end *a, struct end *b, enum ibv_qp_type type, struct ibv_srq *srq)
{
	*a = new_end(type, NULL);
	*b = new_end(type, srq);
	make_ready(a, b->qp->qp_num);
	make_ready(b, a->qp->qp_num);
}

static struct ibv_sge start_of(struct end *e, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)e->memory, length, e->mr->lkey };
}

static void post_receive(struct end *e)
{
	struct ibv_sge all = start_of(e, SIZE);
	struct ibv_recv_wr wr = { .wr_id = 100, .sg_list = &all, .num_sge = 1 }, *bad;

	CHECK((e->qp->srq ? ibv_post_srq_recv(e->qp->srq, &wr, &bad) : ibv_post_recv(e->qp, &wr, &bad)) == 0);
}

/* Posts wr, signalled, on the first bytes of e's memory. */
static void post(struct end *e, uint32_t length, struct ibv_send_wr wr)
{
	struct ibv_sge segment = start_of(e, length);
	struct ibv_send_wr *bad;

	wr.sg_list = &segment;
	wr.num_sge = 1;
	wr.send_flags |= IBV_SEND_SIGNALED;
	CHECK(ibv_post_send(e->qp, &wr, &bad) == 0);
}

static const struct ibv_send_wr plain_send = { .opcode = IBV_WR_SEND };

static inline struct ibv_send_wr one_sided(enum ibv_wr_opcode opcode, struct end *target)
{
	return (struct ibv_send_wr){ .opcode = opcode, .wr.rdma = { (uintptr_t)target->memory, target->mr->rkey } };
}

static struct ibv_wc completion(struct end *e)
{
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(e->cq, 1, &wc)) == 0)
		;
	CHECK(count == 1);
	return wc;
}

static struct ibv_wc success(struct end *e, enum ibv_wc_opcode opcode)
{
	struct ibv_wc wc = completion(e);

	if (wc.status != IBV_WC_SUCCESS || wc.opcode != opcode || wc.qp_num != e->qp->qp_num) {
		fprintf(stderr, "got %s with opcode %d, want success with %d\n", ibv_wc_status_str(wc.status), wc.opcode, opcode);
		exit(1);
	}
	return wc;
}

static inline void exchange(struct end *a, struct end *b)
{
	post_receive(b);
	post(a, 64, plain_send);
	success(b, IBV_WC_RECV);
	success(a, IBV_WC_SEND);
}
