/* The C library's functions that open a file. Like all that we hide, they differ only in the view. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "view.h"

static int open_in_view(int dir, const char *path, int flags, mode_t mode)
{
	NODE node = look_up(dir, path, !(flags & O_NOFOLLOW));

	if (!node)
		return -1;
	return node->kind == REAL ? LIBC(openat)(AT_FDCWD, node->path, flags, mode) : open_node(node, flags);
}

/* The argument after flags, which only a call that creates a file has. */
#define MODE_AFTER(flags)                                                    \
	({                                                                   \
		mode_t mode_ = 0;                                            \
		if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) { \
			va_list rest_;                                       \
			va_start(rest_, flags);                              \
			mode_ = va_arg(rest_, mode_t);                       \
			va_end(rest_);                                       \
		}                                                            \
		mode_;                                                       \
	})

HIDES(int, openat, int dir, const char *path, int flags, ...)
{
	mode_t mode = MODE_AFTER(flags);

	return in_view(dir, path) ? open_in_view(dir, path, flags, mode) : LIBC(openat)(dir, path, flags, mode);
}
ALIAS(openat64, openat);

/* The C library's second name for open. */
int __open(const char *path, int flags, ...);

HIDES(int, open, const char *path, int flags, ...)
{
	mode_t mode = MODE_AFTER(flags);

	return in_view(AT_FDCWD, path) ? open_in_view(AT_FDCWD, path, flags, mode) : __open(path, flags, mode);
}
ALIAS(open64, open);

/* What those are in a program built with _FORTIFY_SOURCE, if it gives no mode. */
int __open_2(const char *path, int flags);
int __openat_2(int dir, const char *path, int flags);

HIDES(int, __openat_2, int dir, const char *path, int flags)
{
	return in_view(dir, path) ? open_in_view(dir, path, flags, 0) : LIBC(__openat_2)(dir, path, flags);
}
ALIAS(__openat64_2, __openat_2);

HIDES(int, __open_2, const char *path, int flags)
{
	return in_view(AT_FDCWD, path) ? open_in_view(AT_FDCWD, path, flags, 0) : LIBC(__open_2)(path, flags);
}
ALIAS(__open64_2, __open_2);

HIDES(FILE *, fopen, const char *path, const char *mode)
{
	if (!in_view(AT_FDCWD, path))
		return LIBC(fopen)(path, mode);
	NODE node = look_up(AT_FDCWD, path, true);
	if (!node)
		return NULL;
	if (node->kind == REAL)
		return LIBC(fopen)(node->path, mode);

	int fd = open_node(node, (mode[0] == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR) | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	if (fd >= 0 && !file)
		close(fd);
	return file;
}
ALIAS(fopen64, fopen);
