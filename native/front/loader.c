/*
 * Loads the engine on first use. Every child of a program inherits the preload,
 * and Go does not survive fork, so a process that makes no RDMA call must not
 * start Go's runtime.
 */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "front.h"
#include "loader.h"

static const char engine_file[] = "libverbena-engine.so";

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static void *engine;
static bool started;
static bool forked; /* this is a child of the process that loaded the engine */

static void note_fork(void)
{
	forked = true;
}

/*
 * Go's runtime takes two signals that the engine can do without, and raises the limit
 * on open files. The program's children would inherit that, and select(2) cannot take it.
 */
static void *start_go(const char *path)
{
	struct sigaction broken_pipe, urgent;
	struct rlimit files;

	sigaction(SIGPIPE, NULL, &broken_pipe);
	sigaction(SIGURG, NULL, &urgent);
	getrlimit(RLIMIT_NOFILE, &files);

	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	__typeof__(verbenaStart) *await_start = library ? dlsym(library, "verbenaStart") : NULL;

	if (!await_start)
		return NULL;
	prepare_exit(dlsym(library, "verbenaExit"));
	await_start();
	((__typeof__(verbenaOnLacking) *)dlsym(library, "verbenaOnLacking"))(note_lacking);
	keep_go_faults(library);

	sigaction(SIGPIPE, &broken_pipe, NULL);
	sigaction(SIGURG, &urgent, NULL);
	setrlimit(RLIMIT_NOFILE, &files);
	return library;
}

static void load(void)
{
	char path[PATH_MAX];
	sigset_t all, before;
	Dl_info self;

	if (!dladdr(engine_file, &self))
		return;
	const char *slash = strrchr(self.dli_fname, '/');
	int folder = slash ? slash + 1 - self.dli_fname : 0;
	snprintf(path, sizeof(path), "%.*s%s", folder, self.dli_fname, engine_file);

	__atomic_store_n(&started, true, __ATOMIC_RELAXED);
	pthread_atfork(NULL, NULL, note_fork);
	/* Go's threads keep the mask that they start with, so the program's signals go to its own. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	adopt_handlers();
	if (!(engine = start_go(path)))
		fprintf(stderr, "verbena: cannot load the engine: %s; run make install again\n", dlerror());
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool engine_started(void)
{
	return __atomic_load_n(&started, __ATOMIC_RELAXED);
}

static void *refuse_child(void)
{
	static bool told;

	if (!__atomic_exchange_n(&told, true, __ATOMIC_RELAXED))
		fputs("verbena: RDMA calls fail in this process, because it was forked after its parent's first one; "
		      "fork before that call, or exec\n", stderr);
	errno = EPERM;
	return NULL;
}

void *verbena_enter_engine(void **cache, const char *name)
{
	if (forked)
		return refuse_child();
	if (!begin_verb()) { /* this is the handler of a fault in another verb */
		errno = EDEADLK;
		return NULL;
	}
	void *function = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
	if (function)
		return function;

	pthread_once(&load_once, load);
	function = engine ? dlsym(engine, name) : NULL;
	if (!function)
		errno = verbena_leave_engine(ELIBACC);
	__atomic_store_n(cache, function, __ATOMIC_RELEASE);
	return function;
}
