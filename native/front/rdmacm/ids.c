/* An id's life: addresses, connecting and disconnecting. */
#include "rdmacm.h"

/* The reasons that a rejection gives, from the InfiniBand specification. */
enum { BY_PROGRAM = 28, VENDOR_OPTION_UNSUPPORTED = 35 };

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context, enum rdma_port_space ps)
{
	if (refuse_rsockets_probe(ps))
		return -1;
	struct rdma_cm_id *made = ENGINE_NEW(struct rdma_cm_id, verbenaCreateID, channel, ps, 0);

	if (!made)
		return -1;
	made->context = context;
	*id = made;
	return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	drop_event(id);
	return as_minus_one(ENGINE_SETTLE(verbenaDestroyID, id));
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	if (channel)
		drop_event(id);
	return as_minus_one(ENGINE(verbenaMigrateID, id, channel) ?: ENGINE_SETTLE(verbenaAwaitCMAcks, id));
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	return as_minus_one(optval ? ENGINE(verbenaSetOption, id, level, optname, optval, optlen) : EFAULT);
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	return as_minus_one(ENGINE(verbenaBindAddr, id, addr) ?: open_device_of(id));
}

/* Resolving asks only this machine's routing table, so there is nothing to time out. */
int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr, int timeout_ms)
{
	(void)timeout_ms;
	return as_minus_one(finish(id, ENGINE(verbenaResolveAddr, id, src_addr, dst_addr)));
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	(void)timeout_ms;
	return as_minus_one(finish(id, ENGINE(verbenaResolveRoute, id)));
}

/* Both families keep the port in the same place. */
__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return id->route.addr.src_sin.sin_port;
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
	return id->route.addr.dst_sin.sin_port;
}

/* Like finish, for a call that in the UDP port space no event answers. */
static int finish_if_connected(struct rdma_cm_id *id, int err)
{
	return id->qp_type == IBV_QPT_UD ? err : finish(id, err);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	(void)backlog;
	return as_minus_one(ENGINE(verbenaListen, id));
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	return as_minus_one(finish(id, ENGINE(verbenaConnect, id, conn_param)));
}

int rdma_establish(struct rdma_cm_id *id)
{
	return as_minus_one(id->qp ? EINVAL : ENGINE(verbenaEstablish, id));
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	int err = ENGINE(verbenaPrepareAccept, id, conn_param) ?: start_qp(id);

	if (!err && (err = ENGINE(verbenaAccept, id)))
		stop_qp(id);
	return as_minus_one(finish_if_connected(id, err));
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	return as_minus_one(ENGINE(verbenaReject, id, BY_PROGRAM, (void *)private_data, private_data_len));
}

int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	return as_minus_one(ENGINE(verbenaReject, id, VENDOR_OPTION_UNSUPPORTED, (void *)private_data, private_data_len));
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	return as_minus_one(ENGINE(verbenaNotify, id, event));
}

/* The queue pair stops first: that sends the acknowledgements that it owes. */
int rdma_disconnect(struct rdma_cm_id *id)
{
	return as_minus_one(finish_if_connected(id, stop_qp(id) ?: ENGINE(verbenaDisconnect, id)));
}
