// A scripted peer on librdmacm and libibverbs. script_test.go describes the language.
#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MUST(ok) do { if (!(ok)) err(1, "line %d: %s", __LINE__, #ok); } while (0)

enum { DEPTH = 256, MAX_SPANS = 4, READS = 16, DIAL_DATA = 56, ACCEPT_DATA = 196 };
enum { REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC };

// Private data: a verbena.Remote, big-endian, and then text.
struct __attribute__((packed)) greeting {
	uint64_t addr, length;
	uint32_t key;
	char text[ACCEPT_DATA - 20];
};

struct step {
	char name[16], word[256];
	uint64_t at, value, compare;
};

static bool dialing, extended;
static struct rdma_event_channel *events;
static struct rdma_cm_id *id;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_mw *window;
static struct greeting ours, theirs;
static sigset_t resume;

// Events are never acknowledged, so they stay valid; exiting cleans up.
static struct rdma_cm_event *next_event(void)
{
	struct rdma_cm_event *event;
	MUST(!rdma_get_cm_event(events, &event));
	return event;
}

static struct rdma_cm_event *expect(struct rdma_cm_event *event, enum rdma_cm_event_type type)
{
	if (event->event != type)
		errx(1, "%s with status %d, want %s", rdma_event_str(event->event), event->status, rdma_event_str(type));
	return event;
}

static void take_greeting(const struct rdma_cm_event *event, size_t size)
{
	MUST(event->param.conn.private_data_len >= size);
	memcpy(&theirs, event->param.conn.private_data, size);
}

static void find_peer(const char *host)
{
	struct addrinfo *address;
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST};
	MUST(!getaddrinfo(host, "7174", &hints, &address));
	MUST(events = rdma_create_event_channel());
	MUST(!rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	if (dialing) {
		// Linux often misses a quick ARP reply, and then finds it only when this time is up.
		MUST(!rdma_resolve_addr(id, NULL, address->ai_addr, 1000));
		expect(next_event(), RDMA_CM_EVENT_ADDR_RESOLVED);
		MUST(!rdma_resolve_route(id, 10000));
		expect(next_event(), RDMA_CM_EVENT_ROUTE_RESOLVED);
	} else {
		MUST(!rdma_bind_addr(id, address->ai_addr));
		MUST(!rdma_listen(id, 1));
		fputs("listening\n", stderr);
		struct rdma_cm_event *request = expect(next_event(), RDMA_CM_EVENT_CONNECT_REQUEST);
		id = request->id;
		take_greeting(request, DIAL_DATA);
	}
	uint8_t ack_timeout = 13; // 34 ms; the default makes each loss cost half a second
	MUST(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, 1));
}

static void create_qp(void *memory, size_t size)
{
	struct ibv_pd *pd;
	MUST(pd = ibv_alloc_pd(id->verbs));
	MUST(mr = ibv_reg_mr(pd, memory, size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS));
	MUST(cq = ibv_create_cq(id->verbs, 2 * DEPTH, NULL, NULL, 0));
	struct ibv_qp_init_attr_ex attr = {
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS, .pd = pd, .send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE,
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .sq_sig_all = 1,
		.cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = MAX_SPANS, .max_recv_sge = MAX_SPANS},
	};
	// Some devices lack ibv_wr_*, so only the flag -extended asks for it.
	MUST(!(extended ? rdma_create_qp_ex(id, &attr) : rdma_create_qp(id, pd, (struct ibv_qp_init_attr *)&attr)));
	ours = (struct greeting){htobe64((uintptr_t)memory), htobe64(size), htobe32(mr->rkey)};
}

static void establish(const char *text)
{
	memcpy(ours.text, text, strnlen(text, sizeof ours.text));
	struct rdma_conn_param param = {
		.private_data = &ours, .private_data_len = dialing ? DIAL_DATA : ACCEPT_DATA,
		.responder_resources = READS, .initiator_depth = READS, .retry_count = 7, .rnr_retry_count = 7,
	};
	MUST(!(dialing ? rdma_connect(id, &param) : rdma_accept(id, &param)));
	struct rdma_cm_event *event = next_event();
	const int rejected_by_program = 28;
	if (event->event == RDMA_CM_EVENT_REJECTED && event->status == rejected_by_program) {
		printf("rejected %.*s\n", event->param.conn.private_data_len, (const char *)event->param.conn.private_data);
		return;
	}
	expect(event, RDMA_CM_EVENT_ESTABLISHED);
	if (dialing)
		take_greeting(event, ACCEPT_DATA);
	printf("connected %.*s\n", (int)sizeof theirs.text, theirs.text);
}

static int parse_spans(const char *text, struct ibv_sge *spans)
{
	int n = 0, used;
	for (unsigned offset, length; n < MAX_SPANS && sscanf(text, "%u+%u%n", &offset, &length, &used) == 2; n++) {
		spans[n] = (struct ibv_sge){(uintptr_t)mr->addr + offset, length, mr->lkey};
		text += used + (text[used] == ',');
	}
	return n;
}

static void post_receive(const struct step *s)
{
	struct ibv_sge spans[MAX_SPANS];
	struct ibv_recv_wr *bad, wr = {.sg_list = spans, .num_sge = parse_spans(s->word, spans)};
	MUST(!ibv_post_recv(id->qp, &wr, &bad));
}

static void post(const struct step *s, enum ibv_wr_opcode opcode)
{
	struct ibv_sge spans[MAX_SPANS];
	struct ibv_send_wr *bad, wr = {.opcode = opcode, .sg_list = spans, .num_sge = parse_spans(s->word, spans)};
	uint64_t addr = be64toh(theirs.addr) + s->at;
	uint32_t key = be32toh(theirs.key);
	switch (opcode) {
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		wr.wr.atomic.remote_addr = addr;
		wr.wr.atomic.rkey = key;
		wr.wr.atomic.compare_add = opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? s->compare : s->value;
		wr.wr.atomic.swap = s->value;
		break;
	case IBV_WR_SEND_WITH_INV:
		wr.invalidate_rkey = key;
		break;
	case IBV_WR_BIND_MW:
		wr.bind_mw.mw = window;
		wr.bind_mw.rkey = be32toh(ours.key);
		wr.bind_mw.bind_info = (struct ibv_mw_bind_info){mr, (uintptr_t)mr->addr, mr->length, REMOTE_ACCESS};
		break;
	default:
		wr.wr.rdma.remote_addr = addr;
		wr.wr.rdma.rkey = key;
		wr.imm_data = htonl(s->value);
	}
	MUST(!ibv_post_send(id->qp, &wr, &bad));
}

// rxe takes an atomic write only through ibv_wr_*.
static void post_atomic_write(const struct step *s)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(id->qp);
	struct ibv_sge spans[MAX_SPANS];
	MUST(qp && parse_spans(s->word, spans) == 1);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(qp, be32toh(theirs.key), be64toh(theirs.addr) + s->at, (void *)(uintptr_t)spans[0].addr);
	MUST(!ibv_wr_complete(qp));
}

static void print_completion(void)
{
	struct ibv_wc wc;
	int n;
	while ((n = ibv_poll_cq(cq, 1, &wc)) == 0)
		usleep(1000); // rxe needs the guest's only core
	MUST(n == 1);
	if (wc.status != IBV_WC_SUCCESS) {
		printf("failed: %s\n", ibv_wc_status_str(wc.status));
		return;
	}
	if (!(wc.opcode & IBV_WC_RECV)) {
		puts("done");
		return;
	}
	printf("%s %u", wc.opcode == IBV_WC_RECV ? "received" : "written", wc.byte_len);
	if (wc.wc_flags & IBV_WC_WITH_IMM)
		printf(" imm %#x", ntohl(wc.imm_data));
	// rxe passes on the kernel's own bit for an invalidation, which here has another name.
	if (wc.wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK))
		printf(" invalidating %s", wc.invalidated_rkey == be32toh(ours.key) ? "our key" : "another key");
	putchar('\n');
}

static const struct {
	const char *name;
	enum ibv_wr_opcode opcode;
} operations[] = {
	{"send", IBV_WR_SEND}, {"send-imm", IBV_WR_SEND_WITH_IMM}, {"send-inv", IBV_WR_SEND_WITH_INV},
	{"write", IBV_WR_RDMA_WRITE}, {"write-imm", IBV_WR_RDMA_WRITE_WITH_IMM}, {"read", IBV_WR_RDMA_READ},
	{"add", IBV_WR_ATOMIC_FETCH_AND_ADD}, {"swap", IBV_WR_ATOMIC_CMP_AND_SWP}, {"bind", IBV_WR_BIND_MW},
};

static void run(const struct step *s)
{
	for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
		if (!strcmp(s->name, operations[i].name)) {
			post(s, operations[i].opcode);
			return;
		}
	}
	if (!strcmp(s->name, "recv")) {
		post_receive(s);
	} else if (!strcmp(s->name, "atomic-write")) {
		post_atomic_write(s);
	} else if (!strcmp(s->name, "wait")) {
		for (int n = atoi(s->word); n > 0; n--)
			print_completion();
	} else if (!strcmp(s->name, "connect")) {
		establish(s->word);
	} else if (!strcmp(s->name, "reject")) {
		MUST(!rdma_reject(id, s->word, strlen(s->word)));
	} else if (!strcmp(s->name, "window")) {
		MUST(window = ibv_alloc_mw(mr->pd, IBV_MW_TYPE_2));
		ours.key = htobe32(ibv_inc_rkey(window->rkey));
	} else if (!strcmp(s->name, "spoil-key")) {
		theirs.key ^= htobe32(1);
	} else if (!strcmp(s->name, "pause")) {
		fprintf(stderr, "paused %s\n", s->word);
		MUST(sigwaitinfo(&resume, NULL) > 0);
	} else if (!strcmp(s->name, "disconnect")) {
		MUST(!rdma_disconnect(id));
		expect(next_event(), RDMA_CM_EVENT_DISCONNECTED);
	} else if (!strcmp(s->name, "linger")) {
		expect(next_event(), RDMA_CM_EVENT_DISCONNECTED);
		puts("ended: EOF");
	} else {
		errx(1, "unknown step %s", s->name);
	}
}

int main(int argc, char **argv)
{
	if ((extended = argc > 1 && !strcmp(argv[1], "-extended")))
		argc--, argv++;
	if (argc != 4)
		errx(2, "usage: peer [-extended] dial|listen ADDRESS MEMORY-FILE <SCRIPT");
	dialing = !strcmp(argv[1], "dial");
	setlinebuf(stdout);
	sigaddset(&resume, SIGHUP);
	sigprocmask(SIG_BLOCK, &resume, NULL);

	FILE *file;
	struct stat info;
	void *memory;
	MUST((file = fopen(argv[3], "r+")) && !fstat(fileno(file), &info));
	MUST((memory = malloc(info.st_size)) && fread(memory, info.st_size, 1, file) == 1);

	find_peer(argv[2]);
	create_qp(memory, info.st_size);
	for (char line[512]; fgets(line, sizeof line, stdin);) {
		struct step s = {0};
		sscanf(line, "%15s %255s %" SCNu64 " %" SCNu64 " %" SCNu64, s.name, s.word, &s.at, &s.value, &s.compare);
		run(&s);
	}

	rewind(file);
	MUST(fwrite(memory, info.st_size, 1, file) == 1 && !fclose(file));
	return 0;
}
