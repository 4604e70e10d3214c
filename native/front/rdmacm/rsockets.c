/*
 * rsockets are a protocol above rdma_cm and verbs, and the system's librdmacm has its
 * code. That library is loaded beside this one, and its calls to rdma_* and ibv_* come to
 * the stand-ins, which the loader finds first. See struct verbena_cm_id for what else it needs.
 */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/select.h>

#include "rdmacm.h"

static const char soname[] = "librdmacm.so.1";

const char verbena_rdmacm_stand_in = 1; /* tells a stand-in from the real library */

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static void *_Atomic system_library;
static const char *unusable = "rsocket without the system's librdmacm.so.1";

static __thread bool starting, called_back;

/* The library tries RDMA_PS_IB, and goes on without it. That is no reason for a later failure. */
bool refuse_rsockets_probe(enum rdma_port_space ps)
{
	called_back = true;
	return starting && ps == RDMA_PS_IB && as_errno(EOPNOTSUPP);
}

/* The name alone would give this library, so each folder of the program's search path is tried. */
static void *open_other(void)
{
	void *program = dlopen(NULL, RTLD_LAZY), *found = NULL;
	Dl_serinfo size, *search;

	if (dlinfo(program, RTLD_DI_SERINFOSIZE, &size) || !(search = malloc(size.dls_size)))
		return NULL;
	*search = size;
	unsigned int count = dlinfo(program, RTLD_DI_SERINFO, search) ? 0 : search->dls_cnt;
	const Dl_serpath *folders = search->dls_serpath;
	for (unsigned int i = 0; i < count && !found; i++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s/%s", folders[i].dls_name, soname);
		found = dlopen(path, RTLD_NOW | RTLD_LOCAL);
		if (found && dlsym(found, "verbena_rdmacm_stand_in")) /* this one, or another installation's */
			found = NULL;
	}
	free(search);
	return found;
}

/* A library that was linked with -Bsymbolic-functions calls its own rdma_*, which need the kernel. */
static bool calls_back(void *library)
{
	int (*open_socket)(int, int, int) = dlsym(library, "rsocket"), (*close_socket)(int) = dlsym(library, "rclose");

	if (!open_socket || !close_socket)
		return false;
	starting = true;
	called_back = false;
	int fd = open_socket(AF_INET, SOCK_STREAM, 0);
	starting = false;
	if (fd >= 0)
		close_socket(fd);
	return called_back;
}

static void load(void)
{
	/* A program that opened this library with RTLD_LOCAL has hidden it from the other. */
	dlopen(soname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
	void *library = open_other();

	if (library && calls_back(library))
		system_library = library;
	else if (library)
		unusable = "rsocket with a librdmacm that was linked with -Bsymbolic-functions";
}

/* Every argument of these calls is an integer or a pointer, and a long holds every result. */
typedef long call_t(long, long, long, long, long, long);

/* Returns the system's function, or NULL with errno set. */
static call_t *find(call_t *_Atomic *cache, const char *name)
{
	if (*cache)
		return *cache;
	pthread_once(&load_once, load);
	if (!system_library)
		verbena_lacks(unusable);
	else if (!(*cache = dlsym(system_library, name)))
		verbena_lacks(name);
	return *cache;
}

#define FORWARD(name)                                             \
	long name(long a, long b, long c, long d, long e, long f) \
	{                                                         \
		static call_t *_Atomic cache;                     \
		call_t *call = find(&cache, #name);               \
		return call ? call(a, b, c, d, e, f) : -1;        \
	}

FORWARD(rbind) FORWARD(rlisten) FORWARD(raccept) FORWARD(rconnect) FORWARD(rshutdown) FORWARD(rclose)
FORWARD(rrecv) FORWARD(rrecvfrom) FORWARD(rrecvmsg) FORWARD(rread) FORWARD(rreadv)
FORWARD(rsend) FORWARD(rsendto) FORWARD(rsendmsg) FORWARD(rwrite) FORWARD(rwritev)
FORWARD(rgetpeername) FORWARD(rgetsockname) FORWARD(rsetsockopt) FORWARD(rgetsockopt) FORWARD(rfcntl)
FORWARD(riomap) FORWARD(riounmap) FORWARD(riowrite)
FORWARD(repoll_create) FORWARD(repoll_ctl) FORWARD(repoll_wait)

/* A datagram rsocket binds a UDP socket and an id to one port number, and here an id's port is that UDP port. */
int rsocket(int domain, int type, int protocol)
{
	static call_t *_Atomic cache;

	if (type == SOCK_DGRAM)
		return as_minus_one(verbena_lacks("rsocket with SOCK_DGRAM"));
	call_t *call = find(&cache, "rsocket");

	return call ? call(domain, type, protocol, 0, 0, 0) : -1;
}

/* These two take ordinary descriptors as well, and before the first rsocket there are no others. */

int rpoll(struct pollfd *fds, nfds_t count, int timeout)
{
	static call_t *_Atomic cache;
	call_t *call = system_library ? find(&cache, "rpoll") : NULL;

	return call ? call((long)fds, count, timeout, 0, 0, 0) : poll(fds, count, timeout);
}

int rselect(int count, fd_set *readable, fd_set *writable, fd_set *exceptional, struct timeval *timeout)
{
	static call_t *_Atomic cache;
	call_t *call = system_library ? find(&cache, "rselect") : NULL;

	return call ? call(count, (long)readable, (long)writable, (long)exceptional, (long)timeout, 0) :
		      select(count, readable, writable, exceptional, timeout);
}
