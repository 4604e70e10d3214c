/*
 * Uses verbs as NCCL 2.30's net_ib transport does, with host memory, and checks every byte.
 *
 *     nccl receive PORT [inline]
 *     nccl send PORT ADDRESS
 *
 * The receiver posts a receive with no segment, and writes the places of up to eight buffers
 * into the sender's FIFO. The sender spins on each entry's last word, and then writes the
 * buffers, ending in a write with immediate. The two meet over TCP.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

enum {
	SLOTS = 256,         /* NET_IB_MAX_REQUESTS */
	GROUP = 8,           /* NCCL_NET_IB_MAX_RECVS */
	STEPS = 8,           /* NCCL_STEPS: the requests in flight */
	REQUESTS = 3 * SLOTS, /* so that the FIFO wraps */
	BUFFER = 1 << 19,
	REMOTE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
	UNTOUCHED = 0xee,
};

struct entry { /* ncclIbSendFifo */
	uint64_t addr, size;
	uint32_t rkeys[8], count, tag;
	uint64_t index;
};
_Static_assert(sizeof(struct entry) == 64, "NCCL asks for this much inline room");

/* Each end has all three, and the peer writes two of them. */
static struct entry (*fifo)[GROUP];
static uint32_t (*sizes)[GROUP];
static uint8_t (*buffers)[GROUP][BUFFER];
static struct ibv_mr *fifo_mr, *sizes_mr, *buffers_mr;

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static bool sender, use_inline;
static int gid_index;

static struct meeting {
	union ibv_gid gid;
	uint64_t fifo, sizes;
	uint32_t fifo_key, sizes_key, qpn, mtu;
} own, peer;

/* What src/misc/ibvsymbols.cc loads. Posting and polling go through the context. */
#define VERSION_1_1(X)                                                                                        \
	X(get_device_list) X(free_device_list) X(get_device_name) X(open_device) X(close_device)              \
	X(get_async_event) X(ack_async_event) X(query_device) X(query_port) X(query_gid) X(query_qp)          \
	X(alloc_pd) X(dealloc_pd) X(reg_mr) X(dereg_mr) X(create_cq) X(destroy_cq) X(create_qp) X(modify_qp) \
	X(destroy_qp) X(fork_init) X(event_type_str)

static struct {
#define MEMBER(name) __typeof__(ibv_##name) *name;
	VERSION_1_1(MEMBER)
	MEMBER(reg_mr_iova2) MEMBER(query_ece) MEMBER(set_ece) MEMBER(reg_dmabuf_mr)
	int (*query_port_speed)(struct ibv_context *, uint32_t, uint64_t *);
} verbs;

static void load_verbs(void)
{
	void *library = dlopen("libibverbs.so", RTLD_NOW) ?: dlopen("libibverbs.so.1", RTLD_NOW);

	CHECK(library);
#define LOAD(name, version) CHECK((verbs.name = dlvsym(library, "ibv_" #name, "IBVERBS_" version)));
#define LOAD_1_1(name) LOAD(name, "1.1")
	VERSION_1_1(LOAD_1_1)
	LOAD(reg_mr_iova2, "1.8") LOAD(query_ece, "1.10") LOAD(set_ece, "1.10") LOAD(reg_dmabuf_mr, "1.12")
	verbs.query_port_speed = dlvsym(library, "ibv_query_port_speed", "IBVERBS_1.16");
}

static void *watch_events(void *unused)
{
	struct ibv_async_event event;

	while (verbs.get_async_event(context, &event) == 0) {
		if (event.event_type != IBV_EVENT_COMM_EST) {
			fprintf(stderr, "event: %s\n", verbs.event_type_str(event.event_type));
			exit(1);
		}
		verbs.ack_async_event(&event);
	}
	return unused;
}

/* The first entry that is RoCE v2 over IPv4. */
static void choose_gid(int table_length)
{
	for (gid_index = 0; gid_index < table_length; gid_index++) {
		char path[256], type[16] = "";

		CHECK(verbs.query_gid(context, 1, gid_index, &own.gid) == 0);
		if (!IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&own.gid))
			continue;
		snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/1/gid_attrs/types/%d",
			 verbs.get_device_name(context->device), gid_index);
		FILE *file = fopen(path, "r");
		CHECK(file && fgets(type, sizeof(type), file) && fclose(file) == 0);
		if (strcmp(type, "RoCE v2\n") == 0)
			return;
	}
	CHECK(!"the port has a GID for RoCE v2 over IPv4");
}

static void open_device(void)
{
	struct ibv_device_attr device;
	struct ibv_port_attr port = {};
	pthread_t watcher;
	uint64_t speed;
	int count;

	CHECK(verbs.fork_init() == 0);
	struct ibv_device **list = verbs.get_device_list(&count);
	CHECK(list && count > 0 && (context = verbs.open_device(list[0])));
	verbs.free_device_list(list);
	CHECK(verbs.query_device(context, &device) == 0 && device.phys_port_cnt == 1);
	CHECK(verbs_get_ctx(context)->query_port(context, 1, &port, sizeof(port)) == 0);
	CHECK(port.state == IBV_PORT_ACTIVE && port.link_layer == IBV_LINK_LAYER_ETHERNET);
	own.mtu = port.active_mtu;
	if (verbs.query_port_speed) {
		CHECK(verbs.query_port_speed(context, 2, &speed) == EINVAL && verbs.query_port_speed(context, 1, &speed) == 0);
		printf("speed %.1f Gbps\n", speed / 10.0);
	}
	choose_gid(port.gid_tbl_len);
	CHECK(pthread_create(&watcher, NULL, watch_events, NULL) == 0 && pthread_detach(watcher) == 0);
	CHECK((pd = verbs.alloc_pd(context)));
	/* After any other answer NCCL would give the device GPU memory. */
	CHECK(!verbs.reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) && (errno == EOPNOTSUPP || errno == EPROTONOSUPPORT));
}

static void *map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Only the data may be placed in relaxed order. */
static void register_memory(void)
{
	fifo = map(SLOTS * sizeof(*fifo));
	sizes = map(SLOTS * sizeof(*sizes));
	buffers = map(STEPS * sizeof(*buffers));
	CHECK((fifo_mr = verbs.reg_mr(pd, fifo, SLOTS * sizeof(*fifo), REMOTE)));
	CHECK((sizes_mr = verbs.reg_mr(pd, sizes, SLOTS * sizeof(*sizes), REMOTE)));
	CHECK((buffers_mr = verbs.reg_mr_iova2(pd, buffers, STEPS * sizeof(*buffers), (uintptr_t)buffers,
					       REMOTE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_RELAXED_ORDERING)));
	own.fifo = (uintptr_t)fifo;
	own.fifo_key = fifo_mr->rkey;
	own.sizes = (uintptr_t)sizes;
	own.sizes_key = sizes_mr->rkey;
}

static void create_qp(void)
{
	CHECK((cq = verbs.create_cq(context, 2 * SLOTS, NULL, NULL, 0)));
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC,
		.cap = { 2 * SLOTS, sender ? 0 : SLOTS, 1, 1, use_inline ? sizeof(struct entry) : 0 },
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

	CHECK((qp = verbs.create_qp(pd, &init)));
	CHECK(verbs.modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	int err = verbs.query_ece(qp, &(struct ibv_ece){});
	CHECK(err == 0 || err == EOPNOTSUPP || err == EPROTONOSUPPORT);
	own.qpn = qp->qp_num;
}

static void connect_qp(void)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR, .path_mtu = own.mtu < peer.mtu ? own.mtu : peer.mtu, .dest_qp_num = peer.qpn,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh = { .dgid = peer.gid, .sgid_index = gid_index, .hop_limit = 255 } },
		.max_dest_rd_atomic = 1, .min_rnr_timer = 12, .timeout = 20, .retry_cnt = 7, .rnr_retry = 7, .max_rd_atomic = 1,
	};

	CHECK(verbs.modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK(verbs.modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			      IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static int meet(const char *port, const char *address)
{
	struct sockaddr_in at = { .sin_family = AF_INET, .sin_port = htons(atoi(port)) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (sender) {
		CHECK(inet_pton(AF_INET, address, &at.sin_addr) == 1 && connect(fd, (struct sockaddr *)&at, sizeof(at)) == 0);
		return fd;
	}
	CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0);
	CHECK(bind(fd, (struct sockaddr *)&at, sizeof(at)) == 0 && listen(fd, 1) == 0);
	return accept(fd, NULL, NULL);
}

/* It is also a barrier. */
static void swap_details(int fd)
{
	CHECK(send(fd, &own, sizeof(own), 0) == sizeof(own) && recv(fd, &peer, sizeof(peer), MSG_WAITALL) == sizeof(peer));
}

/* Both ends work out what each request holds. */

static uint32_t count_of(uint32_t request)
{
	return request % 3 ? 1 : 1 + request / 3 % GROUP;
}

static uint32_t size_of(uint32_t request, uint32_t part)
{
	static const uint32_t usual[] = { 0, 1, 8, 63, 1024, 1025, 4096, 0, 9000, 128, 20001 };

	return request % 97 == part ? BUFFER : usual[(request + 5 * part) % (sizeof(usual) / sizeof(*usual))];
}

static uint8_t byte_of(uint32_t request, uint32_t part, uint32_t offset)
{
	return ((request * GROUP + part) * BUFFER + request + offset) * 2654435761u >> 24;
}

/* The receiver offers more room than is used, if there is more. */
static uint32_t room_of(uint32_t request, uint32_t part)
{
	return size_of(request, part) == BUFFER ? BUFFER : size_of(request, part) + 16;
}

static void post(struct ibv_send_wr *chain)
{
	struct ibv_send_wr *bad;

	CHECK(context->ops.post_send(qp, chain, &bad) == 0);
}

/* Like NCCL's proxy thread, it yields when it finds nothing to do. */
static bool poll_one(struct ibv_wc *wc)
{
	int count = context->ops.poll_cq(cq, 1, wc);

	CHECK(count == 0 || (count == 1 && wc->status == IBV_WC_SUCCESS));
	if (!count)
		sched_yield();
	return count;
}

static void post_fifo(uint32_t request)
{
	uint32_t slot = request % SLOTS, count = count_of(request);
	struct ibv_recv_wr receive = { .wr_id = request }, *bad;

	CHECK(context->ops.post_recv(qp, &receive, &bad) == 0);
	memset(sizes[slot], 0xff, sizeof(*sizes));
	for (uint32_t part = 0; part < count; part++) {
		memset(buffers[request % STEPS][part], UNTOUCHED, room_of(request, part));
		fifo[slot][part] = (struct entry){
			.addr = (uintptr_t)buffers[request % STEPS][part], .size = room_of(request, part),
			.rkeys = { buffers_mr->rkey }, .count = count, .tag = request * GROUP + part, .index = request + 1,
		};
	}
	/* One write in each turn of the FIFO is signalled, which frees the send queue. */
	post(&(struct ibv_send_wr){
		.opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { peer.fifo + slot * sizeof(*fifo), peer.fifo_key },
		.sg_list = &(struct ibv_sge){ (uintptr_t)fifo[slot], count * sizeof(struct entry), fifo_mr->lkey }, .num_sge = 1,
		.send_flags = (use_inline ? IBV_SEND_INLINE : 0) | (slot ? 0 : IBV_SEND_SIGNALED),
	});
}

/* By the completion of the last write, all those before it must show. */
static uint64_t check_data(uint32_t request, const struct ibv_wc *wc)
{
	uint64_t total = 0;

	CHECK(wc->wr_id == request && wc->wc_flags & IBV_WC_WITH_IMM && ntohl(wc->imm_data) == size_of(request, 0));
	for (uint32_t part = 0, count = count_of(request); part < count; part++) {
		uint32_t size = size_of(request, part);

		CHECK((count == 1 ? wc->byte_len : sizes[request % SLOTS][part]) == size);
		for (uint32_t i = room_of(request, part); i-- > 0;)
			CHECK(buffers[request % STEPS][part][i] == (i < size ? byte_of(request, part, i) : UNTOUCHED));
		total += size;
	}
	return total;
}

static void receive_all(void)
{
	uint32_t posted = 0, done = 0, signalled = 0;
	uint64_t total = 0;
	struct ibv_wc wc;

	while (done < REQUESTS || signalled < REQUESTS / SLOTS) {
		if (posted < REQUESTS && posted - done < STEPS) {
			post_fifo(posted++);
		} else if (poll_one(&wc)) {
			CHECK(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM || wc.opcode == IBV_WC_RDMA_WRITE);
			if (wc.opcode == IBV_WC_RDMA_WRITE)
				signalled++;
			else
				total += check_data(done++, &wc);
		}
	}
	printf("verified %u requests, %lu bytes\n", done, (unsigned long)total);
}

static bool has_come(uint32_t request, uint32_t part)
{
	return __atomic_load_n(&fifo[request % SLOTS][part].index, __ATOMIC_ACQUIRE) == request + 1;
}

/* Once an entry's last word has come, the rest of it must have. The wait for the later entries makes no call. */
static void read_fifo(uint32_t request)
{
	for (uint32_t part = 0; part < count_of(request); part++) {
		const struct entry *e = &fifo[request % SLOTS][part];

		while (!has_come(request, part))
			;
		CHECK(e->tag == request * GROUP + part && e->count == count_of(request) && e->size == room_of(request, part));
	}
}

static void post_data(uint32_t request)
{
	uint32_t slot = request % SLOTS, count = count_of(request);
	struct ibv_send_wr chain[GROUP + 1], *last = &chain[0];
	struct ibv_sge segments[GROUP + 1];

	for (uint32_t part = 0; part < count; part++) {
		uint8_t *data = buffers[request % STEPS][part];
		uint32_t size = sizes[slot][part] = size_of(request, part);

		for (uint32_t i = 0; i < size; i++)
			data[i] = byte_of(request, part, i);
		segments[part] = (struct ibv_sge){ (uintptr_t)data, size, buffers_mr->lkey };
		chain[part] = (struct ibv_send_wr){
			.opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { fifo[slot][part].addr, fifo[slot][part].rkeys[0] },
			.sg_list = &segments[part], .num_sge = size > 0, .next = &chain[part + 1],
		};
	}
	if (count > 1) { /* an immediate cannot hold all the sizes */
		segments[count] = (struct ibv_sge){ (uintptr_t)sizes[slot], count * sizeof(**sizes), sizes_mr->lkey };
		*(last = &chain[count]) = (struct ibv_send_wr){
			.wr.rdma = { peer.sizes + slot * sizeof(*sizes), peer.sizes_key }, .sg_list = &segments[count], .num_sge = 1,
		};
	}
	last->wr_id = request;
	last->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
	last->imm_data = htonl(size_of(request, 0));
	last->send_flags = IBV_SEND_SIGNALED;
	last->next = NULL;
	post(chain);
}

/* With nothing in flight it watches the FIFO and calls no verb, so the device must place the entries by itself. */
static void send_all(void)
{
	struct ibv_wc wc;

	for (uint32_t posted = 0, done = 0; done < REQUESTS;) {
		if (posted < REQUESTS && posted - done < STEPS && has_come(posted, 0)) {
			read_fifo(posted);
			post_data(posted++);
		} else if (posted == done) {
			sched_yield();
		} else if (poll_one(&wc)) {
			CHECK(wc.opcode == IBV_WC_RDMA_WRITE && wc.wr_id == done++);
		}
	}
}

int main(int argc, char **argv)
{
	sender = argc == 4 && strcmp(argv[1], "send") == 0;
	CHECK(sender || (argc >= 3 && strcmp(argv[1], "receive") == 0));
	use_inline = argc == 4 && strcmp(argv[3], "inline") == 0;
	load_verbs();
	open_device();
	register_memory();
	create_qp();
	int fd = meet(argv[2], argv[3]);
	swap_details(fd);
	connect_qp();
	swap_details(fd);
	(sender ? send_all : receive_all)();
	swap_details(fd);

	/* The device stays open, with its thread waiting for events. */
	CHECK(verbs.destroy_qp(qp) == 0 && verbs.destroy_cq(cq) == 0);
	CHECK(verbs.dereg_mr(fifo_mr) == 0 && verbs.dereg_mr(sizes_mr) == 0 && verbs.dereg_mr(buffers_mr) == 0);
	CHECK(verbs.dealloc_pd(pd) == 0);
	return 0;
}
