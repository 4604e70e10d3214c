/* Making, changing and destroying what a program owns on a device. */
#include <stdlib.h>
#include <time.h>

#include "front.h"
#include "loader.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	return ENGINE_NEW(struct ibv_pd, verbenaAllocPD, context);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return as_errno(ENGINE(verbenaDeallocPD, pd));
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned int access)
{
	return ENGINE_NEW(struct ibv_mr, verbenaRegisterMR, pd, (uintptr_t)addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

/* The input errors are libibverbs', and the others a driver's. After either, the region is as it was. */
int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
	const char *wrong = NULL;

	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = mr->pd;
	if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
		wrong = "unknown flags";
	else if (flags & IBV_REREG_MR_CHANGE_TRANSLATION && (!addr || !length))
		wrong = "a new translation needs an address and a length";
	else if (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS))
		wrong = "access flags need IBV_REREG_MR_CHANGE_ACCESS";
	else if (!pd || pd->context != mr->context)
		wrong = "the protection domain must be of the region's context";
	if (wrong) {
		refuse("ibv_rereg_mr", wrong, EINVAL);
		return IBV_REREG_MR_ERR_INPUT;
	}
	return as_errno(ENGINE(verbenaReregisterMR, mr, flags, pd, (uintptr_t)addr, length, access)) ? IBV_REREG_MR_ERR_CMD : 0;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return as_errno(ENGINE(verbenaDeregisterMR, mr));
}

/* The engine reaches memory by its address, so copy-on-write after a fork cannot mislead it. */

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void)
{
	return 0;
}

int ibv_dontfork_range(void *base, size_t size)
{
	(void)base, (void)size;
	return 0;
}

int ibv_dofork_range(void *base, size_t size)
{
	(void)base, (void)size;
	return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	return ENGINE_NEW(struct ibv_comp_channel, verbenaCreateChannel, context);
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return as_errno(ENGINE(verbenaDestroyChannel, channel));
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq *cq = ENGINE_NEW(struct ibv_cq, verbenaCreateCQ, context, cqe, channel, comp_vector);

	if (cq)
		cq->cq_context = cq_context;
	return cq;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	return as_errno(ENGINE(verbenaResizeCQ, cq, cqe));
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	return as_errno(ENGINE_SETTLE(verbenaDestroyCQ, cq));
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	return ENGINE_NEW(struct ibv_qp, verbenaCreateQP, pd, init);
}

/* The extended structure begins with the plain one. */
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	uint32_t extras = init->comp_mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);

	(void)context;
	if (extras && (extras != IBV_QP_INIT_ATTR_CREATE_FLAGS || init->create_flags))
		verbena_lacks("ibv_create_qp_ex with creation flags, XRC, TSO or RSS");
	else if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD))
		refuse("ibv_create_qp_ex", "a queue pair needs a protection domain", EINVAL);
	else if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		return create_qp_with_builders(init);
	else
		return ibv_create_qp(init->pd, (struct ibv_qp_init_attr *)init);
	return NULL;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return as_errno(ENGINE(verbenaModifyQP, qp, attr, mask));
}

/* The mask is the least that the caller needs, and it gets everything. */
int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	(void)mask;
	*init = (struct ibv_qp_init_attr){};
	return as_errno(ENGINE(verbenaQueryQP, qp, attr, init));
}

/*
 * Gloo's event thread wakes the program for a message and then reposts the receive, by when the
 * program may be destroying the queue pair (Pair::handleCompletion). The device's own threads
 * make it likely that the woken one takes its core, so it is given time to finish.
 */
static void yield_to_event_thread(struct ibv_qp *qp)
{
	const struct timespec pause = { .tv_nsec = 200 * 1000 };

	if (qp->recv_cq->channel)
		nanosleep(&pause, NULL);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct verbena_batch *batch = ((struct verbena_qp *)qp)->batch;

	yield_to_event_thread(qp);
	int err = ENGINE_SETTLE(verbenaDestroyQP, qp);

	if (!err)
		free(batch);
	return as_errno(err);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	return ENGINE_NEW(struct ibv_srq, verbenaCreateSRQ, pd, init);
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	return as_errno(ENGINE(verbenaModifySRQ, srq, attr, mask));
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return as_errno(ENGINE(verbenaQuerySRQ, srq, attr));
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return as_errno(ENGINE_SETTLE(verbenaDestroySRQ, srq));
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return ENGINE_NEW(struct ibv_ah, verbenaCreateAH, pd, attr);
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc, struct ibv_grh *grh,
			struct ibv_ah_attr *attr)
{
	return as_minus_one(ENGINE(verbenaReturnAddress, context, port, wc, grh, attr));
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port)
{
	struct ibv_ah_attr attr;

	return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) ? NULL : ibv_create_ah(pd, &attr);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return as_errno(ENGINE(verbenaDestroyAH, ah));
}
