/* The short cuts for synchronous programs: from a name to an id that is ready to listen or connect. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "rdmacm.h"

/* One allocation holds a result and its addresses. */
struct result {
	struct rdma_addrinfo info;
	struct sockaddr_storage source, destination;
};

static int keep(struct sockaddr_storage *room, const struct sockaddr *addr, socklen_t length, struct sockaddr **out,
		socklen_t *out_length)
{
	if (length > sizeof(*room))
		return as_minus_one(EINVAL);
	if (length && !*out) {
		*out = memcpy(room, addr, length);
		*out_length = length;
	}
	return 0;
}

#define KEEP_SOURCE(r, addr, length) keep(&(r)->source, addr, length, &(r)->info.ai_src_addr, &(r)->info.ai_src_len)
#define KEEP_DESTINATION(r, addr, length) \
	keep(&(r)->destination, addr, length, &(r)->info.ai_dst_addr, &(r)->info.ai_dst_len)

/* Like rdma_getaddrinfo, it returns getaddrinfo's own code if that fails. Only the first address is used. */
static int look_up(struct result *r, const char *node, const char *service, const struct rdma_addrinfo *hints)
{
	bool passive = hints->ai_flags & RAI_PASSIVE;
	bool datagrams = hints->ai_qp_type == IBV_QPT_UD || hints->ai_port_space == RDMA_PS_UDP ||
			 hints->ai_port_space == RDMA_PS_IPOIB;
	struct addrinfo *found, wanted = {
		.ai_flags = (passive ? AI_PASSIVE : 0) | (hints->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
		.ai_family = hints->ai_family,
		.ai_socktype = datagrams ? SOCK_DGRAM : SOCK_STREAM,
	};
	int code = getaddrinfo(node, service, &wanted, &found);

	if (code)
		return code;
	r->info.ai_flags = passive ? RAI_PASSIVE : 0;
	r->info.ai_family = found->ai_family;
	r->info.ai_qp_type = hints->ai_qp_type ?: datagrams ? IBV_QPT_UD : IBV_QPT_RC;
	r->info.ai_port_space = hints->ai_port_space ?: datagrams ? RDMA_PS_UDP : RDMA_PS_TCP;
	code = passive ? KEEP_SOURCE(r, found->ai_addr, found->ai_addrlen) :
			 KEEP_DESTINATION(r, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return code;
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
		     struct rdma_addrinfo **res)
{
	static const struct rdma_addrinfo no_hints;
	int code;

	if (!node && !service && !hints)
		return as_minus_one(EINVAL);
	hints = hints ?: &no_hints;
	if (hints->ai_family == AF_IB)
		return as_minus_one(verbena_lacks("rdma_getaddrinfo with AF_IB"));
	struct result *r = calloc(1, sizeof(*r));
	if (!r)
		return -1;
	if (node || service) {
		code = look_up(r, node, service, hints);
	} else {
		r->info.ai_flags = hints->ai_flags;
		r->info.ai_family = hints->ai_family;
		r->info.ai_qp_type = hints->ai_qp_type;
		r->info.ai_port_space = hints->ai_port_space;
		code = KEEP_DESTINATION(r, hints->ai_dst_addr, hints->ai_dst_len);
	}
	code = code ?: KEEP_SOURCE(r, hints->ai_src_addr, hints->ai_src_len);
	if (code)
		free(r);
	else
		*res = &r->info;
	return code;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
	free(res);
}

static int make_passive(struct rdma_cm_id *id, struct rdma_addrinfo *res, struct ibv_pd *pd,
			struct ibv_qp_init_attr *attr)
{
	if (rdma_bind_addr(id, res->ai_src_addr))
		return errno;
	id->pd = pd ?: id->pd;
	if ((whole(id)->has_template = attr)) {
		whole(id)->qp_template = *attr;
		whole(id)->qp_template.qp_type = id->qp_type;
	}
	return 0;
}

static int make_active(struct rdma_cm_id *id, struct rdma_addrinfo *res, struct ibv_pd *pd,
		       struct ibv_qp_init_attr *attr)
{
	if (rdma_resolve_addr(id, res->ai_src_addr, res->ai_dst_addr, 0) || rdma_resolve_route(id, 0))
		return errno;
	if (attr)
		attr->qp_type = id->qp_type;
	return attr && rdma_create_qp(id, pd, attr) ? errno : 0;
}

int rdma_create_ep(struct rdma_cm_id **out, struct rdma_addrinfo *res, struct ibv_pd *pd,
		   struct ibv_qp_init_attr *qp_init_attr)
{
	struct rdma_cm_id *id = ENGINE_NEW(struct rdma_cm_id, verbenaCreateID, NULL, res->ai_port_space, res->ai_qp_type);

	if (!id)
		return -1;
	int err = (res->ai_flags & RAI_PASSIVE ? make_passive : make_active)(id, res, pd, qp_init_attr);
	if (err)
		rdma_destroy_ep(id);
	else
		*out = id;
	return as_minus_one(err);
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
	rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	rdma_destroy_id(id);
}

int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **out)
{
	struct rdma_cm_event *event;

	if (!whole(listen)->synchronous)
		return as_minus_one(EINVAL);
	if (rdma_get_cm_event(listen->channel, &event))
		return -1;
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
		rdma_ack_cm_event(event);
		return as_minus_one(EINVAL);
	}
	struct rdma_cm_id *id = event->id;
	struct ibv_qp_init_attr attr = whole(listen)->qp_template;
	id->event = event;
	if (whole(listen)->has_template && rdma_create_qp(id, listen->pd, &attr)) {
		int err = errno;

		rdma_destroy_id(id);
		return as_minus_one(err);
	}
	*out = id;
	return 0;
}
