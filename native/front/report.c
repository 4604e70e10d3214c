/*
 * Says which verbs the device lacked. Programs probe for features and go on without
 * them, so nothing is said unless the process ends in failure, or under VERBENA_DEBUG.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lacking.h"
#include "loader.h"

enum { NOTES = 8, LINE = 200 };

/* The latest different lines. A child inherits them, and has not made those calls. */
static struct note {
	_Atomic pid_t pid; /* zero while the line is being written, and once it has been printed */
	char line[LINE];
} notes[NOTES];
static _Atomic unsigned int next_note;

static bool debugging(void)
{
	const char *debug = getenv("VERBENA_DEBUG");

	return debug && *debug && strcmp(debug, "0") != 0;
}

void note_lacking(const char *line)
{
	pid_t self = getpid();

	if (debugging()) /* it has been said */
		return;
	for (int i = 0; i < NOTES; i++)
		if (notes[i].pid == self && strncmp(notes[i].line, line, LINE - 1) == 0)
			return;
	struct note *note = &notes[next_note++ % NOTES];
	note->pid = 0;
	snprintf(note->line, LINE, "%s", line);
	note->pid = self;
}

static struct iovec text(const char *string)
{
	return (struct iovec){ (void *)string, strlen(string) };
}

void report_lacking(void)
{
	unsigned int oldest = next_note;

	for (unsigned int i = 0; oldest && i < NOTES; i++) {
		struct note *note = &notes[(oldest + i) % NOTES];
		pid_t self = getpid();

		if (!atomic_compare_exchange_strong(&note->pid, &self, 0))
			continue;
		struct iovec parts[] = { text("verbena: "), text(note->line), text("; that may be why the program failed\n") };
		if (writev(STDERR_FILENO, parts, sizeof(parts) / sizeof(*parts)) < 0)
			return;
	}
}

int refuse(const char *verb, const char *reason, int err)
{
	if (debugging())
		fprintf(stderr, "verbena: %s: %s\n", verb, reason);
	return errno = err;
}

int verbena_lacks(const char *verb)
{
	char line[LINE];

	snprintf(line, sizeof(line), "%s: not supported", verb);
	note_lacking(line);
	return refuse(verb, "not supported", EOPNOTSUPP);
}
