/*
 * A handler may call verbs, exit or jump away, none of which Go survives on a thread
 * that is inside it. So a signal that comes during a verb waits for the verb to
 * return, as it would for a system call.
 *
 * Such a thread is on one of Go's small stacks, so every handler also gets SA_ONSTACK,
 * and runs on the alternate stack that Go gives each thread that calls it.
 */
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "../capi/faults.h"
#include "front.h"
#include "loader.h"

typedef void (*handler_t)(int, siginfo_t *, void *);

/* What the program asked for, where the kernel has relay. A plain handler ignores the extra arguments. */
static _Atomic handler_t handlers[NSIG];
static _Atomic int flags[NSIG];

/* This model of storage needs no call, so a handler can use it. */
static __thread __attribute__((tls_model("initial-exec"))) volatile struct {
	bool in_verb;
	uint64_t held; /* the signals to unblock after the verb */
	uintptr_t handler_stack, handler_stack_size;
} self;

static uint64_t bit(int number)
{
	return 1ULL << (number - 1);
}

/* These cannot wait: the instruction that raised them would only run again. */
static bool is_fault(int number)
{
	return bit(number) & (bit(SIGSEGV) | bit(SIGBUS) | bit(SIGFPE) | bit(SIGILL) | bit(SIGTRAP) | bit(SIGSYS) | bit(SIGABRT));
}

/* Hands the signal back to the kernel, blocked on this thread. */
static void hold(int number, siginfo_t *info, ucontext_t *interrupted)
{
	int saved = errno;
	struct sigaction action;
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	pthread_sigmask(SIG_BLOCK, &only, NULL); /* in case of SA_NODEFER */
	sigaddset(&interrupted->uc_sigmask, number);
	__atomic_fetch_or(&self.held, bit(number), __ATOMIC_RELAXED);
	if (flags[number] & SA_RESETHAND && sigaction(number, NULL, &action) == 0) { /* this delivery did not count */
		action.sa_sigaction = handlers[number];
		action.sa_flags = flags[number];
		sigaction(number, &action, NULL);
	}
	syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info);
	errno = saved;
}

static void relay(int number, siginfo_t *info, void *context)
{
	ucontext_t *interrupted = context;

	if (self.in_verb)
		return hold(number, info, interrupted);
	/* What a verb has just held is for it to release, not for the handler's own verbs. */
	uint64_t held = self.held;
	self.held = 0;
	self.handler_stack = (uintptr_t)interrupted->uc_stack.ss_sp;
	self.handler_stack_size = interrupted->uc_stack.ss_size;
	handlers[number](number, info, context);
	self.held = held;
	/* If that was the thread's first verb, returning would take away the stack that Go gave it. */
	if (interrupted->uc_stack.ss_size == 0)
		sigaltstack(NULL, &interrupted->uc_stack);
}

/* Once Go has left the alternate stack, the kernel takes it for empty, and another signal would overwrite it. */
static uint64_t hold_all(void)
{
	sigset_t all, before;
	uint64_t held = 0;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	for (int number = 1; number < NSIG; number++)
		if (!sigismember(&before, number))
			held |= bit(number);
	return held;
}

bool begin_verb(void)
{
	if (self.in_verb)
		return false;
	if ((uintptr_t)__builtin_frame_address(0) - self.handler_stack < self.handler_stack_size)
		self.held = hold_all();
	self.in_verb = true;
	return true;
}

int verbena_leave_engine(int result)
{
	self.in_verb = false;
	if (self.held) {
		sigset_t held;

		sigemptyset(&held);
		for (int number = 1; number < NSIG; number++)
			if (self.held & bit(number))
				sigaddset(&held, number);
		self.held = 0;
		pthread_sigmask(SIG_UNBLOCK, &held, NULL);
	}
	return result;
}

int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
	if (!engine_started() || number < 1 || number >= NSIG)
		return NEXT(sigaction)(number, action, previous);

	handler_t old_handler = handlers[number];
	int old_flags = flags[number];
	struct sigaction changed, old_fault_handler = faults.program[number];

	if (action && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN) {
		changed = *action;
		changed.sa_flags |= SA_ONSTACK;
		if (!is_fault(number)) {
			if (action->sa_sigaction != relay) { /* sigset(3) can give that away */
				handlers[number] = action->sa_sigaction;
				flags[number] = action->sa_flags;
			}
			changed.sa_sigaction = relay;
			changed.sa_flags |= SA_SIGINFO;
		} else if (is_memory_fault(number) && faults.install && action->sa_sigaction != faults.go[number].sa_sigaction) {
			changed = share_faults(number, action);
		}
		action = &changed;
	}
	int result = NEXT(sigaction)(number, action, previous);
	if (result == 0 && previous && previous->sa_sigaction == relay) {
		previous->sa_sigaction = old_handler;
		previous->sa_flags = old_flags;
	} else if (result == 0 && previous && previous->sa_sigaction == route_fault) {
		*previous = old_fault_handler;
	}
	return result;
}

void keep_go_faults(void *engine)
{
	struct link_map *map;

	if (dlinfo(engine, RTLD_DI_LINKMAP, &map) || sigaction(SIGSEGV, NULL, &faults.go[SIGSEGV]) ||
	    sigaction(SIGBUS, NULL, &faults.go[SIGBUS]))
		return;
	faults.go_start = map->l_addr; /* its code lies between its base and its dynamic section */
	faults.go_end = (uintptr_t)map->l_ld;
	faults.install = NEXT(sigaction);
}

void adopt_handlers(void)
{
	struct sigaction action;

	for (int number = 1; number < NSIG; number++)
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
			sigaction(number, &action, NULL);
}

/* The C library's own calls do not come through the function above. */
static sighandler_t install(int number, sighandler_t handler, int how)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = how }, previous;

	return sigaction(number, &action, &previous) ? SIG_ERR : previous.sa_handler;
}

sighandler_t signal(int number, sighandler_t handler)
{
	return engine_started() ? install(number, handler, SA_RESTART) : NEXT(signal)(number, handler);
}

/* What signal means in a program that was compiled as strict ISO C. */
sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return install(number, handler, SA_RESETHAND | SA_NODEFER);
}
extern __typeof__(__sysv_signal) sysv_signal __THROW __attribute__((alias("__sysv_signal")));

/* dlsym is not safe in a signal handler, and these functions are called there. */
__attribute__((constructor)) static void find_originals(void)
{
	int saved = errno;

	sigaction(0, NULL, NULL);
	signal(0, SIG_DFL);
	errno = saved;
}
