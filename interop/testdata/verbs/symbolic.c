/* Like a librdmacm that calls its own rdma_create_id, on a machine with no device: rsocket fails without calling a stand-in. */
#include <errno.h>

int rsocket(int domain, int type, int protocol)
{
	errno = ENODEV;
	return -1;
}

int rclose(int socket)
{
	errno = EBADF;
	return -1;
}
