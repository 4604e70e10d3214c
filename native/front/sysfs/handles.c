/*
 * Open files and the working folder. The kernel has no such objects for the view, so an open
 * attribute is a file in memory with its text, and an open folder one with its path.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "view.h"

/* These tell ours from the program's own files in memory. Under vm.memfd_noexec, no mode may allow execution. */
enum {
	FOLDER_MODE = S_IFREG | S_ISVTX | S_IRUSR | S_IWOTH,
	ATTRIBUTE_MODE = S_IFREG | S_ISVTX | S_IRUSR | S_IROTH,
};

/* Where the kernel takes the process to be while it is in the view. Nothing can be written there. */
static const char anchor[] = "/sys/class";

/* These spare the checks in a process that has never opened or entered a folder of the view. */
static _Atomic bool opened_a_folder, entered_a_folder;
static char working_folder[PATH_MAX];

int open_node(const struct node *node, int flags)
{
	if ((flags & O_ACCMODE) != O_RDONLY)
		return as_minus_one(node->kind == FOLDER ? EISDIR : EACCES);
	if (node->kind != FOLDER && (flags & O_DIRECTORY))
		return as_minus_one(ENOTDIR);
	if (node->kind == LINK)
		return as_minus_one(ELOOP);

	char line[sizeof(node->text) + 1];
	int fd = memfd_create("verbena-sysfs", MFD_ALLOW_SEALING | (flags & O_CLOEXEC ? MFD_CLOEXEC : 0));
	if (fd < 0)
		return -1;
	snprintf(line, sizeof(line), "%s\n", node->text);
	const char *contents = node->kind == FOLDER ? node->path : line;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = inode_of(node->path) } };
	if (pwrite(fd, contents, strlen(contents), 0) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) ||
	    fchmod(fd, (node->kind == FOLDER ? FOLDER_MODE : ATTRIBUTE_MODE) & ~S_IFMT) || futimens(fd, times)) {
		int err = errno;

		close(fd);
		return as_minus_one(err);
	}
	if (node->kind == FOLDER) {
		opened_a_folder = true;
		lseek(fd, 0, SEEK_END); /* the path is not for read(2) */
	}
	return fd;
}

/* open_node leaves it in the time of modification, which follows the descriptor through dup and exec. */
ino_t attribute_inode(const struct stat *status)
{
	return status->st_mode == ATTRIBUTE_MODE && status->st_nlink == 0 ? status->st_mtim.tv_sec : 0;
}

static bool at_anchor(void)
{
	char real[sizeof(anchor)];

	return syscall(SYS_getcwd, real, sizeof(real)) > 0 && strcmp(real, anchor) == 0;
}

bool is_view_folder(int dir, char path[PATH_MAX])
{
	if (dir == AT_FDCWD ? !entered_a_folder : !opened_a_folder)
		return false;

	struct stat status;
	int before = errno;
	bool found;

	if (dir == AT_FDCWD) {
		if ((found = at_anchor()) && path)
			strcpy(path, working_folder);
	} else {
		found = syscall(SYS_fstat, dir, &status) == 0 && status.st_mode == FOLDER_MODE && status.st_nlink == 0 &&
			status.st_size < PATH_MAX;
		if (found && path && (found = pread(dir, path, status.st_size, 0) == status.st_size))
			path[status.st_size] = '\0';
	}
	errno = before;
	return found;
}

int enter_folder(const char *path)
{
	if (syscall(SYS_chdir, anchor))
		return -1;
	snprintf(working_folder, sizeof(working_folder), "%s", path);
	entered_a_folder = true;
	return 0;
}

/* A shell's child inherits only the anchor from the kernel, and the rest in PWD. */
__attribute__((constructor)) static void inherit_working_folder(void)
{
	const char *path = getenv("PWD");

	if (in_view(AT_FDCWD, path) && at_anchor()) {
		NODE node = look_up(AT_FDCWD, path, true);

		if (node && node->kind == FOLDER)
			enter_folder(node->path);
	}
}

/* Anywhere but at the anchor the flag is harmless, and a child of vfork must not clear its parent's. */
static int left_view(int result)
{
	if (result == 0 && is_view_folder(AT_FDCWD, NULL))
		entered_a_folder = false;
	return result;
}

HIDES(int, chdir, const char *path)
{
	if (!in_view(AT_FDCWD, path))
		return left_view(syscall(SYS_chdir, path));
	NODE node = look_up(AT_FDCWD, path, true);
	if (!node)
		return -1;
	if (node->kind == REAL)
		return left_view(syscall(SYS_chdir, node->path));
	return node->kind == FOLDER ? enter_folder(node->path) : as_minus_one(ENOTDIR);
}

HIDES(int, fchdir, int dir)
{
	if (dir == AT_FDCWD || !is_view_folder(dir, NULL))
		return left_view(syscall(SYS_fchdir, dir));
	NODE node = look_up(dir, ".", true);
	return node ? enter_folder(node->path) : -1;
}

HIDES(char *, getcwd, char *path, size_t size)
{
	if (!is_view_folder(AT_FDCWD, NULL))
		return LIBC(getcwd)(path, size);
	size_t needed = strlen(working_folder) + 1;
	if ((path || size) && size < needed) {
		errno = ERANGE;
		return NULL;
	}
	if (!path)
		path = malloc(size ? size : needed);
	return path ? strcpy(path, working_folder) : NULL;
}

HIDES(char *, __getcwd_chk, char *path, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return our_getcwd(path, size);
}
