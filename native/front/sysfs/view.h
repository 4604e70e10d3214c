/*
 * The devices' files under /sys and /dev, as a program sees them through the C library.
 * They are on no disk, so there is nothing to clean up and nothing for another user to change.
 */
#ifndef VERBENA_VIEW_H
#define VERBENA_VIEW_H

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "../front.h"
#include "../loader.h"

_Static_assert(sizeof(long) == 8, "only on a 64-bit system are the functions with and without 64 the same");

/*
 * HIDES(type, name, parameters) starts our_name, which hides the C library's function. It gets
 * its name this way to be clear of the headers' macros and inline wrappers.
 *
 * Those that an allocator calls as it starts, such as open and readlink, must not use LIBC: dlsym may allocate.
 */
#define HIDES(type, name, ...)                          \
	type our_##name(__VA_ARGS__) __asm__(#name); \
	type our_##name(__VA_ARGS__)
#define ALIAS(name, of) extern __typeof__(our_##of) our_##name __asm__(#name) __attribute__((alias(#of)))

/* Makes the system call that the C library would, since a program's seccomp filter may allow no other. arm64 has only the *at ones. */
#ifdef __x86_64__
#define PATH_CALL(old, at, ...) syscall(old, __VA_ARGS__)
#else
#define PATH_CALL(old, at, ...) syscall(at, AT_FDCWD, __VA_ARGS__)
#endif

/* How the C library ends a program built with _FORTIFY_SOURCE that would overrun a buffer. */
_Noreturn void __chk_fail(void);

#pragma GCC visibility push(hidden)

/* The linker gathers these in one section, for libc.c to fill in. */
struct hidden {
	const char *name, *version;
	void *_Atomic function;
};

void *find_hidden(struct hidden *hidden);

/* The function that ours hides. LIBC_AT prefers one version of it. */
#define LIBC(name) LIBC_AT(name, NULL)
#define LIBC_AT(name, version)                                                                             \
	({                                                                                                 \
		static struct hidden hidden_ __attribute__((section("verbena_hidden"), aligned(8))) = {    \
			#name, version, NULL                                                               \
		};                                                                                         \
		(__typeof__(name) *)find_hidden(&hidden_);                                                 \
	})

enum kind { FOLDER = 'd', ATTRIBUTE = 'f', LINK = 'l', REAL = 'r' };

/* What a path leads to. One that leaves the view again is REAL, and the kernel's to look up. */
struct node {
	enum kind kind;
	char path[PATH_MAX];
	char text[512]; /* an attribute's line, or a link's target */
};

/* Reports whether a path, from a folder or AT_FDCWD, starts in the view. Every open and stat pays for it. */
bool in_view(int dir, const char *path);

/* Follows such a path, and with follow a link at its end too. Returns a node to free, or NULL with errno. */
struct node *look_up(int dir, const char *path, bool follow);

static inline void free_node(struct node **node)
{
	int err = errno;

	__builtin_free(*node);
	errno = err;
}

/* Declares a node that is freed at the end of its scope. */
#define NODE __attribute__((cleanup(free_node))) struct node *

/* A number for each path, since find and du take two files with one inode for the same. */
ino_t inode_of(const char *path);

/* Returns the lines of netdev.Sysfs, or NULL. Hand them back to release_snapshot. */
struct snapshot {
	time_t second; /* when print-sysfs made it, or 0 if this process's engine did */
	char *lines;
} *take_snapshot(void);
void release_snapshot(struct snapshot *snapshot);

/* Opens an attribute or a folder. */
int open_node(const struct node *node, int flags);

/* Returns the inode of the attribute whose descriptor the kernel describes so, or 0 for any other file. */
ino_t attribute_inode(const struct stat *status);

/* Reports whether a descriptor, or AT_FDCWD, is a folder of the view, and gives its path unless that is NULL. */
bool is_view_folder(int dir, char path[PATH_MAX]);

/* Makes a folder of the view the working one. */
int enter_folder(const char *path);

#pragma GCC visibility pop

#endif
