/* Uses the C library's file functions as programs that know nothing of RDMA do. */
#include "rig.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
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

int main(int argc, char **argv)
{
	NAMED(keep_dlerror);
	NAMED(move_in_vfork);
	return 2;
}
