/*
 * Gets the view's contents. A shell that looks at a device goes on to fork, which the engine does
 * not survive. So unless the engine runs here already, the program print-sysfs runs it and reports.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "view.h"

static const char printer_file[] = "print-sysfs";

/* Whoever uses it takes it out, so no lock can be held at a fork. */
static struct snapshot *kept;
static bool engine_left_behind;

static void note_fork(void)
{
	engine_left_behind = engine_started();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, note_fork);
}

struct printer {
	char path[PATH_MAX];
	char *argv[2], *environment[2];
	int output;
	_Alignas(16) char stacks[2][1 << 15];
};

static int exec_printer(void *argument)
{
	struct printer *p = argument;

	if (syscall(SYS_dup3, p->output, STDOUT_FILENO, 0) >= 0)
		syscall(SYS_execve, p->path, p->argv, p->environment);
	return 1;
}

/*
 * The program must get no SIGCHLD, and find no child with wait. A child that was cloned
 * without an exit signal is that quiet until it calls exec, so it leaves the exec to its own.
 */
static int await_printer(void *argument)
{
	struct printer *p = argument;
	int status = 0;
	pid_t child = clone(exec_printer, p->stacks[1] + sizeof(p->stacks[1]), CLONE_VM | CLONE_VFORK | SIGCHLD, p);

	/* Where SIGCHLD is ignored, this waits for the end and then fails. */
	syscall(SYS_wait4, child, &status, 0, NULL);
	return child < 0 || status != 0;
}

static bool run_printer(struct printer *p)
{
	static const char choice[] = "VERBENA_DEVICES=";
	sigset_t all, before;
	Dl_info self;
	int status = -1;

	if (!dladdr(printer_file, &self))
		return false;
	const char *slash = strrchr(self.dli_fname, '/');
	snprintf(p->path, sizeof(p->path), "%.*s%s", slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname, printer_file);
	p->argv[0] = p->path;
	for (char **pair = environ; pair && *pair; pair++)
		if (strncmp(*pair, choice, strlen(choice)) == 0)
			p->environment[0] = *pair;

	/* The children share this memory, so no handler may run in them. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid_t child = clone(await_printer, p->stacks[0] + sizeof(p->stacks[0]), CLONE_VM | CLONE_VFORK, p);
	if (child > 0)
		syscall(SYS_wait4, child, &status, __WCLONE, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status == 0;
}

static char *read_all(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	char *text = size > 0 ? calloc(1, size + 1) : NULL;

	if (text && pread(fd, text, size, 0) == size)
		return text;
	free(text);
	return NULL;
}

static char *ask_printer(void)
{
	static bool told;
	struct printer *p = calloc(1, sizeof(*p));
	int file = memfd_create(printer_file, MFD_CLOEXEC);
	char *lines = NULL;

	/* If the program has closed its standard output, the file may have taken that number. */
	if (p && (p->output = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) >= 0) {
		lines = run_printer(p) ? read_all(file) : NULL;
		if (!lines && !__atomic_exchange_n(&told, true, __ATOMIC_RELAXED))
			fprintf(stderr, "verbena: the devices are missing from /sys, because %s failed; run it to see why\n", p->path);
		close(p->output);
	}
	close(file);
	free(p);
	return lines;
}

static void free_snapshot(struct snapshot *snapshot)
{
	if (snapshot)
		free(snapshot->lines);
	free(snapshot);
}

/* The engine's answer must agree with what verbs say next. The printer's is dear, and serves for a second. */
struct snapshot *take_snapshot(void)
{
	struct snapshot *snapshot = __atomic_exchange_n(&kept, NULL, __ATOMIC_ACQ_REL);
	bool has_engine = engine_started() && !engine_left_behind;
	time_t now = time(NULL);

	if (snapshot && !has_engine && snapshot->second == now)
		return snapshot;
	free_snapshot(snapshot);
	if (!(snapshot = malloc(sizeof(*snapshot))))
		return NULL;
	*snapshot = has_engine ? (struct snapshot){ 0, ENGINE_NEW(char, verbenaDescribeSysfs) } :
				 (struct snapshot){ now, ask_printer() };
	if (snapshot->lines)
		return snapshot;
	free(snapshot);
	return NULL;
}

void release_snapshot(struct snapshot *snapshot)
{
	free_snapshot(snapshot && snapshot->second ? __atomic_exchange_n(&kept, snapshot, __ATOMIC_ACQ_REL) : snapshot);
}
