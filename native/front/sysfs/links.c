/* The C library's functions that follow links. */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "view.h"

static ssize_t readlink_in_view(int dir, const char *path, char *target, size_t size)
{
	NODE node = look_up(dir, path, false);

	if (!node)
		return -1;
	if (node->kind == REAL)
		return syscall(SYS_readlinkat, AT_FDCWD, node->path, target, size);
	if (node->kind != LINK)
		return as_minus_one(EINVAL);
	size_t length = strnlen(node->text, size);
	memcpy(target, node->text, length);
	return length;
}

HIDES(ssize_t, readlinkat, int dir, const char *path, char *target, size_t size)
{
	return in_view(dir, path) ? readlink_in_view(dir, path, target, size) : syscall(SYS_readlinkat, dir, path, target, size);
}

HIDES(ssize_t, readlink, const char *path, char *target, size_t size)
{
	return in_view(AT_FDCWD, path) ? readlink_in_view(AT_FDCWD, path, target, size) :
					 PATH_CALL(SYS_readlink, SYS_readlinkat, path, target, size);
}

HIDES(ssize_t, __readlinkat_chk, int dir, const char *path, char *target, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return our_readlinkat(dir, path, target, size);
}

HIDES(ssize_t, __readlink_chk, const char *path, char *target, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return our_readlink(path, target, size);
}

/* What realpath is in a program built with _FORTIFY_SOURCE. Unlike realpath, it has only one version to pass a call on to. */
char *__realpath_chk(const char *path, char *resolved, size_t size);

static char *resolve(const char *path, char *resolved, size_t size)
{
	if (size < PATH_MAX || !in_view(AT_FDCWD, path))
		return LIBC(__realpath_chk)(path, resolved, size);
	NODE node = look_up(AT_FDCWD, path, true);
	if (!node)
		return NULL;
	if (node->kind == REAL)
		return LIBC(__realpath_chk)(node->path, resolved, size);
	return resolved ? strcpy(resolved, node->path) : strdup(node->path);
}

HIDES(char *, __realpath_chk, const char *path, char *resolved, size_t size)
{
	return resolve(path, resolved, size);
}

HIDES(char *, realpath, const char *path, char *resolved)
{
	return resolve(path, resolved, PATH_MAX);
}

HIDES(char *, canonicalize_file_name, const char *path)
{
	return resolve(path, NULL, PATH_MAX);
}
