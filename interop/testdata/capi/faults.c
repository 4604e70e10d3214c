#include "checks.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

enum { SIZE = 1 << 16, RIGHTS = VERBENA_REMOTE_READ | VERBENA_REMOTE_WRITE };

static sigjmp_buf before_fault;
static volatile sig_atomic_t expected;

static void on_fault(int number)
{
	if (!expected)
		_exit(100 + number);
	siglongjmp(before_fault, 1);
}

static void lose_mapping(int truncated)
{
	struct pair p = conn_pair();
	FILE *file = tmpfile();
	verbena_region theirs, ours;
	verbena_remote remote;
	void *local;

	WANT(file && !ftruncate(fileno(file), SIZE));
	char *memory = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fileno(file), 0);
	FAILS(INVALID, "read-only", verbena_register(p.acceptor, memory, SIZE, RIGHTS, &theirs));
	WANT(!mprotect(memory, SIZE, PROT_READ | PROT_WRITE));
	OK(verbena_register(p.acceptor, memory, SIZE, RIGHTS, &theirs));
	OK(verbena_get_remote(theirs, &remote));
	OK(verbena_alloc(p.dialer, SIZE, VERBENA_LOCAL_ONLY, &ours, &local));
	if (truncated) { /* the library's own thread meets SIGBUS */
		WANT(!ftruncate(fileno(file), 0));
		FAILS(ACCESS, "unmapped", verbena_read(ours, 0, &remote, 0, SIZE, PATIENCE, 0));
		return;
	}
	verbena_region target; /* this thread meets SIGSEGV */
	OK(verbena_alloc(p.dialer, SIZE, RIGHTS, &target, &local));
	OK(verbena_get_remote(target, &remote));
	WANT(!mprotect(memory, SIZE, PROT_NONE));
	FAILS(PROTOCOL, "unmapped", verbena_write(theirs, 0, &remote, 0, SIZE, PATIENCE, 0));
}

void check_faults(void)
{
	lose_mapping(1);
	lose_mapping(0);
}

void check_faults_with_handlers(void)
{
	struct sigaction action = { .sa_handler = on_fault, .sa_flags = SA_RESETHAND };

	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	check_faults();
	check_faults();
	expected = 1;
	if (!sigsetjmp(before_fault, 1))
		*(volatile char *)mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
	WANT(!sigaction(SIGSEGV, NULL, &action) && action.sa_handler == SIG_DFL);
}
