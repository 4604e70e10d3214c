/* The C library's functions that ask about a file. */
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "view.h"

static struct stat attribute_status(ino_t inode)
{
	enum { SIZE = 4096 }; /* what sysfs says, whatever a file holds */

	return (struct stat){ .st_ino = inode, .st_mode = S_IFREG | 0444, .st_nlink = 1, .st_size = SIZE, .st_blksize = SIZE };
}

static struct stat status_of(const struct node *node)
{
	struct stat status = attribute_status(inode_of(node->path));

	if (node->kind != ATTRIBUTE) {
		status.st_mode = node->kind == FOLDER ? S_IFDIR | 0555 : S_IFLNK | 0777;
		status.st_size = strlen(node->text);
	}
	return status;
}

/* An open attribute must look as its path does, or cp takes it to have been replaced. */
static int with_attributes(int result, struct stat *status)
{
	ino_t inode = result == 0 ? attribute_inode(status) : 0;

	if (inode)
		*status = attribute_status(inode);
	return result;
}

/* glibc before 2.33 has no stat function to pass a call on to. On 64-bit systems its structure is the kernel's. */
static int real_stat(int dir, const char *path, struct stat *status, int flags)
{
	return with_attributes(syscall(SYS_newfstatat, dir, path, status, flags), status);
}

/* With AT_EMPTY_PATH, no path means the folder itself. */
static const char *or_itself(const char *path, int flags)
{
	return (flags & AT_EMPTY_PATH) && (!path || !*path) ? "." : path;
}

static int stat_at(int dir, const char *path, struct stat *status, int flags)
{
	if (!in_view(dir, or_itself(path, flags)))
		return real_stat(dir, path, status, flags);
	NODE node = look_up(dir, or_itself(path, flags), !(flags & AT_SYMLINK_NOFOLLOW));
	if (!node)
		return -1;
	if (node->kind == REAL)
		return real_stat(AT_FDCWD, node->path, status, flags);
	*status = status_of(node);
	return 0;
}

/* OpenSSH's sandbox allows the system call fstat, and not newfstatat. */
static int stat_open(int fd, struct stat *status)
{
	return fd >= 0 && is_view_folder(fd, NULL) ? stat_at(fd, ".", status, 0) : with_attributes(syscall(SYS_fstat, fd, status), status);
}

/* Defines a function, and the one that stands for it in programs built for glibc before 2.33. */
#define STAT_FUNCTION(name, old_name, call, ...)       \
	HIDES(int, name, __VA_ARGS__)                  \
	{                                              \
		return call;                           \
	}                                              \
	HIDES(int, old_name, int version, __VA_ARGS__) \
	{                                              \
		(void)version;                         \
		return call;                           \
	}                                              \
	ALIAS(name##64, name);                         \
	ALIAS(old_name##64, old_name)

STAT_FUNCTION(stat, __xstat, stat_at(AT_FDCWD, path, status, 0), const char *path, struct stat *status);
STAT_FUNCTION(lstat, __lxstat, stat_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW), const char *path, struct stat *status);
STAT_FUNCTION(fstatat, __fxstatat, stat_at(dir, path, status, flags), int dir, const char *path, struct stat *status, int flags);
STAT_FUNCTION(fstat, __fxstat, stat_open(fd, status), int fd, struct stat *status);

HIDES(int, statx, int dir, const char *path, int flags, unsigned int mask, struct statx *out)
{
	if (!in_view(dir, or_itself(path, flags)))
		return LIBC(statx)(dir, path, flags, mask, out);
	NODE node = look_up(dir, or_itself(path, flags), !(flags & AT_SYMLINK_NOFOLLOW));
	if (!node)
		return -1;
	if (node->kind == REAL)
		return LIBC(statx)(AT_FDCWD, node->path, flags, mask, out);

	struct stat status = status_of(node);
	*out = (struct statx){
		.stx_mask = STATX_BASIC_STATS, .stx_ino = status.st_ino, .stx_mode = status.st_mode,
		.stx_nlink = status.st_nlink, .stx_size = status.st_size, .stx_blksize = status.st_blksize,
	};
	return 0;
}

static int access_in_view(int dir, const char *path, int mode, int flags)
{
	NODE node = look_up(dir, path, !(flags & AT_SYMLINK_NOFOLLOW));

	if (!node)
		return -1;
	if (node->kind == REAL)
		return LIBC(faccessat)(AT_FDCWD, node->path, mode, flags);
	return as_minus_one(mode & ~status_of(node).st_mode & S_IRWXO ? EACCES : 0); /* R_OK is S_IROTH, and so on */
}

HIDES(int, faccessat, int dir, const char *path, int mode, int flags)
{
	return in_view(dir, path) ? access_in_view(dir, path, mode, flags) : LIBC(faccessat)(dir, path, mode, flags);
}

HIDES(int, access, const char *path, int mode)
{
	return in_view(AT_FDCWD, path) ? access_in_view(AT_FDCWD, path, mode, 0) : PATH_CALL(SYS_access, SYS_faccessat, path, mode);
}

HIDES(int, eaccess, const char *path, int mode)
{
	return in_view(AT_FDCWD, path) ? access_in_view(AT_FDCWD, path, mode, AT_EACCESS) : LIBC(eaccess)(path, mode);
}
ALIAS(euidaccess, eaccess);

/* ls -l asks every file for its extended attributes, and complains of ENOENT. */
#define XATTR_FUNCTION(name, arguments, ...)                                                    \
	HIDES(ssize_t, name, const char *path, __VA_ARGS__)                                     \
	{                                                                                       \
		return in_view(AT_FDCWD, path) ? as_minus_one(ENOTSUP) : LIBC(name) arguments; \
	}

XATTR_FUNCTION(getxattr, (path, key, value, size), const char *key, void *value, size_t size)
XATTR_FUNCTION(lgetxattr, (path, key, value, size), const char *key, void *value, size_t size)
XATTR_FUNCTION(listxattr, (path, keys, size), char *keys, size_t size)
XATTR_FUNCTION(llistxattr, (path, keys, size), char *keys, size_t size)
