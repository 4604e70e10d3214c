/*
 * What the stand-in lacks. This file does without rdma-core's headers, because
 * some of these are newer than the oldest that it builds with, and none looks at
 * its arguments.
 */

int verbena_lacks(const char *verb);

#define LACKING(name)                 \
	int name(void)                \
	{                             \
		verbena_lacks(#name); \
		return -1;            \
	}

LACKING(rdma_join_multicast)
LACKING(rdma_join_multicast_ex)
LACKING(rdma_leave_multicast)
LACKING(rdma_set_local_ece)
LACKING(rdma_get_remote_ece)
LACKING(rdma_resolve_addrinfo)
LACKING(rdma_query_addrinfo)
LACKING(rdma_write_cm_event)
