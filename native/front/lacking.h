/*
 * Definitions for verbs that the soft device lacks. Each fails as on a card
 * without the feature, with EOPNOTSUPP. None looks at its arguments, so one
 * definition fits whatever prototype a release of rdma-core gives the name.
 */
#ifndef VERBENA_LACKING_H
#define VERBENA_LACKING_H

#include <errno.h>
#include <stddef.h>

/*
 * Says that a verb is missing: at once under VERBENA_DEBUG, and otherwise if the
 * process ends in failure. Sets errno to EOPNOTSUPP and returns it.
 */
int verbena_lacks(const char *verb);

#define LACKING(type, name, result)             \
	type lacking_##name(void) __asm__(#name); \
	type lacking_##name(void)               \
	{                                       \
		verbena_lacks(#name);           \
		return result;                  \
	}

#define GIVES_NULL(name) LACKING(void *, name, NULL)
#define GIVES_ERRNO(name) LACKING(int, name, EOPNOTSUPP)
#define GIVES_MINUS_ONE(name) LACKING(int, name, -1)
#define GIVES_NOTHING(name) LACKING(void, name, )

/* For a question, to which zero is an answer and no failure. */
#define GIVES_ZERO(name)                         \
	int lacking_##name(void) __asm__(#name); \
	int lacking_##name(void)                 \
	{                                        \
		return 0;                        \
	}

#endif
