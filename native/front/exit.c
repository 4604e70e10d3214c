/*
 * A process that ends may owe its peers acknowledgements and disconnections, which a
 * card or the kernel would have sent. It can end anywhere, even in a signal handler
 * that interrupted malloc, so a thread that is kept for the purpose sends them.
 */
#undef NDEBUG /* which would hide __assert_fail */
#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "front.h"
#include "loader.h"

enum { PATIENCE_SECONDS = 2 }; /* a thread that crashed may hold the engine's locks */

static sem_t leaving, settled;
static _Atomic pid_t owner; /* no child of any kind has the thread */

static void *settle(void *engine_exit)
{
	while (sem_wait(&leaving))
		;
	((__typeof__(verbenaExit) *)engine_exit)();
	sem_post(&settled);
	return NULL;
}

void prepare_exit(void *engine_exit)
{
	pthread_t thread;

	sem_init(&leaving, 0, 0);
	sem_init(&settled, 0, 0);
	if (pthread_create(&thread, NULL, settle, engine_exit) == 0)
		owner = getpid();
}

__attribute__((destructor)) static void finish(void)
{
	struct timespec deadline;

	if (!owner || owner != getpid())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	sem_post(&leaving);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	while (sem_timedwait(&settled, &deadline) && errno == EINTR)
		;
	sem_post(&settled); /* for any other thread that is leaving */
}

static void report_failure(int status, void *unused)
{
	(void)unused;
	if (status & 0xff)
		report_lacking();
}

static __typeof__(abort) *next_abort(void)
{
	return NEXT(abort);
}

/* A destructor is not told the status. And dlsym is not safe in a signal handler, where abort may be called. */
__attribute__((constructor)) static void watch_status(void)
{
	on_exit(report_failure, NULL);
	next_abort();
}

/* These run no destructors, and are how a forked child usually ends. */
void _exit(int status)
{
	report_failure(status, NULL);
	finish();
	for (;;)
		syscall(SYS_exit_group, status);
}

void _Exit(int status)
{
	_exit(status);
}

/* An exception that nothing catches ends in this, and a failed assert in the next. */
void abort(void)
{
	report_lacking();
	next_abort()();
	__builtin_unreachable();
}

void __assert_fail(const char *assertion, const char *file, unsigned int line, const char *function)
{
	report_lacking();
	NEXT(__assert_fail)(assertion, file, line, function);
	__builtin_unreachable();
}
