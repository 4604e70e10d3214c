/* Prints the first RDMA device's name and active MTU in bytes. */
#include <infiniband/verbs.h>
#include <stdio.h>

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_port_attr port;

	if (!context || ibv_query_port(context, 1, &port)) {
		perror("open the RDMA device");
		return 1;
	}
	printf("%s %d", ibv_get_device_name(devices[0]), 128 << port.active_mtu);
	return 0;
}
