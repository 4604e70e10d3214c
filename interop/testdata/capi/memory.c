#include "checks.h"

#include <sys/mman.h>
#include <sys/prctl.h>

static int is_mapped(void *data)
{
	unsigned char resident;

	return !mincore((void *)((uintptr_t)data & -sysconf(_SC_PAGESIZE)), 1, &resident);
}

void check_regions(void)
{
	struct pair p = conn_pair();
	verbena_region theirs, ours;
	char local[16] = "..hello", *far;
	verbena_remote remote;
	uint64_t old;
	size_t size;

	OK(verbena_alloc(p.acceptor, 100, VERBENA_REMOTE_READ | VERBENA_REMOTE_WRITE | VERBENA_REMOTE_ATOMIC, &theirs, (void **)&far));
	OK(verbena_get_remote(theirs, &remote));
	WANT(remote.bytes[15] == 100); /* the length, big-endian */
	OK(verbena_send(p.acceptor, &remote, sizeof(remote), PATIENCE, 0));
	memset(&remote, 0, sizeof(remote));
	FAILS(TOO_LARGE, "20 bytes", verbena_recv(p.dialer, &remote, 3, PATIENCE, 0, &size));
	OK(verbena_recv(p.dialer, &remote, size, 0, 0, &size));

	OK(verbena_register(p.dialer, local, sizeof(local), VERBENA_LOCAL_ONLY, &ours));
	OK(verbena_write(ours, 2, &remote, 95, 5, PATIENCE, 0));
	OK(verbena_read(ours, 10, &remote, 96, 4, PATIENCE, 0));
	WANT(!memcmp(far + 95, "hello", 5) && !strcmp(local + 10, "ello"));
	OK(verbena_fetch_add(p.dialer, &remote, 8, 5, PATIENCE, 0, &old));
	OK(verbena_compare_swap(p.dialer, &remote, 8, 5, 9, PATIENCE, 0, &old));
	WANT(old == 5 && ((uint64_t *)far)[1] == 9);

	FAILS(INVALID, "outside", verbena_write(ours, 0, &remote, 96, 5, PATIENCE, 0));
	FAILS(INVALID, "outside", verbena_write(ours, 12, &remote, 0, 5, PATIENCE, 0));
	FAILS(INVALID, "outside", verbena_read(ours, -1, &remote, 0, 2, PATIENCE, 0));
	FAILS(INVALID, "outside", verbena_read(ours, 0, &remote, -1, -1, PATIENCE, 0));
	FAILS(INVALID, "host memory", verbena_gpu_arrived(ours, 0, 1));
	remote.bytes[19] ^= 1;
	FAILS(ACCESS, "", verbena_write(ours, 0, &remote, 0, 1, PATIENCE, 0));

	verbena_close(p.acceptor);
	WANT(far[95] == 'h');
	OK(verbena_close(theirs));
	WANT(!is_mapped(far));
}

static int blocks;

static void *allocate(void *context, size_t size)
{
	WANT(context == (void *)1);
	return blocks == 3 ? NULL : (blocks++, memset(malloc(size), 0xee, size));
}

static void deallocate(void *context, void *memory, size_t size)
{
	WANT(context == (void *)1);
	free(memset(memory, 0xdd, size));
	blocks--;
}

void check_memory(void)
{
	struct pair p = plain_pair();
	verbena_frame frame;
	verbena_slot slot;

	send_frame(p.dialer, 7);
	OK(verbena_ring_recv(p.acceptor, PATIENCE, 0, &frame));
	OK(verbena_ring_acquire(p.acceptor, PATIENCE, 0, &slot));
	OK(verbena_close(p.acceptor));
	FAILS(CLOSED, "closed", verbena_close(p.acceptor));
	FAILS(CLOSED, "closed", verbena_ring_publish(p.acceptor, slot.id, 1));
	WANT(is_filled(frame.data, frame.size, 7));
	FAILS(CLOSED, "closed", verbena_ring_release(p.acceptor, frame.id));
	WANT(!is_mapped(frame.data) && !is_mapped(slot.data));

	verbena_ring_options own = plain_options();
	own.allocate = allocate, own.deallocate = deallocate, own.context = (void *)1;
	p = ring_pair(own, plain_options());
	OK(verbena_ring_acquire(p.dialer, PATIENCE, 0, &slot));
	WANT(blocks == 2 && (uintptr_t)slot.data % 256 == 0 && is_filled(slot.data, slot.capacity, 0));

	verbena_handle listener, out;
	verbena_ring_options plain = plain_options();
	OK(verbena_ring_listen(LOOPBACK, &plain, &listener));
	verbena_info info = info_of(listener);
	FAILS(NO_MEMORY, "allocate function", verbena_ring_dial(info.local_addr, &own, PATIENCE, 0, &out));
	OK(verbena_close(p.dialer));
	WANT(blocks == 2);
	FAILS(CLOSED, "closed", verbena_ring_discard(p.dialer, slot.id));
	WANT(blocks == 0);
}

static long anonymous_kib(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	char line[200];
	long kib = -1;

	while (fgets(line, sizeof(line), file))
		sscanf(line, "Anonymous: %ld", &kib);
	fclose(file);
	WANT(kib > 0);
	return kib;
}

static struct pair rings;
static verbena_cancel cancel;

static void send_to_self(void)
{
	FAILS(TIMEOUT, "", verbena_ring_recv(rings.acceptor, 0, cancel, &(verbena_frame){ 0 }));
	send_frame(rings.dialer, 1);
	expect_frame(rings.acceptor, 1, cancel);
}

static void *send_slowly(void *unused)
{
	for (;; usleep(300))
		send_frame(rings.dialer, 1);
	return unused;
}

static void sleep_until_frame(void)
{
	expect_frame(rings.acceptor, 1, cancel);
}

/*
 * An allocation in a step shows in every batch. Threads, stacks and queues grow too, but only until
 * each has met its worst case, which on a busy machine can take several batches.
 */
static void want_no_growth(void (*step)(void), int steps)
{
	for (int batch = 0; batch < 30; batch++) {
		long before = anonymous_kib();
		for (int i = 0; i < steps; i++)
			step();
		if (anonymous_kib() - before < 24)
			return;
	}
	WANT(!"no growth");
}

/* Under GOGC=off this sees 8 bytes for each frame, and 100 for each sleep. */
void check_allocations(void)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	rings = plain_pair();
	OK(verbena_cancel_new(&cancel));
	want_no_growth(send_to_self, 5000);
	start(send_slowly, NULL);
	want_no_growth(sleep_until_frame, 400);
}
