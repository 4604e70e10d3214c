/*
 * Takes librdmacm through its steps, right and wrong, and prints what it answers.
 * The transcripts beside this file are those of the real library on kernel rxe.
 *
 *	cmsteps alone OWN-ADDRESS
 *	cmsteps serve OWN-ADDRESS
 *	cmsteps dial SERVER-ADDRESS
 *	cmsteps serve-udp OWN-ADDRESS
 *	cmsteps dial-udp SERVER-ADDRESS
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORT "7471"
#define CLOSED_PORT "7472"

#define SHOW(call) printf("%s: %s\n", #call, (call) ? strerrorname_np(errno) : "ok")
#define MUST(call)                     \
	do {                           \
		if (call) {            \
			perror(#call); \
			exit(1);       \
		}                      \
	} while (0)

static const char *host;
static struct rdma_event_channel *channel;
static enum rdma_port_space space = RDMA_PS_TCP;
static char data[255] = "private";

static struct sockaddr *at(const char *node, const char *port)
{
	struct addrinfo *found;

	MUST(getaddrinfo(node, port, NULL, &found));
	return found->ai_addr;
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_cm_id *id;

	MUST(rdma_create_id(channel, &id, "context", space));
	return id;
}

static int readable(struct rdma_event_channel *c)
{
	return poll(&(struct pollfd){.fd = c->fd, .events = POLLIN}, 1, 0);
}

static void show_event(const struct rdma_cm_event *e)
{
	const struct rdma_conn_param *p = &e->param.conn;
	const struct rdma_ud_param *ud = &e->param.ud;

	printf("%s status %d listener %d context %s", rdma_event_str(e->event), e->status, !!e->listen_id,
	       e->id->context ? (char *)e->id->context : "none");
	if (p->private_data_len)
		printf(" data %d \"%s\"", p->private_data_len, (char *)p->private_data);
	if (e->id->ps == RDMA_PS_UDP && ud->qp_num)
		printf(" qkey %#x global %d port %d class %d peer's GID %d", ud->qkey, ud->ah_attr.is_global,
		       ud->ah_attr.port_num, ud->ah_attr.grh.traffic_class,
		       !memcmp(&ud->ah_attr.grh.dgid, &e->id->route.addr.addr.ibaddr.dgid, 16));
	if (e->id->ps == RDMA_PS_TCP && p->qp_num)
		printf(" responder %d initiator %d flow %d retry %d rnr %d srq %d", p->responder_resources,
		       p->initiator_depth, p->flow_control, p->retry_count, p->rnr_retry_count, p->srq);
	putchar('\n');
}

static struct rdma_cm_id *next_event(struct rdma_event_channel *c)
{
	struct rdma_cm_event *e;

	MUST(poll(&(struct pollfd){.fd = c->fd, .events = POLLIN}, 1, 60000) != 1 || rdma_get_cm_event(c, &e));
	show_event(e);
	struct rdma_cm_id *id = e->id;
	MUST(rdma_ack_cm_event(e));
	return id;
}

static void show_id(struct rdma_cm_id *id)
{
	struct rdma_route *r = &id->route;

	printf("id: device %d pd %d port %d has source port %d has peer port %d paths %d", !!id->verbs, !!id->pd,
	       id->port_num, !!rdma_get_src_port(id), !!rdma_get_dst_port(id), r->num_paths);
	if (r->num_paths)
		printf(" pkey %#x mtu %d class %d life %d same GIDs %d", r->path_rec->pkey, r->path_rec->mtu,
		       r->path_rec->traffic_class, r->path_rec->packet_life_time,
		       !memcmp(&r->path_rec->dgid, &r->addr.addr.ibaddr.dgid, 16) &&
			       !memcmp(&r->path_rec->sgid, &r->addr.addr.ibaddr.sgid, 16));
	putchar('\n');
}

/* Shows the attributes for a state, and moves qp there unless it is NULL. */
static void move(struct rdma_cm_id *id, struct ibv_qp *qp, enum ibv_qp_state state)
{
	enum { CLASSIC = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };
	struct ibv_qp_attr a = {.qp_state = state};
	union ibv_gid gid;
	int mask;

	printf("attributes for state %d: ", state);
	if (rdma_init_qp_attr(id, &a, &mask)) {
		puts(strerrorname_np(errno));
		return;
	}
	printf("mask %#x ", mask);
	if (state == IBV_QPS_INIT)
		printf("port %d access %#x\n", a.port_num, a.qp_access_flags & CLASSIC);
	if (state == IBV_QPS_RTR) {
		MUST(ibv_query_gid(id->verbs, 1, a.ah_attr.grh.sgid_index, &gid));
		printf("mtu %d reads %d rnr timer %d global %d class %d own GID %d\n", a.path_mtu, a.max_dest_rd_atomic,
		       a.min_rnr_timer, a.ah_attr.is_global, a.ah_attr.grh.traffic_class,
		       !memcmp(&gid, &id->route.addr.addr.ibaddr.sgid, sizeof(gid)));
	}
	if (state == IBV_QPS_RTS)
		printf("timeout %d retry %d rnr %d reads %d\n", a.timeout, a.retry_cnt, a.rnr_retry, a.max_rd_atomic);
	MUST(qp && (errno = ibv_modify_qp(qp, &a, mask)));
}

static void move_to_rts(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		move(id, qp, state);
}

static void show_state(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr a;

	MUST(ibv_query_qp(qp, &a, IBV_QP_STATE, &init));
	printf("queue pair in state %d\n", a.qp_state);
}

static const struct ibv_qp_init_attr small = {.cap = {2, 2, 1, 1, 16}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};

static void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = small;

	attr.qp_type = id->qp_type;
	MUST(rdma_create_qp(id, NULL, &attr));
}

/* Makes a queue pair that the id knows nothing of. */
static struct ibv_qp *own_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = small;
	struct ibv_qp *qp;

	MUST(!(attr.send_cq = ibv_create_cq(id->verbs, 4, NULL, NULL, 0)));
	MUST(!(attr.recv_cq = ibv_create_cq(id->verbs, 4, NULL, NULL, 0)));
	MUST(!(qp = ibv_create_qp(id->pd, &attr)));
	return qp;
}

static void await_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		poll(NULL, 0, 1);
	printf("completion: status %d opcode %d\n", wc.status, wc.opcode);
}

static void send_nothing(struct ibv_qp *qp)
{
	struct ibv_send_wr *bad;

	MUST(ibv_post_send(qp, &(struct ibv_send_wr){.opcode = IBV_WR_SEND}, &bad));
	await_completion(qp->send_cq);
}

static void post_receive(struct ibv_qp *qp)
{
	struct ibv_recv_wr *bad;

	MUST(ibv_post_recv(qp, &(struct ibv_recv_wr){}, &bad));
}

static struct rdma_cm_id *resolve(struct rdma_cm_id *id, const char *port)
{
	MUST(rdma_resolve_addr(id, NULL, at(host, port), 20000));
	next_event(channel);
	MUST(rdma_resolve_route(id, 20000));
	return next_event(channel);
}

static void bind_ports(void)
{
	struct rdma_cm_id *a = new_id(), *b = new_id(), *c = new_id(), *d = new_id();
	int on = 1;

	SHOW(rdma_bind_addr(a, at("198.51.100.1", PORT)));
	SHOW(rdma_bind_addr(a, &(struct sockaddr){.sa_family = AF_UNIX}));
	SHOW(rdma_bind_addr(a, at(host, "0")));
	show_id(a);
	SHOW(rdma_bind_addr(a, at(host, "0")));
	SHOW(rdma_bind_addr(b, rdma_get_local_addr(a)));
	SHOW(rdma_listen(b, 0));
	show_id(b);
	SHOW(rdma_resolve_addr(b, NULL, at(host, PORT), 1000));
	SHOW(rdma_set_option(b, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on)));
	SHOW(rdma_set_option(c, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &on, sizeof(on)));
	SHOW(rdma_set_option(c, RDMA_OPTION_ID, 99, &on, sizeof(on)));

	SHOW(rdma_set_option(c, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on)));
	SHOW(rdma_set_option(d, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on)));
	SHOW(rdma_bind_addr(c, at(host, PORT)));
	SHOW(rdma_bind_addr(d, at(host, PORT)));
	SHOW(rdma_listen(c, 0));
	MUST(rdma_destroy_id(d));
	SHOW(rdma_listen(c, 0));
	MUST(rdma_destroy_id(a) || rdma_destroy_id(b) || rdma_destroy_id(c));

	a = new_id(), b = new_id();
	SHOW(rdma_set_option(a, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)));
	SHOW(rdma_bind_addr(a, at("::", PORT)));
	SHOW(rdma_bind_addr(b, at("0.0.0.0", PORT)));
	MUST(rdma_destroy_id(a) || rdma_destroy_id(b));

	a = new_id();
	SHOW(rdma_bind_addr(a, at("127.0.0.1", "0")));
	show_id(a);
	MUST(rdma_destroy_id(a));
}

static void take_steps_early(void)
{
	struct rdma_event_channel *other = rdma_create_event_channel();
	struct rdma_cm_id *id = new_id();
	struct rdma_cm_event *event;

	MUST(fcntl(other->fd, F_SETFL, O_NONBLOCK));
	SHOW(rdma_get_cm_event(other, &event));
	SHOW(rdma_disconnect(id));
	SHOW(rdma_resolve_addr(id, NULL, at("198.51.100.1", PORT), 1000));
	MUST(rdma_destroy_id(id));

	id = new_id();
	MUST(rdma_resolve_addr(id, NULL, at(host, PORT), 20000));
	MUST(poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, 60000) != 1);
	SHOW(rdma_migrate_id(id, other));
	printf("readable: old channel %d new channel %d\n", readable(channel), readable(other));
	show_id(next_event(other));
	SHOW(rdma_connect(id, &(struct rdma_conn_param){.qp_num = 99}));
	SHOW(rdma_disconnect(id));
	SHOW(rdma_reject(id, NULL, 0));
	move_to_rts(id, NULL);

	SHOW(rdma_migrate_id(id, NULL));
	SHOW(rdma_migrate_id(id, NULL));
	SHOW(rdma_resolve_route(id, 20000));
	show_event(id->event);
	SHOW(rdma_resolve_route(id, 20000));
	SHOW(rdma_connect(id, NULL));
	give_qp(id);
	show_state(id->qp);
	SHOW(rdma_connect(id, &(struct rdma_conn_param){.responder_resources = 200}));
	SHOW(rdma_connect(id, &(struct rdma_conn_param){.private_data = data, .private_data_len = 57}));
	rdma_destroy_ep(id);

	id = new_id();
	MUST(rdma_resolve_addr(id, NULL, at(host, PORT), 20000));
	MUST(poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, 60000) != 1 || rdma_destroy_id(id));
	printf("readable after its id is destroyed: %d\n", readable(channel));
}

static void look_up(const char *node, const char *service, const struct rdma_addrinfo *hints)
{
	struct rdma_addrinfo *r;
	int code = rdma_getaddrinfo(node, service, hints, &r);

	printf("rdma_getaddrinfo: %d", code);
	if (!code) {
		printf(" flags %d family %d type %d space %#x source %d destination %d more %d", r->ai_flags, r->ai_family,
		       r->ai_qp_type, r->ai_port_space, r->ai_src_len, r->ai_dst_len, !!r->ai_next);
		rdma_freeaddrinfo(r);
	}
	putchar('\n');
}

static void alone(void)
{
	bind_ports();
	take_steps_early();
	look_up(NULL, NULL, NULL);
	look_up(host, PORT, NULL);
	look_up(NULL, PORT, &(struct rdma_addrinfo){.ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP});
	look_up("::1", NULL, &(struct rdma_addrinfo){.ai_port_space = RDMA_PS_UDP});
	look_up("no-number", PORT, &(struct rdma_addrinfo){.ai_flags = RAI_NUMERICHOST});
	look_up(host, PORT, &(struct rdma_addrinfo){.ai_src_addr = at(host, "0"), .ai_src_len = 16});
	look_up(NULL, NULL, &(struct rdma_addrinfo){.ai_family = AF_INET, .ai_dst_addr = at(host, "1"), .ai_dst_len = 16});
}

/* Each request gets a channel of its own, so that the next one's events cannot overtake its last. */
static struct rdma_cm_id *next_request(const char *title)
{
	puts(title);
	struct rdma_cm_id *id = next_event(channel);
	MUST(rdma_migrate_id(id, rdma_create_event_channel()));
	return id;
}

static void serve(void)
{
	struct rdma_cm_id *listener = new_id(), *id;

	MUST(rdma_bind_addr(listener, at(host, PORT)) || rdma_listen(listener, 4));
	fputs("listening\n", stderr);

	id = next_request("# rejected");
	SHOW(rdma_reject(id, data, 149));
	SHOW(rdma_reject(id, "full", 5));
	MUST(rdma_destroy_id(id));

	MUST(rdma_destroy_id(next_request("# destroyed")));

	id = next_request("# the ids' queue pairs");
	show_id(id);
	give_qp(id);
	post_receive(id->qp);
	SHOW(rdma_accept(id, &(struct rdma_conn_param){"welcome", 8, 2, 1, 1, 0, 6}));
	next_event(id->channel);
	SHOW(rdma_notify(id, IBV_EVENT_COMM_EST));
	move_to_rts(id, NULL);
	await_completion(id->recv_cq);
	send_nothing(id->qp);
	next_event(id->channel);
	show_state(id->qp);
	SHOW(rdma_disconnect(id));
	show_state(id->qp);
	next_event(id->channel);
	rdma_destroy_ep(id);

	id = next_request("# the programs' queue pairs");
	struct ibv_qp *qp = own_qp(id);
	move_to_rts(id, qp);
	post_receive(qp);
	SHOW(rdma_accept(id, &(struct rdma_conn_param){.qp_num = qp->qp_num, .srq = 1, .rnr_retry_count = 7}));
	next_event(id->channel);
	await_completion(qp->recv_cq);
	send_nothing(qp);
	next_event(id->channel);
	MUST(rdma_destroy_id(id));

	id = next_request("# the response rejected");
	give_qp(id);
	SHOW(rdma_accept(id, NULL));
	next_event(id->channel);
	show_state(id->qp);
	rdma_destroy_ep(id);

	id = next_request("# the dialer exits");
	give_qp(id);
	SHOW(rdma_accept(id, NULL));
	next_event(id->channel);
	next_event(id->channel);
}

static struct rdma_cm_id *dial_plainly(const char *title, const char *port)
{
	puts(title);
	struct rdma_cm_id *id = resolve(new_id(), port);
	give_qp(id);
	MUST(rdma_connect(id, NULL));
	show_state(next_event(channel)->qp);
	return id;
}

static void dial(void)
{
	uint8_t class = 40, timeout = 19;

	rdma_destroy_ep(dial_plainly("# nothing listens", CLOSED_PORT));
	rdma_destroy_ep(dial_plainly("# rejected", PORT));
	rdma_destroy_ep(dial_plainly("# destroyed", PORT));

	puts("# the ids' queue pairs");
	struct rdma_cm_id *id = new_id();
	MUST(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &class, 1));
	MUST(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
	show_id(resolve(id, PORT));
	give_qp(id);
	post_receive(id->qp);
	SHOW(rdma_connect(id, &(struct rdma_conn_param){data, 56, 3, 4, 1, 5, 9}));
	next_event(channel);
	move_to_rts(id, NULL);
	send_nothing(id->qp);
	await_completion(id->recv_cq);
	SHOW(rdma_disconnect(id));
	show_state(id->qp);
	next_event(channel);
	SHOW(rdma_disconnect(id));
	next_event(channel);
	rdma_destroy_ep(id);

	puts("# the programs' queue pairs");
	id = resolve(new_id(), PORT);
	struct ibv_qp *qp = own_qp(id);
	SHOW(rdma_connect(id, &(struct rdma_conn_param){.qp_num = qp->qp_num, .srq = 1, .retry_count = 7}));
	next_event(channel);
	move_to_rts(id, qp);
	post_receive(qp);
	SHOW(rdma_establish(id));
	send_nothing(qp);
	await_completion(qp->recv_cq);
	MUST(rdma_destroy_id(id));

	puts("# the response rejected");
	id = resolve(new_id(), PORT);
	SHOW(rdma_connect(id, &(struct rdma_conn_param){.qp_num = own_qp(id)->qp_num}));
	next_event(channel);
	SHOW(rdma_reject(id, "no", 3));
	MUST(rdma_destroy_id(id));

	dial_plainly("# the dialer exits", PORT);
}

static void show_qkey(struct rdma_cm_id *id)
{
	struct ibv_qp_attr a = {.qp_state = IBV_QPS_RTS};
	int mask;

	MUST(rdma_init_qp_attr(id, &a, &mask));
	printf("space %#x type %d mask %#x port %d qkey %#x\n", id->ps, id->qp_type, mask, a.port_num, a.qkey);
}

static void serve_udp(void)
{
	struct rdma_cm_id *connected = new_id(), *listener, *id;
	static char buffer[64];

	MUST(rdma_bind_addr(connected, at(host, PORT)) || rdma_listen(connected, 4));
	space = RDMA_PS_UDP;
	listener = new_id();
	SHOW(rdma_bind_addr(listener, at(host, PORT)) || rdma_listen(listener, 4));
	SHOW(rdma_bind_addr(new_id(), at(host, PORT)));
	fputs("listening\n", stderr);

	id = next_request("# rejected");
	SHOW(rdma_reject(id, data, 137));
	SHOW(rdma_reject(id, "full", 5));
	SHOW(rdma_reject(id, NULL, 0));

	MUST(rdma_destroy_id(next_request("# destroyed")));

	id = next_request("# too much data");
	SHOW(rdma_accept(id, &(struct rdma_conn_param){data, 137, .qp_num = 99}));

	id = next_request("# accepted");
	show_id(id);
	show_qkey(id);
	give_qp(id);
	show_state(id->qp);
	MUST(rdma_post_recv(id, NULL, buffer, sizeof(buffer), rdma_reg_msgs(id, buffer, sizeof(buffer))));
	SHOW(rdma_migrate_id(id, NULL));
	SHOW(rdma_accept(id, &(struct rdma_conn_param){data, 136, .responder_resources = 200}));
	await_completion(id->recv_cq);
	printf("received \"%s\"\n", buffer + sizeof(struct ibv_grh));
	SHOW(rdma_accept(id, NULL));
	SHOW(rdma_notify(id, IBV_EVENT_COMM_EST));
}

static void dial_udp(void)
{
	struct rdma_cm_id *id;
	struct rdma_addrinfo *server;
	struct ibv_qp_init_attr attr = small;

	space = RDMA_PS_UDP;
	rdma_destroy_ep(dial_plainly("# nothing listens", CLOSED_PORT));
	rdma_destroy_ep(dial_plainly("# rejected", PORT));
	id = dial_plainly("# destroyed", PORT);
	SHOW(rdma_disconnect(id));
	show_state(id->qp);

	puts("# too much data");
	id = resolve(new_id(), PORT);
	SHOW(rdma_connect(id, &(struct rdma_conn_param){data, 181}));
	SHOW(rdma_connect(id, NULL));
	next_event(channel);
	SHOW(rdma_connect(id, NULL));

	puts("# accepted");
	MUST(rdma_getaddrinfo(host, PORT, &(struct rdma_addrinfo){.ai_port_space = space}, &server));
	MUST(rdma_create_ep(&id, server, NULL, &attr));
	show_qkey(id);
	SHOW(rdma_connect(id, &(struct rdma_conn_param){data, 180}));
	show_event(id->event);
	struct rdma_ud_param *peer = &id->event->param.ud;
	struct ibv_ah *ah = ibv_create_ah(id->pd, &peer->ah_attr);
	MUST(!ah || rdma_post_ud_send(id, NULL, data, 8, NULL, IBV_SEND_INLINE, ah, peer->qp_num));
	await_completion(id->send_cq);
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fputs("usage: cmsteps alone|serve|dial|serve-udp|dial-udp ADDRESS\n", stderr);
		return 2;
	}
	setlinebuf(stdout);
	host = argv[2];
	MUST(!(channel = rdma_create_event_channel()));
	const char *role = argv[1];
	(!strcmp(role, "serve") ? serve : !strcmp(role, "serve-udp") ? serve_udp :
	 !strcmp(role, "dial") ? dial : !strcmp(role, "dial-udp") ? dial_udp : alone)();
	return 0;
}
