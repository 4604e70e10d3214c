/* Does what programs do that is hard on a device inside the process. The argument names the habit. */
#include "rig.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

static void want_clean_exit(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void lacking(void)
{
	open_device();
	struct end e = new_end(IBV_QPT_UD, NULL);
	struct ibv_qp_init_attr raw = { .send_cq = e.cq, .recv_cq = e.cq, .qp_type = IBV_QPT_RAW_PACKET };
	struct ibv_send_wr offload = { .opcode = IBV_WR_TSO }, *bad;

	CHECK(!ibv_create_qp(pd, &raw) && errno == EOPNOTSUPP);
	CHECK(!ibv_alloc_null_mr(pd) && errno == EOPNOTSUPP);
	CHECK(!ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN }) && errno == EOPNOTSUPP);
	CHECK(!ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) && errno == EOPNOTSUPP);
	CHECK(!ibv_reg_mr(pd, e.memory, SIZE, IBV_ACCESS_ON_DEMAND) && errno == EOPNOTSUPP);
	CHECK(ibv_attach_mcast(e.qp, &here.grh.dgid, 0) == EOPNOTSUPP);
	CHECK(ibv_post_send(e.qp, &offload, &bad) == EOPNOTSUPP && bad == &offload);
}

static int count_udp_sockets(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++) {
		int protocol;
		socklen_t size = sizeof(protocol);

		count += getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 && protocol == IPPROTO_UDP;
	}
	return count;
}

/* A child of a process that has used RDMA is refused and holds none of its ports, and its parent carries on. */
static void fork_late(void)
{
	struct end a, b;

	open_device();
	new_pair(&a, &b, IBV_QPT_RC, NULL);
	CHECK(socket(AF_INET, SOCK_DGRAM, 0) >= 0 && count_udp_sockets() > 1);
	pid_t child = fork();
	if (child == 0) {
		CHECK(count_udp_sockets() == 1); /* the program's own */
		CHECK(!ibv_alloc_pd(context) && errno == EPERM && ibv_destroy_qp(a.qp) == EPERM);
		exit(0);
	}
	want_clean_exit(child);
	CHECK(system("true") == 0);
	exchange(&a, &b);
}

/* The child exits as soon as it has the message, whose sender must still hear that it came. */
static void leave_untidily(void (*leave)(int))
{
	int up[2], down[2];
	uint32_t peer;

	CHECK(pipe(up) == 0 && pipe(down) == 0);
	pid_t child = fork();
	int in = child ? up[0] : down[0], out = child ? down[1] : up[1];

	open_device();
	struct end e = new_end(IBV_QPT_RC, NULL);
	post_receive(&e);
	CHECK(write(out, &e.qp->qp_num, 4) == 4 && read(in, &peer, 4) == 4);
	make_ready(&e, peer);
	if (child == 0) {
		success(&e, IBV_WC_RECV);
		leave(0);
	}
	usleep(100000); /* so that the child's own poll takes the message */
	post(&e, 1, plain_send);
	success(&e, IBV_WC_SEND);
	want_clean_exit(child);
}

static void exit_untidily(void)
{
	leave_untidily(exit);
}

/* This is how a forked child usually ends. */
static void exit_at_once(void)
{
	leave_untidily(_exit);
}

/* The test lowers the interface's MTU meanwhile. */
static void watch_port(void)
{
	struct ibv_port_attr port;

	open_device();
	CHECK(ibv_query_port(context, 1, &port) == 0 && port.active_mtu > IBV_MTU_512);
	fputs("watching\n", stderr);
	while (ibv_query_port(context, 1, &port) == 0 && port.active_mtu != IBV_MTU_512)
		usleep(10000);
	CHECK(port.active_mtu == IBV_MTU_512);
}

/* The memory goes while a send that waits for a receive, and then a receive, still name it. */
static void unmap_early(void)
{
	struct end a, b;

	open_device();
	new_pair(&a, &b, IBV_QPT_RC, NULL);
	memset(a.memory, 'a', SIZE);
	post(&a, SIZE, plain_send);
	CHECK(ibv_dereg_mr(a.mr) == 0 && munmap(a.memory, SIZE) == 0);
	post_receive(&b);
	enum ibv_wc_status status = completion(&a).status; /* it succeeds if all of it had left once */
	CHECK(status == IBV_WC_LOC_PROT_ERR || (status == IBV_WC_SUCCESS && b.memory[SIZE - 1] == 'a'));

	new_pair(&a, &b, IBV_QPT_RC, NULL);
	post_receive(&b);
	CHECK(ibv_dereg_mr(b.mr) == 0 && munmap(b.memory, SIZE) == 0);
	post(&a, SIZE, plain_send);
	CHECK(completion(&b).status == IBV_WC_LOC_PROT_ERR);
}

static volatile sig_atomic_t alarms, misplaced;

static void on_alarm(int number)
{
	stack_t stack;

	(void)number;
	alarms++;
	misplaced |= gettid() != getpid() || sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_ONSTACK);
}

/* A handler runs on the program's thread, never on a goroutine's stack, and can interrupt a wait. */
static void use_signals(void)
{
	struct end a, b;
	struct ibv_cq *cq;
	void *cq_context;

	open_device();
	new_pair(&a, &b, IBV_QPT_RC, NULL);
	signal(SIGALRM, on_alarm);
	CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL) == 0);
	while (alarms < 200)
		exchange(&a, &b);
	CHECK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL) == 0);
	CHECK(ibv_get_cq_event(a.channel, &cq, &cq_context) == -1 && errno == EINTR);
	CHECK(!misplaced);
}

/* With Go's collector off, the smallest allocation in each round would show as 8 bytes a round. */
static void post_and_poll(void)
{
	enum { WARM_UP = 2000, ROUNDS = 40000 };
	struct rusage before, after;
	struct end a, b;

	open_device();
	new_pair(&a, &b, IBV_QPT_RC, NULL);
	for (int round = -WARM_UP; round < ROUNDS; round++) {
		if (round == 0)
			getrusage(RUSAGE_SELF, &before);
		exchange(&a, &b);
	}
	getrusage(RUSAGE_SELF, &after);
	long grown = (after.ru_minflt - before.ru_minflt) * getpagesize();
	fprintf(stderr, "grew by %ld bytes\n", grown);
	CHECK(grown < 8 * ROUNDS * 3 / 4);
}

/* Debian 12's headers lack these. */
void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, void **buffer) __attribute__((weak));
struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, void *buffer, void *addr, size_t length, int access) __attribute__((weak));

static void use_device_buffers(void)
{
	struct end a, b;
	void *buffer;

	open_device();
	new_pair(&a, &b, IBV_QPT_RC, NULL);
	CHECK((b.memory = ibv_alloc_buf(pd, SIZE, &buffer)));
	CHECK(!ibv_reg_buf_mr(pd, buffer, b.memory + 1, SIZE, RIGHTS) && errno == EINVAL);
	CHECK((b.mr = ibv_reg_buf_mr(pd, buffer, b.memory, SIZE, RIGHTS)));
	strcpy(a.memory, "hello");
	exchange(&a, &b);
	CHECK(strcmp(b.memory, "hello") == 0);
}

int main(int argc, char **argv)
{
	NAMED(lacking);
	NAMED(fork_late);
	NAMED(exit_untidily);
	NAMED(exit_at_once);
	NAMED(watch_port);
	NAMED(unmap_early);
	NAMED(use_signals);
	NAMED(post_and_poll);
	NAMED(use_device_buffers);
	return 2;
}
