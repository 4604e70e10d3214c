/* The queues that an id makes and moves for its program, all through libibverbs. */
#include <string.h>

#include "rdmacm.h"

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	return as_minus_one(ENGINE(verbenaInitQPAttr, id, qp_attr, qp_attr_mask));
}

static int move_qp(struct rdma_cm_id *id, struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = {.qp_state = state};
	int mask;

	return ENGINE(verbenaInitQPAttr, id, &attr, &mask) ?: ibv_modify_qp(qp, &attr, mask);
}

/* It passes through INIT again, because only now are the access rights known. */
int start_qp(struct rdma_cm_id *id)
{
	if (!id->qp || id->qp_type == IBV_QPT_UD)
		return 0;
	return move_qp(id, id->qp, IBV_QPS_INIT) ?: move_qp(id, id->qp, IBV_QPS_RTR) ?: move_qp(id, id->qp, IBV_QPS_RTS);
}

/* A UD queue pair needs nothing from a peer, so it goes straight to RTS (ucma_init_ud_qp). */
static int prepare_qp(struct rdma_cm_id *id)
{
	int err = move_qp(id, id->qp, IBV_QPS_INIT);

	if (err || id->qp_type != IBV_QPT_UD)
		return err;
	return ibv_modify_qp(id->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, IBV_QP_STATE) ?:
	       ibv_modify_qp(id->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

int stop_qp(struct rdma_cm_id *id)
{
	return id->qp ? ibv_modify_qp(id->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE) : 0;
}

/* Unless the program has given a completion queue in *given, the id makes one, with a channel, and keeps both. */
static int supply_cq(struct rdma_cm_id *id, struct ibv_cq **given, uint32_t depth, struct ibv_cq **own,
		     struct ibv_comp_channel **channel)
{
	if (*given || !depth)
		return 0;
	if (!(*channel = ibv_create_comp_channel(id->verbs)) || !(*own = ibv_create_cq(id->verbs, depth, id, *channel, 0)))
		return errno;
	*given = *own;
	return 0;
}

static void destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
	if (*cq)
		ibv_destroy_cq(*cq);
	if (*channel)
		ibv_destroy_comp_channel(*channel);
	*cq = NULL;
	*channel = NULL;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	if (id->qp)
		ibv_destroy_qp(id->qp);
	id->qp = NULL;
	/* A program may have put one queue, or one channel, in both places. */
	if (id->send_cq == id->recv_cq)
		id->send_cq = NULL;
	if (id->send_cq_channel == id->recv_cq_channel)
		id->send_cq_channel = NULL;
	destroy_cq(&id->send_cq, &id->send_cq_channel);
	destroy_cq(&id->recv_cq, &id->recv_cq_channel);
}

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr)
{
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
		attr->pd = id->pd;
	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (id->qp || !attr->pd || attr->pd->context != id->verbs)
		return as_minus_one(EINVAL);
	attr->srq = attr->srq ?: id->srq;
	attr->send_cq = attr->send_cq ?: id->send_cq;
	attr->recv_cq = attr->recv_cq ?: id->recv_cq;

	int err = supply_cq(id, &attr->send_cq, attr->cap.max_send_wr, &id->send_cq, &id->send_cq_channel) ?:
		  supply_cq(id, &attr->recv_cq, attr->cap.max_recv_wr, &id->recv_cq, &id->recv_cq_channel);
	if (!err)
		err = (id->qp = ibv_create_qp_ex(id->verbs, attr)) ? prepare_qp(id) : errno;
	if (err)
		rdma_destroy_qp(id);
	else
		id->pd = attr->pd;
	return as_minus_one(err);
}

/* The plain attributes are how the extended ones begin. */
int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = {};

	memcpy(&extended, attr, sizeof(*attr));
	extended.comp_mask = IBV_QP_INIT_ATTR_PD;
	extended.pd = pd;
	if (rdma_create_qp_ex(id, &extended))
		return -1;
	memcpy(attr, &extended, sizeof(*attr));
	return 0;
}

int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	if (!id->verbs || !(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE))
		return as_minus_one(EINVAL);
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd)
		attr->pd = id->pd;
	attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;

	struct ibv_srq *srq = ibv_create_srq_ex(id->verbs, attr);
	if (!srq)
		return -1;
	id->srq = srq;
	return 0;
}

int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_BASIC,
		.pd = pd,
	};
	int result = rdma_create_srq_ex(id, &extended);

	attr->attr = extended.attr;
	return result;
}

void rdma_destroy_srq(struct rdma_cm_id *id)
{
	if (id->srq)
		ibv_destroy_srq(id->srq);
	id->srq = NULL;
}
