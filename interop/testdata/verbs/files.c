/* Uses the C library's file functions as programs that know nothing of RDMA do. */
#include "rig.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define DEVICE "/sys/class/infiniband/verbena_eth0"

static void keep_dlerror(void)
{
	char path[PATH_MAX];
	glob_t found;
	DIR *dir;

	CHECK(!dlopen("libabsent.so", RTLD_NOW));
	CHECK(fopen("/dev/null", "w") && openat(AT_FDCWD, "/", O_RDONLY) >= 0);
	CHECK((dir = opendir("/")) && readdir(dir) && closedir(dir) == 0);
	CHECK(getcwd(path, sizeof(path)) && realpath("/", path) && glob("/d*", 0, NULL, &found) == 0);
	CHECK(dlerror());
}

/* As Python's subprocess does for cwd. */
static void move_in_vfork(void)
{
	int status;

	CHECK(chdir(DEVICE) == 0);
	if (vfork() == 0)
		_exit(chdir("/"));
	CHECK(wait(&status) > 0 && status == 0 && access("node_guid", R_OK) == 0);
	CHECK(chdir("/sys/class") == 0 && access("net", R_OK) == 0);
}

static void forbid(int call)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ sizeof(code) / sizeof(*code), code }) == 0);
}

static void in_a_sandbox(void)
{
	char target[PATH_MAX];
	struct stat status;

#ifdef SYS_access
	forbid(SYS_faccessat);
	forbid(SYS_readlinkat);
#endif
	forbid(SYS_newfstatat);
	CHECK(access("/", F_OK) == 0 && readlink("/proc/self", target, sizeof(target)) > 0 && fstat(STDERR_FILENO, &status) == 0);
}

/* _FORTIFY_SOURCE calls these when only the running program knows a size. */
ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room);
ssize_t __readlinkat_chk(int dir, const char *path, char *target, size_t size, size_t room);
char *__getcwd_chk(char *path, size_t size, size_t room);

static void fortified(void)
{
	char path[PATH_MAX];

	CHECK(__readlink_chk(DEVICE, path, sizeof(path), sizeof(path)) > 0);
	CHECK(__readlinkat_chk(AT_FDCWD, DEVICE, path, sizeof(path), sizeof(path)) > 0);
	CHECK(chdir("/dev/infiniband") == 0 && __getcwd_chk(path, sizeof(path), sizeof(path)) && strcmp(path, "/dev/infiniband") == 0);
}

int old_glob(const char *pattern, int flags, void *on_error, glob_t *found);
#ifdef __x86_64__
__asm__(".symver old_glob, glob@GLIBC_2.2.5");
#else
__asm__(".symver old_glob, glob@GLIBC_2.17");
#endif

/* A program built for glibc before 2.27 need not set gl_lstat. */
static void glob_as_old_make(void)
{
	glob_t found = { .gl_opendir = (void *)opendir, .gl_readdir = (void *)readdir, .gl_closedir = (void *)closedir, .gl_stat = stat };

	CHECK(old_glob("/dev/null", GLOB_ALTDIRFUNC, NULL, &found) == 0);
	CHECK(old_glob(DEVICE "/ports/*", 0, NULL, &found) == 0 && found.gl_pathc == 1);
}

int main(int argc, char **argv)
{
	NAMED(keep_dlerror);
	NAMED(move_in_vfork);
	NAMED(in_a_sandbox);
	NAMED(fortified);
	NAMED(glob_as_old_make);
	return 2;
}
