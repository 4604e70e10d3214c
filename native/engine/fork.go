//go:build native

package main

/*
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

// One bit for each of the engine's sockets, up to Linux's usual limit on descriptors (fs.nr_open).
enum { WORDS = (1 << 20) / 64 };
static uint64_t sockets[WORDS];

static void note_socket(int fd, _Bool open)
{
	uint64_t bit = (uint64_t)1 << fd % 64;

	if (fd / 64 >= WORDS)
		return;
	if (open)
		__atomic_fetch_or(&sockets[fd / 64], bit, __ATOMIC_SEQ_CST);
	else
		__atomic_fetch_and(&sockets[fd / 64], ~bit, __ATOMIC_SEQ_CST);
}

static void close_sockets(void)
{
	for (int word = 0; word < WORDS; word++)
		for (; sockets[word]; sockets[word] &= sockets[word] - 1)
			close(word * 64 + __builtin_ctzll(sockets[word]));
}

static void close_sockets_in_children(void)
{
	pthread_atfork(NULL, NULL, close_sockets);
}
*/
import "C"

import "github.com/verbena-rdma/verbena/internal/udp"

// A forked child cannot use the engine, and would keep its ports taken after the parent has let go.
func init() {
	udp.OnDescriptor = func(fd int, open bool) { C.note_socket(C.int(fd), C._Bool(open)) }
	C.close_sockets_in_children()
}
