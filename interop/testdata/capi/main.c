#include "checks.h"

void give_up(const char *file, int line, const char *what, int code)
{
	fprintf(stderr, "%s:%d: %s: got %d, and the last error is \"%s\"\n", file, line, what, code, verbena_last_error());
	exit(1);
}

void want_code(const char *file, int line, const char *call, int got, int want, const char *words)
{
	if (got != want || (want && (!*verbena_last_error() || !strstr(verbena_last_error(), words))))
		give_up(file, line, call, got);
}

verbena_ring_options plain_options(void)
{
	verbena_ring_options options = VERBENA_RING_OPTIONS_INIT;

	options.send_size = options.recv_size = FRAME_SIZE;
	return options;
}

verbena_info info_of(verbena_handle handle)
{
	verbena_info info = VERBENA_INFO_INIT;

	OK(verbena_get_info(handle, &info));
	return info;
}

struct pair ring_pair(verbena_ring_options dialing, verbena_ring_options listening)
{
	verbena_ring_listener listener;
	struct pair p;

	OK(verbena_ring_listen(LOOPBACK, &listening, &listener));
	verbena_info info = info_of(listener);
	OK(verbena_ring_dial(info.local_addr, &dialing, PATIENCE, 0, &p.dialer));
	OK(verbena_ring_accept(listener, PATIENCE, 0, &p.acceptor));
	OK(verbena_close(listener));
	return p;
}

struct pair plain_pair(void)
{
	return ring_pair(plain_options(), plain_options());
}

struct pair conn_pair(void)
{
	verbena_listener listener;
	struct pair p;

	OK(verbena_listen(LOOPBACK, NULL, &listener));
	verbena_info info = info_of(listener);
	OK(verbena_dial(info.local_addr, NULL, PATIENCE, 0, &p.dialer));
	OK(verbena_accept(listener, PATIENCE, 0, &p.acceptor));
	OK(verbena_close(listener));
	return p;
}

void send_frame(verbena_ring ring, int fill)
{
	verbena_slot slot;

	OK(verbena_ring_acquire(ring, PATIENCE, 0, &slot));
	memset(slot.data, fill, slot.capacity);
	OK(verbena_ring_publish(ring, slot.id, slot.capacity));
}

void expect_frame(verbena_ring ring, int fill, verbena_cancel cancel)
{
	verbena_frame frame;

	OK(verbena_ring_recv(ring, PATIENCE, cancel, &frame));
	WANT(frame.size == FRAME_SIZE && is_filled(frame.data, frame.size, fill));
	OK(verbena_ring_release(ring, frame.id));
}

int is_filled(const void *data, size_t size, int fill)
{
	const unsigned char *bytes = data;

	return bytes[0] == (unsigned char)fill && !memcmp(bytes, bytes + 1, size - 1);
}

pthread_t start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	WANT(!pthread_create(&thread, NULL, run, argument));
	return thread;
}

int main(int argc, char **argv)
{
#define RUN(name) if (argc == 2 && !strcmp(argv[1], #name)) return check_##name(), 0
	RUN(handles);
	RUN(pointers);
	RUN(frames);
	RUN(options);
	RUN(regions);
	RUN(waits);
	RUN(races);
	RUN(memory);
	RUN(allocations);
	RUN(signals);
	RUN(faults);
	RUN(faults_with_handlers);
	RUN(fork);
	RUN(no_gpu);
	RUN(gpu);
	RUN(bulk);
	RUN(bulk_misuse);
	RUN(bulk_waits);
	RUN(bulk_gpu);
	return 2;
}
