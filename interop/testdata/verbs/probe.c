/* Asks twice for each of two things that the device lacks. The argument says how it then ends. */
#include <assert.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BROKEN = 99 };

int main(int argc, char **argv)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = list && list[0] ? ibv_open_device(list[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	int status;

	if (argc != 2 || !pd)
		return BROKEN;
	for (int i = 0; i < 2; i++) {
		if (ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) || errno != EOPNOTSUPP) /* the front refuses this */
			return BROKEN;
		if (ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_RAW_PACKET }) || errno != EOPNOTSUPP) /* the engine */
			return BROKEN;
	}

	if (strcmp(argv[1], "_exit") == 0)
		_exit(3);
	if (strcmp(argv[1], "abort") == 0)
		abort();
	assert(strcmp(argv[1], "assert") != 0);
	if (strcmp(argv[1], "child_fails") == 0) {
		if (fork() == 0)
			exit(3);
		return wait(&status) > 0 && WEXITSTATUS(status) == 3 ? 0 : BROKEN;
	}
	return atoi(argv[1]);
}
