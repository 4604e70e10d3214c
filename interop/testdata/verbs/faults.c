/* Memory that vanishes under a region fails its queue pair, whoever handles SIGSEGV. */
#include "rig.h"

#include <setjmp.h>
#include <signal.h>

static sigjmp_buf before_fault;
static volatile sig_atomic_t expected;

static void on_fault(int number)
{
	if (!expected)
		_exit(100 + number);
	siglongjmp(before_fault, 1);
}

/* Protecting the pages, unlike unmapping them, keeps other mappings from taking their place. */
static void lose(struct end *e)
{
	CHECK(mprotect(e->memory, SIZE, PROT_NONE) == 0);
}

static void lose_memory(void)
{
	struct end a, b;

	for (int reading = 0; reading < 2; reading++) {
		new_pair(&a, &b, IBV_QPT_RC, NULL);
		lose(&b);
		post(&a, SIZE, one_sided(reading ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, &b));
		CHECK(completion(&a).status == IBV_WC_REM_ACCESS_ERR);

		new_pair(&a, &b, IBV_QPT_RC, NULL);
		lose(&a);
		post(&a, SIZE, one_sided(reading ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, &b));
		CHECK(completion(&a).status == IBV_WC_LOC_PROT_ERR);
	}
	new_pair(&a, &b, IBV_QPT_RC, NULL);
	post_receive(&b);
	lose(&b);
	post(&a, SIZE, plain_send);
	CHECK(completion(&b).status == IBV_WC_LOC_PROT_ERR && completion(&a).status == IBV_WC_REM_OP_ERR);

	new_pair(&a, &b, IBV_QPT_RC, NULL);
	exchange(&a, &b);
}

static void fault_here(void)
{
	expected = 1;
	if (!sigsetjmp(before_fault, 1))
		*(volatile char *)map(PROT_NONE) = 1;
}

static void no_handler(void)
{
	open_device();
	lose_memory();
}

static void early_handler(void)
{
	signal(SIGSEGV, on_fault);
	no_handler();
	fault_here();
}

static void late_handler(void)
{
	struct sigaction action = { .sa_handler = on_fault, .sa_flags = SA_RESETHAND };

	open_device();
	CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
	lose_memory();
	CHECK(sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_handler == on_fault);
	fault_here();
}

int main(int argc, char **argv)
{
	NAMED(no_handler);
	NAMED(early_handler);
	NAMED(late_handler);
	return 2;
}
