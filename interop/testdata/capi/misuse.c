#include "checks.h"

/* Gives h to every function, in every place where one takes a handle. */
static void refuse_everywhere(verbena_handle h, int code)
{
	verbena_ring_options options = plain_options();
	verbena_gpu_info gpu_info = VERBENA_GPU_INFO_INIT;
	verbena_remote remote = { { 0 } };
	verbena_handle out;
	verbena_frame frame;
	verbena_slot slot;
	uint64_t number;
	char bytes[8];
	size_t size;
	void *data;

#define REFUSED(call) want_code(__FILE__, __LINE__, #call, call, code, "")
	REFUSED(verbena_accept(h, 0, 0, &out));
	REFUSED(verbena_send(h, "", 1, 0, 0));
	REFUSED(verbena_recv(h, bytes, 8, 0, 0, &size));
	REFUSED(verbena_alloc(h, 8, 0, &out, &data));
	REFUSED(verbena_register(h, bytes, 8, 0, &out));
	REFUSED(verbena_get_remote(h, &remote));
	REFUSED(verbena_write(h, 0, &remote, 0, 0, 0, 0));
	REFUSED(verbena_read(h, 0, &remote, 0, 0, 0, 0));
	REFUSED(verbena_fetch_add(h, &remote, 0, 1, 0, 0, &number));
	REFUSED(verbena_compare_swap(h, &remote, 0, 1, 2, 0, 0, &number));
	REFUSED(verbena_ring_accept(h, 0, 0, &out));
	REFUSED(verbena_ring_acquire(h, 0, 0, &slot));
	REFUSED(verbena_ring_publish(h, 1, 0));
	REFUSED(verbena_ring_discard(h, 1));
	REFUSED(verbena_ring_recv(h, 0, 0, &frame));
	REFUSED(verbena_ring_release(h, 1));
	REFUSED(verbena_ring_release_after(h, 1, NULL));
	REFUSED(verbena_gpu_get_info(h, &gpu_info));
	REFUSED(verbena_gpu_arena(h, 1, 1, &out));
	REFUSED(verbena_gpu_alloc(h, h, 1, 0, &out, &number));
	REFUSED(verbena_gpu_adopt(h, h, 1, 1, 0, &out));
	REFUSED(verbena_gpu_arrived(h, 0, 1));
	REFUSED(verbena_gpu_leaving(h, 0, 1));
	REFUSED(verbena_gpu_upload(h, 1, "", 1));
	REFUSED(verbena_gpu_download(h, bytes, 1, 1));
	verbena_info info = VERBENA_INFO_INIT;
	REFUSED(verbena_get_info(h, &info));
	if (h) {
		options.recv_memory = h;
		REFUSED(verbena_ring_listen(LOOPBACK, &options, &out));
	}
	WANT(!out && !data && !frame.data && !slot.id);
}

static void *fail_elsewhere(void *unused)
{
	WANT(!*verbena_last_error());
	FAILS(INVALID, "NULL", verbena_cancel_new(NULL));
	return unused;
}

void check_handles(void)
{
	struct pair rings = plain_pair(), conns = conn_pair();
	verbena_cancel cancel;
	verbena_frame frame;

	OK(verbena_cancel_new(&cancel));
	refuse_everywhere(cancel, VERBENA_ERR_HANDLE);
	FAILS(HANDLE, "this is a verbena_conn, and the call takes a verbena_ring", verbena_ring_release(conns.dialer, 1));
	FAILS(HANDLE, "verbena_cancel", verbena_ring_recv(rings.dialer, 0, rings.dialer, &frame));
	FAILS(HANDLE, "verbena_cancel", verbena_cancel_trigger(rings.dialer));

	verbena_handle forged[] = { 0, 1, 42, UINT64_MAX, (uintptr_t)&cancel, (uint32_t)rings.dialer };
	for (size_t i = 0; i < sizeof(forged) / sizeof(*forged); i++) {
		refuse_everywhere(forged[i], VERBENA_ERR_HANDLE);
		FAILS(HANDLE, "bad handle", verbena_close(forged[i]));
	}
	for (int bit = 0; bit < 64; bit++)
		WANT(verbena_close(rings.dialer ^ (uint64_t)1 << bit) < 0);

	verbena_handle open[] = { rings.dialer, rings.acceptor, conns.dialer, conns.acceptor, cancel };
	for (size_t i = 0; i < sizeof(open) / sizeof(*open); i++) {
		OK(verbena_close(open[i]));
		refuse_everywhere(open[i], VERBENA_ERR_CLOSED);
		FAILS(CLOSED, "is closed", verbena_close(open[i]));
	}
	pthread_join(start(fail_elsewhere, NULL), NULL);
	WANT(strstr(verbena_last_error(), "is closed"));
}

void check_pointers(void)
{
	struct pair rings = plain_pair(), conns = conn_pair();
	verbena_ring_options options = plain_options();
	verbena_handle out, region;
	verbena_remote remote;
	char bytes[8];
	size_t size;
	void *data;

	OK(verbena_alloc(conns.dialer, 8, VERBENA_REMOTE_ATOMIC, &region, &data));
	OK(verbena_get_remote(region, &remote));
	send_frame(rings.dialer, 1);
#define NULLED(call) FAILS(INVALID, "is NULL", call)
	NULLED(verbena_listen(NULL, NULL, &out));
	NULLED(verbena_listen(LOOPBACK, NULL, NULL));
	NULLED(verbena_dial(NULL, NULL, 0, 0, &out));
	NULLED(verbena_dial(LOOPBACK, NULL, 0, 0, NULL));
	NULLED(verbena_accept(0, 0, 0, NULL));
	NULLED(verbena_get_info(rings.dialer, NULL));
	NULLED(verbena_send(conns.dialer, NULL, 1, 0, 0));
	NULLED(verbena_recv(conns.dialer, NULL, 1, 0, 0, &size));
	NULLED(verbena_recv(conns.dialer, bytes, 8, 0, 0, NULL));
	NULLED(verbena_alloc(conns.dialer, 8, 0, NULL, &data));
	NULLED(verbena_alloc(conns.dialer, 8, 0, &out, NULL));
	NULLED(verbena_register(conns.dialer, NULL, 8, 0, &out));
	NULLED(verbena_register(conns.dialer, bytes, 8, 0, NULL));
	NULLED(verbena_get_remote(region, NULL));
	NULLED(verbena_write(region, 0, NULL, 0, 1, 0, 0));
	NULLED(verbena_read(region, 0, NULL, 0, 1, 0, 0));
	NULLED(verbena_fetch_add(conns.acceptor, &remote, 0, 1, 0, 0, NULL));
	NULLED(verbena_compare_swap(conns.acceptor, &remote, 0, 1, 2, 0, 0, NULL));
	NULLED(verbena_ring_listen(LOOPBACK, NULL, &out));
	NULLED(verbena_ring_listen(LOOPBACK, &options, NULL));
	NULLED(verbena_ring_dial(LOOPBACK, NULL, 0, 0, &out));
	NULLED(verbena_ring_accept(0, 0, 0, NULL));
	NULLED(verbena_ring_acquire(rings.dialer, 0, 0, NULL));
	NULLED(verbena_ring_recv(rings.acceptor, PATIENCE, 0, NULL));
	NULLED(verbena_gpu_open(0, 0, NULL));
	expect_frame(rings.acceptor, 1, 0);

	OK(verbena_send(conns.dialer, NULL, 0, PATIENCE, 0));
	OK(verbena_recv(conns.acceptor, NULL, 0, PATIENCE, 0, &size));
	FAILS(INVALID, "negative", verbena_send(conns.dialer, bytes, -1, 0, 0));
	FAILS(INVALID, "negative", verbena_register(conns.dialer, bytes, -1, 0, &out));
	FAILS(NO_MEMORY, "allocate", verbena_alloc(conns.dialer, -1, 0, &out, &data));
	FAILS(INVALID, "1 byte", verbena_alloc(conns.dialer, 0, 0, &out, &data));
	FAILS(INVALID, "access", verbena_alloc(conns.dialer, 8, 256, &out, &data));
}

void check_frames(void)
{
	verbena_ring_options options = plain_options();
	options.slots = 64;
	struct pair p = ring_pair(options, options);
	verbena_frame frames[64], frame;
	verbena_slot slot;

	OK(verbena_ring_acquire(p.dialer, PATIENCE, 0, &slot));
	WANT(slot.capacity == FRAME_SIZE && (uintptr_t)slot.data % 256 == 0 && !slot.device_pointer);
	FAILS(TOO_LARGE, "4097 bytes", verbena_ring_publish(p.dialer, slot.id, FRAME_SIZE + 1));
	FAILS(TOO_LARGE, "at most 4096", verbena_ring_publish(p.dialer, slot.id, -1));
	FAILS(HANDLE, "not held", verbena_ring_publish(p.acceptor, slot.id, 0));
	FAILS(HANDLE, "not held", verbena_ring_release(p.dialer, slot.id));
	OK(verbena_ring_publish(p.dialer, slot.id, 0));
	FAILS(HANDLE, "already", verbena_ring_publish(p.dialer, slot.id, 0));
	FAILS(HANDLE, "already", verbena_ring_discard(p.dialer, slot.id));

	OK(verbena_ring_recv(p.acceptor, PATIENCE, 0, &frame));
	WANT(frame.size == 0 && frame.seq == 0 && frame.data);
	FAILS(INVALID, "host memory", verbena_ring_release_after(p.acceptor, frame.id, NULL));
	OK(verbena_ring_release(p.acceptor, frame.id));
	FAILS(HANDLE, "released already", verbena_ring_release(p.acceptor, frame.id));
	FAILS(HANDLE, "not held", verbena_ring_release(p.acceptor, 0));

	for (int i = 0; i < 64; i++) {
		send_frame(p.dialer, i);
		OK(verbena_ring_recv(p.acceptor, PATIENCE, 0, &frames[i]));
	}
	FAILS(TIMEOUT, "timed out", verbena_ring_acquire(p.dialer, MOMENT, 0, &slot));
	FAILS(HANDLE, "released already", verbena_ring_release(p.acceptor, frame.id)); /* its place is another's now */
	for (int i = 63; i >= 0; i--) {
		WANT(frames[i].seq == (uint64_t)i + 1 && is_filled(frames[i].data, FRAME_SIZE, i));
		OK(verbena_ring_release(p.acceptor, frames[i].id));
	}

	send_frame(p.dialer, 9);
	OK(verbena_close(p.dialer));
	expect_frame(p.acceptor, 9, 0);
	FAILS(END, "ended", verbena_ring_recv(p.acceptor, PATIENCE, 0, &frame));
}

static void check_iwarp(void)
{
	verbena_options listening = VERBENA_OPTIONS_INIT, dialing = VERBENA_OPTIONS_INIT;
	verbena_handle listener, conn;

	listening.flags = 4;
	FAILS(INVALID, "flags", verbena_listen(LOOPBACK, &listening, &listener));
	listening.flags = VERBENA_LISTEN_TCP | VERBENA_NO_ROCE;
	OK(verbena_listen(LOOPBACK, &listening, &listener));
	verbena_info at = info_of(listener);
	dialing.wire = "roce";
	FAILS(REFUSED, "", verbena_dial(at.local_addr, &dialing, PATIENCE, 0, &conn));

	/* The first release's structures end before flags and features. */
	dialing.wire = "iwarp";
	dialing.struct_size = offsetof(verbena_options, flags), dialing.flags = 4;
	OK(verbena_dial(at.local_addr, &dialing, PATIENCE, 0, &conn));
	verbena_info got = VERBENA_INFO_INIT;
	got.struct_size = offsetof(verbena_info, features);
	OK(verbena_get_info(conn, &got));
	WANT(!strcmp(got.wire, "iwarp") && got.features == 0);
	WANT(info_of(conn).features == (VERBENA_HAS_ATOMICS | VERBENA_HAS_IMMEDIATES | VERBENA_HAS_READS |
					VERBENA_CONFIRMS_DELIVERY | VERBENA_WAITS_FOR_RECEIVER));
	OK(verbena_close(conn));
	OK(verbena_close(listener));
}

static void check_key(void)
{
	verbena_options listening = VERBENA_OPTIONS_INIT, dialing = VERBENA_OPTIONS_INIT;
	uint8_t key[VERBENA_KEY_SIZE] = { 1 }, other[VERBENA_KEY_SIZE] = { 2 };
	verbena_handle listener, conn;

	listening.key = key;
	OK(verbena_listen(LOOPBACK, &listening, &listener));
	verbena_info at = info_of(listener);
	FAILS(REJECTED, "has none", verbena_dial(at.local_addr, &dialing, PATIENCE, 0, &conn));
	dialing.key_file = "/dev/null";
	FAILS(INVALID, "is empty", verbena_dial(at.local_addr, &dialing, PATIENCE, 0, &conn));
	dialing.key = other;
	FAILS(INVALID, "not both", verbena_dial(at.local_addr, &dialing, PATIENCE, 0, &conn));
	dialing.key_file = NULL;
	FAILS(AUTH, "different keys", verbena_dial(at.local_addr, &dialing, PATIENCE, 0, &conn));
	dialing.key = key;
	OK(verbena_dial(at.local_addr, &dialing, PATIENCE, 0, &conn));
	WANT(info_of(conn).features & VERBENA_ENCRYPTED);
	OK(verbena_close(conn));
	OK(verbena_close(listener));
}

void check_options(void)
{
	struct { verbena_options known; uint64_t later; } grown = { VERBENA_OPTIONS_INIT, 0 };
	struct { verbena_info known; uint64_t later, beyond; } info = { VERBENA_INFO_INIT, 1, 2 };
	verbena_options options = { 0 };
	verbena_handle listener, out;

	check_iwarp();
	check_key();
	FAILS(INVALID, "_INIT", verbena_listen(LOOPBACK, &options, &out));
	grown.known.struct_size = sizeof(grown);
	grown.known.wire = "direct";
	grown.known.mtu = 1024;
	grown.known.max_message = 100;
	OK(verbena_listen(LOOPBACK, &grown.known, &listener));
	info.known.struct_size += sizeof(info.later);
	OK(verbena_get_info(listener, &info.known));
	WANT(!strncmp(info.known.local_addr, "127.0.0.1:", 10) && info.later == 0 && info.beyond == 2);

	const char *address = info.known.local_addr;
	OK(verbena_dial(address, &grown.known, PATIENCE, 0, &out));
	verbena_info got = info_of(out);
	WANT(got.mtu == 1024 && got.max_message == 100 && !strcmp(got.wire, "direct") && !strcmp(got.provider, "soft"));
	WANT(!strcmp(got.remote_addr, address));
	FAILS(TOO_LARGE, "101", verbena_send(out, &got, 101, 0, 0));
	FAILS(ADDR_IN_USE, "in use", verbena_listen(address, &grown.known, &out));

	verbena_ring_options ring = plain_options();
	FAILS(PROTOCOL, "ring", verbena_ring_dial(address, &ring, PATIENCE, 0, &out));
	OK(verbena_close(listener));
	ring.flags = 4;
	FAILS(INVALID, "flags", verbena_ring_dial(address, &ring, 0, 0, &out));
	ring.flags = 0, ring.send_size = -1;
	FAILS(INVALID, "SendSize", verbena_ring_dial(address, &ring, 0, 0, &out));
	grown.later = 1;
	FAILS(UNSUPPORTED, "later", verbena_listen(LOOPBACK, &grown.known, &out));
	grown.later = 0;
	FAILS(REFUSED, "listening", verbena_dial("127.0.0.1:9", &grown.known, PATIENCE, 0, &out));
}
