#include "checks.h"

#include <poll.h>

enum { SIZE = 3 << 20, PAGE = 4096, UNREAD = 256 };

/* A client's region, and a server's that it can read and write. */
struct ends {
	verbena_bulk_engine client, server;
	verbena_bulk_listener listener;
	verbena_bulk_peer dialer, acceptor;
	verbena_bulk_region local, shared;
	verbena_bulk_remote remote;
	char *local_data, *shared_data;
};

static struct ends connect_ends(const verbena_bulk_options *options)
{
	struct ends e = { .local_data = calloc(1, SIZE) };
	void *data;

	OK(verbena_bulk_new(options, &e.client));
	OK(verbena_bulk_new(options, &e.server));
	OK(verbena_bulk_listen(e.server, LOOPBACK, &e.listener));
	verbena_info info = info_of(e.listener);
	OK(verbena_bulk_dial(e.client, info.local_addr, PATIENCE, 0, &e.dialer));
	OK(verbena_bulk_accept(e.listener, PATIENCE, 0, &e.acceptor));
	OK(verbena_bulk_register(e.client, e.local_data, SIZE, VERBENA_LOCAL_ONLY, &e.local));
	OK(verbena_bulk_alloc(e.server, SIZE, VERBENA_REMOTE_READ | VERBENA_REMOTE_WRITE, &e.shared, &data));
	OK(verbena_bulk_get_remote(e.shared, &e.remote));
	e.shared_data = data;
	return e;
}

static void expect_notice(verbena_bulk_peer peer, const char *text)
{
	verbena_bulk_notice notice;

	OK(verbena_bulk_next_notice(peer, PATIENCE, 0, &notice));
	WANT(notice.size == strlen(text) && !memcmp(notice.bytes, text, notice.size));
}

static int is_readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds);
}

static void use_routes(const struct ends *e)
{
	verbena_info info = info_of(e->listener);
	verbena_bulk_route routes[] = { { .address = info.local_addr }, { .address = info.local_addr, .local_addr = "127.0.0.2" } };
	verbena_bulk_link links[VERBENA_BULK_MAX_LINKS];
	verbena_bulk_peer dialer, acceptor;
	size_t count;
	int code;

	OK(verbena_bulk_dial_routes(e->client, routes, 2, PATIENCE, 0, &dialer));
	while ((code = verbena_bulk_accept(e->listener, 0, 0, &acceptor)) == VERBENA_ERR_TIMEOUT)
		usleep(1000);
	OK(code);
	FAILS(TOO_LARGE, "2 links", verbena_bulk_get_links(dialer, links, 1, &count));
	WANT(count == 2);
	OK(verbena_bulk_get_links(dialer, links, VERBENA_BULK_MAX_LINKS, &count));
	WANT(!strncmp(links[1].local_addr, "127.0.0.2:", 10) && !strcmp(links[0].remote_addr, info.local_addr));
}

void check_bulk(void)
{
	static verbena_bulk_piece pieces[SIZE / PAGE];
	const uint8_t key[VERBENA_KEY_SIZE] = "thirty-two bytes, not random....";
	verbena_options connection = VERBENA_OPTIONS_INIT;
	verbena_bulk_options options = VERBENA_BULK_OPTIONS_INIT;

	connection.key = key;
	options.connection = &connection;
	options.conns_per_link = 2;
	struct ends e = connect_ends(&options);
	for (size_t i = 0; i < SIZE / PAGE; i++) {
		memset(e.local_data + i * PAGE, i, PAGE);
		pieces[i] = (verbena_bulk_piece){ e.local, i * PAGE, &e.remote, SIZE - (i + 1) * PAGE, PAGE };
	}
	OK(verbena_bulk_write(e.dialer, pieces, SIZE / PAGE, "written", 7, PATIENCE, 0));
	expect_notice(e.acceptor, "written");
	for (size_t i = 0; i < SIZE / PAGE; i++)
		WANT(is_filled(e.shared_data + SIZE - (i + 1) * PAGE, PAGE, i));

	verbena_bulk_piece whole = { e.local, 0, &e.remote, 0, SIZE };
	OK(verbena_bulk_read(e.dialer, &whole, 1, NULL, 0, PATIENCE, 0));
	WANT(!memcmp(e.local_data, e.shared_data, SIZE));

	verbena_bulk_transfer transfer;
	verbena_bulk_queue queue;
	uint64_t id, arrived, total;
	int fd;
	memset(e.shared_data, 7, SIZE);
	OK(verbena_bulk_queue_new(&queue, &fd));
	WANT(!is_readable(fd, 0));
	OK(verbena_bulk_start_read(e.dialer, &whole, 1, "read", 4, queue, 42, &transfer));
	WANT(is_readable(fd, PATIENCE / 1000));
	OK(verbena_bulk_queue_next(queue, 0, 0, &id));
	WANT(id == 42 && !is_readable(fd, 0) && is_filled(e.local_data, SIZE, 7));
	FAILS(TIMEOUT, "", verbena_bulk_queue_next(queue, MOMENT, 0, &id));
	OK(verbena_bulk_wait(transfer, 0, 0));
	OK(verbena_bulk_get_progress(transfer, &arrived, &total));
	WANT(arrived == SIZE && total == SIZE);

	verbena_bulk_link link;
	size_t count;
	OK(verbena_bulk_get_links(e.dialer, &link, 1, &count));
	WANT(count == 1 && link.conns && link.bytes_written == SIZE && link.bytes_read == 2 * SIZE);
	WANT(link.features & VERBENA_ENCRYPTED && !strcmp(link.wire, "iwarp") && !*link.error);
	verbena_info info = info_of(e.dialer);
	WANT(!strcmp(link.remote_addr, info.remote_addr));
	use_routes(&e);

	verbena_bulk_notice notice;
	OK(verbena_bulk_notify(e.dialer, "last", 4, PATIENCE, 0));
	OK(verbena_close(e.client));
	expect_notice(e.acceptor, "read");
	expect_notice(e.acceptor, "last");
	FAILS(END, "ended", verbena_bulk_next_notice(e.acceptor, PATIENCE, 0, &notice));
	FAILS(CLOSED, "closed", verbena_bulk_notify(e.dialer, "x", 1, PATIENCE, 0));
	verbena_handle rest[] = { transfer, queue, e.local, e.dialer, e.shared, e.acceptor, e.listener, e.server };
	for (size_t i = 0; i < sizeof(rest) / sizeof(*rest); i++)
		OK(verbena_close(rest[i]));
}

static int write_piece(const struct ends *e, verbena_bulk_piece piece)
{
	return verbena_bulk_write(e->dialer, &piece, 1, NULL, 0, PATIENCE, 0);
}

void check_bulk_misuse(void)
{
	verbena_bulk_options options = VERBENA_BULK_OPTIONS_INIT;
	struct ends e = connect_ends(NULL);
	verbena_bulk_piece piece = { e.local, 0, &e.remote, 0, 1 };
	verbena_bulk_route route = { 0 };
	verbena_bulk_remote own;
	verbena_handle out = 1;

	options.conns_per_link = 9;
	FAILS(INVALID, "1 to 8", verbena_bulk_new(&options, &out));
	WANT(!out);
	options.struct_size = 0;
	FAILS(INVALID, "_INIT", verbena_bulk_new(&options, &out));
	FAILS(INVALID, "needs an address", verbena_bulk_dial_routes(e.client, &route, 1, PATIENCE, 0, &out));
	FAILS(INVALID, "1 to 32", verbena_bulk_dial_routes(e.client, &route, -1, PATIENCE, 0, &out));
	FAILS(INVALID, "1 to 32", verbena_bulk_dial_routes(e.client, NULL, 0, PATIENCE, 0, &out));
	FAILS(INVALID, "access", verbena_bulk_register(e.client, e.local_data, 1, 1 << 8, &out));
	FAILS(INVALID, "pieces is NULL", verbena_bulk_read(e.dialer, NULL, 1, NULL, 0, PATIENCE, 0));
	FAILS(INVALID, "negative", verbena_bulk_read(e.dialer, &piece, -1, NULL, 0, PATIENCE, 0));
	FAILS(INVALID, "transfer is NULL", verbena_bulk_start_write(e.dialer, &piece, 1, NULL, 0, 0, 0, NULL));
	FAILS(INVALID, "empty", verbena_bulk_notify(e.dialer, "", 0, PATIENCE, 0));
	FAILS(TOO_LARGE, "4096", verbena_bulk_notify(e.dialer, e.local_data, VERBENA_BULK_MAX_NOTICE + 1, PATIENCE, 0));
	FAILS(HANDLE, "takes a verbena_bulk_queue", verbena_bulk_start_write(e.dialer, &piece, 1, NULL, 0, e.local, 0, &out));
	FAILS(HANDLE, "takes a verbena_bulk_peer", verbena_bulk_notify(e.client, "x", 1, PATIENCE, 0));
	FAILS(INVALID, "host memory", verbena_gpu_arrived(e.local, 0, 1));

	FAILS(HANDLE, "piece 0", write_piece(&e, (verbena_bulk_piece){ 0, 0, &e.remote, 0, 1 }));
	FAILS(INVALID, "remote is NULL", write_piece(&e, (verbena_bulk_piece){ e.local, 0, NULL, 0, 1 }));
	FAILS(INVALID, "outside a region", write_piece(&e, (verbena_bulk_piece){ e.local, -1, &e.remote, 0, 2 }));
	FAILS(INVALID, "outside the peer's", write_piece(&e, (verbena_bulk_piece){ e.local, 0, &e.remote, -1, 2 }));
	FAILS(INVALID, "this engine", write_piece(&e, (verbena_bulk_piece){ e.shared, 0, &e.remote, 0, 1 }));
	OK(verbena_bulk_get_remote(e.local, &own));
	FAILS(RESTARTED, "restarted", write_piece(&e, (verbena_bulk_piece){ e.local, 0, &own, 0, 1 }));
	OK(verbena_close(e.shared));
	FAILS(ACCESS, "closed that region", write_piece(&e, piece));
	OK(verbena_close(e.local));
	FAILS(CLOSED, "piece 0", write_piece(&e, piece));
	OK(verbena_bulk_notify(e.dialer, "on", 2, PATIENCE, 0));
	expect_notice(e.acceptor, "on");
}

static void *close_soon(void *handle)
{
	usleep(MOMENT);
	OK(verbena_close(*(verbena_handle *)handle));
	return NULL;
}

static void *trigger_soon(void *cancel)
{
	usleep(MOMENT);
	OK(verbena_cancel_trigger(*(verbena_cancel *)cancel));
	return NULL;
}

#define WHILE(run, handle, check) do { pthread_t thread = start(run, &handle); check; pthread_join(thread, NULL); } while (0)

void check_bulk_waits(void)
{
	struct ends e = connect_ends(NULL);
	verbena_bulk_piece piece = { e.local, 0, &e.remote, 0, PAGE };
	verbena_bulk_transfer transfer;
	verbena_bulk_notice notice;
	verbena_bulk_queue queue;
	verbena_cancel cancel;
	uint64_t id;
	int fd;

	/* Once the peer holds all the notices that it can, a transfer with another stays unfinished. */
	for (int i = 0; i < UNREAD; i++)
		OK(verbena_bulk_notify(e.dialer, "x", 1, PATIENCE, 0));
	FAILS(ABORTED, "stopped", verbena_bulk_write(e.dialer, &piece, 1, "y", 1, MOMENT, 0));

	OK(verbena_bulk_queue_new(&queue, &fd));
	OK(verbena_cancel_new(&cancel));
	OK(verbena_bulk_start_write(e.dialer, &piece, 1, "y", 1, queue, 1, &transfer));
	FAILS(TIMEOUT, "", verbena_bulk_wait(transfer, MOMENT, 0));
	WHILE(trigger_soon, cancel, FAILS(CANCELED, "", verbena_bulk_wait(transfer, PATIENCE, cancel)));
	FAILS(BUSY, "transfer", verbena_close(e.local));
	OK(verbena_bulk_cancel(transfer));
	OK(verbena_bulk_queue_next(queue, PATIENCE, 0, &id));
	FAILS(ABORTED, "stopped", verbena_bulk_wait(transfer, 0, 0));

	OK(verbena_bulk_start_write(e.dialer, &piece, 1, "y", 1, 0, 0, &transfer));
	WHILE(close_soon, transfer, FAILS(CLOSED, "", verbena_bulk_wait(transfer, VERBENA_FOREVER, 0)));
	OK(verbena_close(e.local));
	for (int i = 0; i < UNREAD; i++)
		expect_notice(e.acceptor, "x");
	FAILS(TIMEOUT, "", verbena_bulk_next_notice(e.acceptor, MOMENT, 0, &notice));

	WHILE(close_soon, queue, FAILS(CLOSED, "", verbena_bulk_queue_next(queue, VERBENA_FOREVER, 0, &id)));
	WHILE(close_soon, e.listener, FAILS(CLOSED, "", verbena_bulk_accept(e.listener, VERBENA_FOREVER, 0, &id)));
	WHILE(close_soon, e.acceptor, FAILS(CLOSED, "", verbena_bulk_next_notice(e.acceptor, PATIENCE, 0, &notice)));
}

/* With the stand-in driver. */
void check_bulk_gpu(void)
{
	struct ends e = connect_ends(NULL);
	verbena_bulk_region whole, part;
	char bytes[PAGE];
	uint64_t pointer;
	verbena_gpu gpu;

	OK(verbena_gpu_open(0, 0, &gpu));
	OK(verbena_bulk_gpu_alloc(gpu, e.client, 2 * PAGE, VERBENA_LOCAL_ONLY, &whole, &pointer));
	memset(e.shared_data, 5, PAGE);
	OK(verbena_bulk_read(e.dialer, &(verbena_bulk_piece){ whole, PAGE, &e.remote, 0, PAGE }, 1, NULL, 0, PATIENCE, 0));
	OK(verbena_gpu_arrived(whole, PAGE, PAGE));
	OK(verbena_gpu_download(gpu, bytes, pointer + PAGE, PAGE));
	WANT(is_filled(bytes, PAGE, 5));

	OK(verbena_bulk_gpu_adopt(gpu, e.client, pointer + PAGE, PAGE, VERBENA_READ_ONLY, &part));
	OK(verbena_gpu_leaving(part, 0, PAGE));
	OK(write_piece(&e, (verbena_bulk_piece){ part, 0, &e.remote, PAGE, PAGE }));
	WANT(is_filled(e.shared_data, 2 * PAGE, 5));

	OK(verbena_close(e.client));
	FAILS(BUSY, "in use", verbena_close(gpu));
	OK(verbena_close(part));
	OK(verbena_close(whole));
	OK(verbena_close(gpu)); /* the stand-in aborts if anything is left */
}
