/* Finds and follows a device as programs do. */
#include "rig.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define DEVICE "/sys/class/infiniband/verbena_eth0"

static int holds(const char *folder, const char *file, const char *text)
{
	char path[2 * PATH_MAX], line[100];

	snprintf(path, sizeof(path), "%s/%s", folder, file);
	FILE *f = fopen(path, "r");
	return f && fgets(line, sizeof(line), f) && fclose(f) == 0 && strcmp(line, text) == 0;
}

/* NCCL's src/transport/net_ib/init.cc and gdr.cc, and src/misc/mlx5dvsymbols.cc. */
static void as_nccl(void)
{
	void *mlx5 = dlopen("libmlx5.so", RTLD_NOW);
	_Bool (*is_supported)(struct ibv_device *);

	open_device();
	CHECK(mlx5 && (is_supported = dlvsym(mlx5, "mlx5dv_is_supported", "MLX5_1.8")) && !is_supported(context->device));
	CHECK(dlvsym(mlx5, "mlx5dv_get_data_direct_sysfs_path", "MLX5_1.25") && dlvsym(mlx5, "mlx5dv_reg_dmabuf_mr", "MLX5_1.25"));
	CHECK(dlvsym(mlx5, "mlx5dv_query_device", "MLX5_1.0") && dlvsym(mlx5, "mlx5dv_create_qp", "MLX5_1.3"));

	char *parent = realpath(DEVICE "/device", NULL);
	CHECK(parent && holds(parent, "numa_node", "-1\n"));
	CHECK(holds(DEVICE, "ports/1/gid_attrs/types/1", "RoCE v2\n"));

	CHECK(access("/sys/module/nvidia_peermem/version", F_OK) == -1);
	CHECK(access("/sys/kernel/mm/memory_peers/nv_mem/version", F_OK) == -1);
	CHECK(access("/sys/kernel/mm/memory_peers/nv_mem_nc/version", F_OK) == -1);
	CHECK(!ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) && errno == EOPNOTSUPP);
	/* To the CPU, a GPU's memory is a mapping without rights. */
	CHECK(!ibv_reg_mr(pd, map(PROT_NONE), SIZE, RIGHTS) && errno == EFAULT);
}

/* Mooncake's mooncake-transfer-engine/src/topology.cpp. */
static void as_mooncake(void)
{
	char path[PATH_MAX];
	struct stat status;

	open_device();
	snprintf(path, sizeof(path), "/dev/infiniband/%s", context->device->dev_name);
	CHECK(stat(path, &status) == 0 && S_ISCHR(status.st_mode) && access(path, R_OK | W_OK) == 0);
	CHECK(realpath(DEVICE "/../..", path) && holds(path, "numa_node", "-1\n"));
	CHECK(holds(DEVICE, "ports/1/gid_attrs/ndevs/1", "eth0\n"));
}

static void check_files(void)
{
	struct dirent **names;
	struct stat status;
	char path[PATH_MAX];
	glob_t found;

	CHECK(scandir("/sys/class/infiniband", &names, NULL, alphasort) == 3 && strcmp(names[2]->d_name, "verbena_eth0") == 0);
	CHECK(glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &found) == 0 && found.gl_pathc == 1);
	CHECK(lstat(DEVICE, &status) == 0 && S_ISLNK(status.st_mode));
	CHECK(realpath("/sys/class/infiniband/../net", path) && strcmp(path, "/sys/class/net") == 0);

	DIR *dir = opendir(DEVICE "/ports");
	CHECK(dir && fstat(dirfd(dir), &status) == 0 && S_ISDIR(status.st_mode));
	int fd = openat(dirfd(dir), "1/link_layer", O_RDONLY);
	CHECK(read(fd, path, sizeof(path)) == 9 && memcmp(path, "Ethernet\n", 9) == 0 && write(fd, "x", 1) == -1);
	CHECK(close(fd) == 0 && closedir(dir) == 0);

	CHECK(open(DEVICE "/node_desc", O_WRONLY) == -1 && errno == EACCES);
	CHECK(open(DEVICE "/node_desc/", O_RDONLY) == -1 && errno == ENOTDIR);
	CHECK(!opendir(DEVICE "/node_desc") && errno == ENOTDIR);
	CHECK(stat(DEVICE "/ports/2", &status) == -1 && errno == ENOENT);
	memset(path, 'x', sizeof(path) - 1);
	path[sizeof(path) - 1] = '\0';
	CHECK(chdir(DEVICE) == 0 && stat(path, &status) == -1 && errno == ENAMETOOLONG);
	CHECK(holds(".", "parent", "eth0\n") && chdir("/") == 0 && !holds(".", "parent", "eth0\n"));
}

static void in_child(void (*check)(void))
{
	int status;

	if (fork() == 0) {
		check();
		_exit(0);
	}
	CHECK(wait(&status) > 0 && status == 0);
}

/* Looking must leave no trace in the process, and work with or without the engine. */
static void around_forks(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	check_files();
	CHECK(sigpending(&set) == 0 && !sigismember(&set, SIGCHLD));
	CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
	in_child(open_device);
	open_device();
	check_files();
	in_child(check_files);
}

static void print_port_events(void)
{
	struct ibv_async_event event;

	open_device();
	fputs("watching\n", stderr);
	do {
		CHECK(ibv_get_async_event(context, &event) == 0 && event.element.port_num == 1);
		fprintf(stderr, "%s\n", ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_PORT_ACTIVE);
	CHECK(ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
}

int main(int argc, char **argv)
{
	NAMED(as_nccl);
	NAMED(as_mooncake);
	NAMED(around_forks);
	NAMED(print_port_events);
	return 2;
}
