//go:build native

/*
 * Fits Go's runtime into a program that knows nothing of it. The linker sends the
 * runtime's own calls of sigaction and pthread_create here, and nobody else's.
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "_cgo_export.h"
#include "process.h"

enum { MESSAGE_SIZE = 2048 };

int __real_sigaction(int, const struct sigaction *, struct sigaction *);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static void *(*runtime_main)(void *); /* set once the library has loaded */
static void *runtime_argument;

static pthread_mutex_t preparing = PTHREAD_MUTEX_INITIALIZER;
static bool started, forked;
static pthread_key_t thread_end;

/* Set once the thread is prepared. Only a pointer, as dlopen has little thread storage to give. */
static __thread char *message;
static __thread const char *refusal; /* in place of message, for a thread that cannot be */

static bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/*
 * As it loads, Go takes over the signals for faults, and moves every other handler to
 * the alternate stack. .NET's is too small for the handler with which its collector
 * stops threads (dotnet/runtime#127320). So Go gets only signals that nobody has.
 */
int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
	struct sigaction current;

	if (action && !runtime_main)
		capi_note_go_handler(number, action);
	if (action && !runtime_main && !__real_sigaction(number, NULL, &current) && current.sa_handler != SIG_DFL)
		action = NULL;
	return __real_sigaction(number, action, previous);
}

/* Go does not survive fork, so its first thread waits for the program's first call. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
	if (runtime_main)
		return __real_pthread_create(thread, attributes, run, argument);
	runtime_main = run;
	runtime_argument = argument;
	return 0;
}

static void forget_thread(void *its_message)
{
	free(its_message);
	message = NULL;
}

static void note_fork(void)
{
	forked = __atomic_load_n(&started, __ATOMIC_RELAXED);
}

__attribute__((constructor)) static void watch_process(void)
{
	pthread_key_create(&thread_end, forget_thread);
	pthread_atfork(NULL, NULL, note_fork);
}

/* Go's threads keep the mask that they start with, but for a few signals. */
static bool start_runtime(void)
{
	static const int never_blocked[] = { SIGCHLD, SIGPROF, SIGURG };
	struct sigaction action;
	pthread_t thread;

	for (size_t i = 0; i < sizeof(never_blocked) / sizeof(*never_blocked); i++) {
		if (!__real_sigaction(never_blocked[i], NULL, &action) && has_handler(&action)) {
			action.sa_flags |= SA_ONSTACK;
			__real_sigaction(never_blocked[i], &action, NULL);
		}
	}
	if (__real_pthread_create(&thread, NULL, runtime_main, runtime_argument))
		return false;
	pthread_detach(thread);
	__atomic_store_n(&started, true, __ATOMIC_RELAXED);
	return true;
}

static void *grow_stack(void *unused)
{
	goGrowStack();
	return unused;
}

/*
 * A handler that interrupts a call runs on the stack of the thread's goroutine, which
 * must therefore be large. While it is not, SIGRTMIN could come, since Go unblocks that.
 * So a thread that nobody signals grows one first, and leaves it to the next: this one.
 */
static bool take_large_stack(void)
{
	pthread_t stand_in;

	if (__real_pthread_create(&stand_in, NULL, grow_stack, NULL))
		return false;
	pthread_join(stand_in, NULL);
	goGrowStack();
	return true;
}

static bool prepare_thread(void)
{
	char *its_message = calloc(1, MESSAGE_SIZE);
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_mutex_lock(&preparing);
	bool ok = its_message && (started || start_runtime()) && take_large_stack();
	pthread_mutex_unlock(&preparing);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!ok) {
		free(its_message);
		return false;
	}
	pthread_setspecific(thread_end, its_message);
	message = its_message;
	refusal = NULL;
	return true;
}

int capi_enter(void)
{
	if (forked) {
		refusal = "this process was forked after its parent's first call to libverbena; fork before that, or exec";
		return VERBENA_ERR_FORKED;
	}
	if (!message && !prepare_thread()) {
		refusal = "cannot start a thread: the process is at its limit of threads or memory";
		return VERBENA_ERR_NO_MEMORY;
	}
	return VERBENA_OK;
}

int capi_fail(int code, const char *text, size_t length)
{
	if (length >= MESSAGE_SIZE)
		length = MESSAGE_SIZE - 1;
	memcpy(message, text, length);
	message[length] = 0;
	return code;
}

const char *verbena_last_error(void)
{
	return refusal ? refusal : message ? message : "";
}
