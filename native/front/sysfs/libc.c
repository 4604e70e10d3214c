/*
 * Finds the hidden functions before main. Later, dlsym would clear the program's dlerror and free
 * its text, wait for another thread's dlopen, and be unsafe in a signal handler.
 */
#include "view.h"

extern struct hidden __start_verbena_hidden[] __attribute__((visibility("hidden")));
extern struct hidden __stop_verbena_hidden[] __attribute__((visibility("hidden")));

/* Another library's constructor may call one before ours has run. */
void *find_hidden(struct hidden *hidden)
{
	void *function = hidden->function;

	if (function)
		return function;
	if (!hidden->version || !(function = dlvsym(RTLD_NEXT, hidden->name, hidden->version)))
		function = dlsym(RTLD_NEXT, hidden->name);
	return hidden->function = function;
}

__attribute__((constructor)) static void find_all(void)
{
	for (struct hidden *hidden = __start_verbena_hidden; hidden < __stop_verbena_hidden; hidden++)
		if (!find_hidden(hidden))
			dlerror(); /* an older C library lacks it, which is no error of the program's */
}
