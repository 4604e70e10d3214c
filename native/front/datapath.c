/* Posting work and learning of its completion. */
#include "front.h"
#include "loader.h"

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct ibv_send_wr *first_left = wr;
	int err = ENGINE(verbenaPostSend, qp, wr, &first_left);

	if (err && bad)
		*bad = first_left;
	return as_errno(err);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct ibv_recv_wr *first_left = wr;
	int err = ENGINE(verbenaPostRecv, qp, wr, &first_left);

	if (err && bad)
		*bad = first_left;
	return as_errno(err);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct ibv_recv_wr *first_left = wr;
	int err = ENGINE(verbenaPostSRQRecv, srq, wr, &first_left);

	if (err && bad)
		*bad = first_left;
	return as_errno(err);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions)
{
	int count = 0;

	return as_errno(ENGINE(verbenaPollCQ, cq, room, completions, &count)) ? -1 : count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return as_errno(ENGINE(verbenaNotifyCQ, cq, solicited_only));
}

void add_data_path(struct verbs_context *extended)
{
	struct ibv_context_ops *ops = &extended->context.ops;

	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->poll_cq = poll_cq;
	ops->req_notify_cq = req_notify_cq;
	extended->create_cq_ex = create_cq_ex;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct ibv_cq *taken = NULL;

	if (as_errno(ENGINE_WAIT(channel->fd, verbenaTakeCQEvent, channel, &taken)))
		return -1;
	*cq = taken;
	*cq_context = taken->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count)
{
	(void)ENGINE(verbenaAckCQEvents, cq, count);
}
