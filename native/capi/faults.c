//go:build native

/* Lets Go see faults in the program's own memory, once the program has registered any. */
#define _GNU_SOURCE
#include <link.h>

#include "faults.h"
#include "process.h"

int __real_sigaction(int, const struct sigaction *, struct sigaction *);

/* The linker puts the library's code between its ELF header and its dynamic section. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));

void capi_note_go_handler(int number, const struct sigaction *action)
{
	if (is_memory_fault(number))
		faults.go[number] = *action;
}

static void share(int number)
{
	struct sigaction action;

	if (__real_sigaction(number, NULL, &action) || action.sa_sigaction == faults.go[number].sa_sigaction)
		return;
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
		action = faults.go[number];
	else
		action = share_faults(number, &action);
	__real_sigaction(number, &action, NULL);
}

static void share_both(void)
{
	faults.install = __real_sigaction;
	faults.go_start = (uintptr_t)__ehdr_start;
	faults.go_end = (uintptr_t)_DYNAMIC;
	share(SIGSEGV);
	share(SIGBUS);
}

/* Only once: a later handler may pass faults on to this one, which must not pass them back. */
void capi_share_faults(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, share_both);
}
