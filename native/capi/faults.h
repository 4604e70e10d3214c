/*
 * Shares SIGSEGV and SIGBUS between Go and a program that has handlers for them. The soft
 * provider learns from these signals that a region's mapping has vanished, and then fails
 * one connection. The stand-in libraries of verbena run use this file too.
 */
#ifndef FAULTS_H
#define FAULTS_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

typedef int (*sigaction_t)(int, const struct sigaction *, struct sigaction *);

static struct {
	sigaction_t install; /* the C library's sigaction */
	uintptr_t go_start, go_end; /* the addresses of Go's code */
	struct sigaction go[NSIG], program[NSIG];
} faults;

static inline bool is_memory_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS;
}

static inline uintptr_t fault_pc(const ucontext_t *context)
{
#if defined(__x86_64__)
	return context->uc_mcontext.gregs[REG_RIP];
#else
	return context->uc_mcontext.pc;
#endif
}

static void route_fault(int number, siginfo_t *info, void *context)
{
	uintptr_t pc = fault_pc(context);

	if (info->si_code > 0 && pc >= faults.go_start && pc < faults.go_end) { /* not from kill(2) */
		pthread_sigmask(SIG_BLOCK, &faults.go[number].sa_mask, NULL);
		faults.go[number].sa_sigaction(number, info, context);
		return;
	}
	if (faults.program[number].sa_flags & SA_RESETHAND)
		faults.install(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	faults.program[number].sa_sigaction(number, info, context); /* a plain handler ignores the extra arguments */
}

/* Returns the action that gives handler the program's own faults, and Go the rest. */
static inline struct sigaction share_faults(int number, const struct sigaction *handler)
{
	struct sigaction shared = *handler;

	if (handler->sa_sigaction != route_fault)
		faults.program[number] = *handler;
	shared.sa_sigaction = route_fault;
	shared.sa_flags = (handler->sa_flags | SA_SIGINFO | SA_ONSTACK) & ~SA_RESETHAND;
	return shared;
}

#endif
