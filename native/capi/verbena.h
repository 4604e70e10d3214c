/*
 * Verbena: RDMA between any two machines. This header is the reference of its C API.
 *
 *     cc program.c $(pkg-config --cflags --libs verbena)
 *
 * Results.  A function returns VERBENA_OK or a negative code, and verbena_last_error() then
 * gives the cause. Its outputs are zero after a failure, unless it says otherwise. No pointer
 * may be NULL, except options and a buffer of no bytes.
 *
 * Handles.  Objects are named by numbers, which are checked on every call and never reused.
 * verbena_close() closes any of them.
 *
 * Threads.  Any thread may make any call at any time, and closing a handle ends the calls that
 * wait on it, with VERBENA_ERR_CLOSED. That can take as long as the close; a cancel does not.
 * A signal handler must not make a call, and nothing may jump out of one, as longjmp and
 * pthread_cancel do.
 *
 * Waiting.  A function that may wait takes timeout_us, in microseconds, and cancel, which is
 * 0 or from verbena_cancel_new(). A timeout of 0 makes one attempt, and a negative one never
 * ends. A wait that sleeps can overrun by a millisecond.
 *
 * Growth.  A structure that begins with struct_size may gain fields at its end, in which zero
 * will mean the default. Start from its _INIT macro. A program then runs with every later
 * libverbena.so.1, and with earlier ones unless it sets a field that they lack. The other
 * structures keep their size, and what is reserved in them may come to be used.
 *
 * The process.  The first call starts the library's threads, and a child that is forked after
 * it gets VERBENA_ERR_FORKED. Signal handlers stay in place and need no flags, except one for
 * SIGCHLD, SIGPROF or SIGURG that is installed after that call, and one for a SIGRTMIN that is
 * sent to the whole process: those can run on the library's threads, and need SA_ONSTACK.
 *
 * The library learns from SIGSEGV and SIGBUS that registered memory has vanished. When the program
 * first gives it memory, it puts a handler in front of the program's, which still get their own
 * faults, on the alternate stack. A handler that is installed later must call the one it replaces.
 */
#ifndef VERBENA_H
#define VERBENA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions may add codes. In Go, TIMEOUT is a context's deadline, and PEER_LOST is ErrTimeout. */
enum {
	VERBENA_OK = 0,
	VERBENA_ERR_OTHER = -1,           /* only the message says what */
	VERBENA_ERR_HANDLE = -2,          /* zero, made up or of another kind; or an id that is not held */
	VERBENA_ERR_CLOSED = -3,          /* this program has closed the handle */
	VERBENA_ERR_INVALID = -4,         /* another argument is wrong */
	VERBENA_ERR_TOO_LARGE = -5,       /* a frame or message exceeds its limit or buffer */
	VERBENA_ERR_TIMEOUT = -6,         /* timeout_us has passed, and nothing is lost */
	VERBENA_ERR_CANCELED = -7,        /* cancel was triggered, and nothing is lost */
	VERBENA_ERR_END = -8,             /* the peer closed its ring; or its connection, or exited */
	VERBENA_ERR_PEER_LOST = -9,       /* it is silent or gone, or gave up on what it had sent */
	VERBENA_ERR_REFUSED = -10,        /* nothing listens at the address */
	VERBENA_ERR_REJECTED = -11,       /* the listener turned the connection down */
	VERBENA_ERR_ADDR_IN_USE = -12,    /* another program holds the port */
	VERBENA_ERR_ACCESS = -13,         /* a one-sided operation had a wrong key, range or right */
	VERBENA_ERR_PROTOCOL = -14,       /* the two ends do not understand each other */
	VERBENA_ERR_BUSY = -15,           /* it is in use, and stays open */
	VERBENA_ERR_NO_MEMORY = -16,      /* host memory could not be had, or locked */
	VERBENA_ERR_NO_GPU = -17,         /* no such GPU, or no NVIDIA driver */
	VERBENA_ERR_UNSUPPORTED = -18,    /* by the device, or by this version of the library */
	VERBENA_ERR_FORKED = -19,         /* the process was forked after its parent's first call */
	VERBENA_ERR_AUTH = -20,           /* the keys differ, or the listener has none */
	VERBENA_ERR_RESTARTED = -21,      /* a bulk peer has restarted, or a remote is from an earlier run */
	VERBENA_ERR_ABORTED = -22         /* this program stopped a bulk transfer; part may have landed */
};

/* The message of this thread's latest failure, or "". It is valid until the thread's next call. */
const char *verbena_last_error(void);

typedef uint64_t verbena_handle; /* never 0 */
typedef verbena_handle verbena_cancel, verbena_listener, verbena_conn, verbena_region;
typedef verbena_handle verbena_ring_listener, verbena_ring, verbena_gpu, verbena_arena;

/*
 * Closes a handle of any kind. It is then gone whatever the result, except VERBENA_ERR_BUSY.
 *
 * A connection or ring first delivers what was sent, for as long as the peer keeps taking it. It
 * gives up when the peer has taken nothing for the peer's timeout, and fails if something may
 * not have arrived. What a listener accepted stays open, and the waits that use a
 * verbena_cancel go on. A region is busy during an operation, and a GPU while it has regions
 * or rings.
 */
int verbena_close(verbena_handle handle);

#define VERBENA_FOREVER (-1)

/* Makes a handle with which one thread can end the waits of others. */
int verbena_cancel_new(verbena_cancel *cancel);
/* Ends every call that was given cancel, now and from now on, with VERBENA_ERR_CANCELED. */
int verbena_cancel_trigger(verbena_cancel cancel);

/* ---- Connections ---- */

/* Flags of verbena_options. They change what the wire "auto" does. */
enum {
	/* A listener takes the TCP port of its number too, where any iWARP peer can reach it. */
	VERBENA_LISTEN_TCP = 1,
	/* UDP 4791, which one process per address can hold, is left alone. */
	VERBENA_NO_ROCE = 2
};

/* Zero or NULL in a field is its default. The strings are copied. */
typedef struct verbena_options {
	size_t struct_size;
	const char *provider;    /* "auto", "soft" or "verbs" */
	const char *device;      /* as "mlx5_0" or "mlx5_0:2"; by default the address decides */
	const char *wire;        /* the soft provider's protocol: "auto", "iwarp", "roce" or "direct" */
	int64_t peer_timeout_us; /* how long the peer may be silent: 10 s, and at least 100 ms */
	size_t max_message;      /* for verbena_send, the same at both ends: 4 KiB, and at most 16 MiB */
	uint32_t mtu;            /* 256, 512, 1024, 2048 or 4096: the most that the path carries. Keeps "auto" on UDP */
	uint32_t traffic_class;  /* DSCP times four */
	uint64_t flags;
	/*
	 * Either of these encrypts, and admits only peers with the same key. The connection is then
	 * iwarp inside TLS 1.3, on the TCP port of the listener's number, and uses no RDMA device.
	 */
	const char *key_file; /* as "verbena keygen" writes */
	const uint8_t *key;   /* VERBENA_KEY_SIZE random bytes, which are copied; never a password */
	/* Either of these makes a dialer connect InfiniBand ports out of band. */
	uint32_t partition_key; /* the first that the two ports share */
	uint32_t service_level; /* 0 to 15: the other end's */
	const char *local_addr; /* the IP address that a dial leaves from, which chooses the NIC */
} verbena_options;
#define VERBENA_KEY_SIZE 32
#define VERBENA_OPTIONS_INIT { sizeof(verbena_options), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }

/* Listens at [HOST][:PORT]. The default port is 7174, and 0 picks a free one. */
int verbena_listen(const char *address, const verbena_options *options, verbena_listener *listener);
int verbena_accept(verbena_listener listener, int64_t timeout_us, verbena_cancel cancel, verbena_conn *conn);
/* Connects to HOST[:PORT]. It needs a timeout that leaves room for a round trip. */
int verbena_dial(const char *address, const verbena_options *options, int64_t timeout_us, verbena_cancel cancel,
		 verbena_conn *conn);

/* What a connection can do. An iWARP device, at either end, lacks some of these. */
enum {
	VERBENA_HAS_ATOMICS = 1,
	VERBENA_HAS_IMMEDIATES = 2,
	VERBENA_HAS_READS = 4,
	/* A send or a write completes only when it has landed. Otherwise it completes when TCP has it. */
	VERBENA_CONFIRMS_DELIVERY = 8,
	/* A message waits for the peer to post a receive. Otherwise one that finds none ends the connection. */
	VERBENA_WAITS_FOR_RECEIVER = 16,
	VERBENA_ENCRYPTED = 32
};

typedef struct verbena_info {
	size_t struct_size;
	char local_addr[80]; /* HOST:PORT; a listener has only this */
	char remote_addr[80];
	char provider[16]; /* "soft" or "verbs" */
	char device[64];
	char wire[16]; /* empty unless the provider is soft */
	size_t max_message;
	size_t mtu;
	uint64_t features;
} verbena_info;
#define VERBENA_INFO_INIT { sizeof(verbena_info), "", "", "", "", "", 0, 0, 0 }

/*
 * Describes a connection, a ring or a listener. A bulk peer has only remote_addr: see
 * verbena_bulk_get_links. A failure leaves info as it was.
 */
int verbena_get_info(verbena_handle handle, verbena_info *info);

/* Sends a copy of a message. It waits only for room to queue it. */
int verbena_send(verbena_conn conn, const void *message, size_t size, int64_t timeout_us, verbena_cancel cancel);
/* Copies the next message. If it does not fit, it stays: VERBENA_ERR_TOO_LARGE, with *size set. */
int verbena_recv(verbena_conn conn, void *buffer, size_t capacity, int64_t timeout_us, verbena_cancel cancel,
		 size_t *size);

/* ---- Regions: memory for one-sided operations. Making one is slow, so reuse it. ---- */

/* What the peer may do to a region. Combine them with |. */
enum {
	VERBENA_LOCAL_ONLY = 0,
	VERBENA_REMOTE_READ = 1,
	VERBENA_REMOTE_WRITE = 2,
	VERBENA_REMOTE_ATOMIC = 4,
	VERBENA_READ_ONLY = 8, /* neither end writes; a read-only mapping needs it */
	/* This end's reads fill it. On iWARP cards that takes VERBENA_REMOTE_WRITE, and elsewhere nothing. */
	VERBENA_READ_TARGET = 16
};

/* Makes a zeroed region. *data is valid until the region is closed, also if conn is closed first. */
int verbena_alloc(verbena_conn conn, size_t size, uint32_t access, verbena_region *region, void **data);
/* Makes a region of the program's memory, which must stay valid until the region is closed. */
int verbena_register(verbena_conn conn, void *data, size_t size, uint32_t access, verbena_region *region);

/* Names a region to the peer. Send it as it is: the bytes are those of a Remote in Go. */
typedef struct verbena_remote {
	uint8_t bytes[20];
} verbena_remote;

int verbena_get_remote(verbena_region region, verbena_remote *remote);

/*
 * These return when the operation is complete. The peer is not told, but a message that is sent
 * afterwards arrives afterwards. RDMA cannot withdraw an operation, so when the wait ends early
 * it gets one more second, and then the connection fails with VERBENA_ERR_PEER_LOST.
 */
int verbena_write(verbena_region from, size_t offset, const verbena_remote *to, size_t remote_offset, size_t size,
		  int64_t timeout_us, verbena_cancel cancel);
int verbena_read(verbena_region to, size_t offset, const verbena_remote *from, size_t remote_offset, size_t size,
		 int64_t timeout_us, verbena_cancel cancel);
/* These work on 8 aligned bytes. verbena_compare_swap stores value if they equal compare. */
int verbena_fetch_add(verbena_conn conn, const verbena_remote *target, size_t remote_offset, uint64_t delta,
		      int64_t timeout_us, verbena_cancel cancel, uint64_t *old);
int verbena_compare_swap(verbena_conn conn, const verbena_remote *target, size_t remote_offset, uint64_t compare,
			 uint64_t value, int64_t timeout_us, verbena_cancel cancel, uint64_t *old);

/* ---- Rings: frames both ways, with no allocation, registration or copy for each ---- */

enum {
	/* New frames replace those that the peer has not received, where acquiring would wait. Needs 3 slots. */
	VERBENA_DROP_OLDEST = 1,
	/* Waits poll and never sleep, which takes a core for each ring. */
	VERBENA_BUSY_POLL = 2
};

typedef struct verbena_ring_options {
	size_t struct_size;
	/*
	 * The largest frames that this end sends and takes, up to 1 GiB; one of them may be 0. A ring
	 * is rejected if either end's send_size is above the other's recv_size.
	 */
	size_t send_size, recv_size;
	uint32_t slots; /* in each direction: 8 by default, and at most 64 */
	uint32_t flags;
	const verbena_options *connection; /* or NULL */
	/* Where the slots are: a verbena_gpu, a verbena_arena, or 0 for host memory. */
	verbena_handle send_memory, recv_memory;
	/*
	 * If set, allocate gives the host memory for one direction of a ring, or NULL. It runs on the
	 * thread that is dialing or accepting. deallocate, if set, gets that memory back once it is
	 * no longer valid, as verbena_slot explains. Neither may call this library.
	 */
	void *(*allocate)(void *context, size_t size);
	void (*deallocate)(void *context, void *memory, size_t size);
	void *context;
} verbena_ring_options;
#define VERBENA_RING_OPTIONS_INIT { sizeof(verbena_ring_options), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }

/*
 * These are like verbena_listen, verbena_accept and verbena_dial, but options are required. If
 * there is no memory for a ring's slots, that accept fails and the listener goes on.
 */
int verbena_ring_listen(const char *address, const verbena_ring_options *options, verbena_ring_listener *listener);
int verbena_ring_accept(verbena_ring_listener listener, int64_t timeout_us, verbena_cancel cancel, verbena_ring *ring);
int verbena_ring_dial(const char *address, const verbena_ring_options *options, int64_t timeout_us,
		      verbena_cancel cancel, verbena_ring *ring);

/*
 * Room for a frame. Slots and frames are aligned to 256 bytes, and have either data or a
 * device_pointer. Each is the program's until it gives the id back.
 *
 * data is valid until then even if the ring is closed, so one thread may close a ring while
 * another works on a frame. Give the id back all the same: that returns VERBENA_ERR_CLOSED, and
 * the last one frees the memory. A device_pointer ends with its ring.
 */
typedef struct verbena_slot {
	uint64_t id;
	void *data;
	uint64_t device_pointer;
	size_t capacity;
	uint64_t reserved[2];
} verbena_slot;

/* Waits until the peer has room, and gives a slot, which holds an earlier frame's bytes. */
int verbena_ring_acquire(verbena_ring ring, int64_t timeout_us, verbena_cancel cancel, verbena_slot *slot);
/*
 * Sends a slot's first size bytes, without waiting. Kernels that write them must have finished.
 * After VERBENA_ERR_TOO_LARGE the slot is still the program's.
 */
int verbena_ring_publish(verbena_ring ring, uint64_t slot_id, size_t size);
/* Gives a slot back unsent. */
int verbena_ring_discard(verbena_ring ring, uint64_t slot_id);

/* What the peer published, where it landed. It is whole, and only the program changes it. */
typedef struct verbena_frame {
	uint64_t id;
	void *data;
	uint64_t device_pointer;
	size_t size;
	uint64_t seq;      /* from 0; dropped frames count */
	uint64_t dropped;  /* between the frame before and this one */
	uint64_t reserved[2];
} verbena_frame;

/* Waits for the next frame. Those that arrived before the peer ended the ring are still given. */
int verbena_ring_recv(verbena_ring ring, int64_t timeout_us, verbena_cancel cancel, verbena_frame *frame);
/* Gives a frame back. The program may hold several, and release them in any order. */
int verbena_ring_release(verbena_ring ring, uint64_t frame_id);
/*
 * Gives a GPU frame back once a cudaStream_t or CUstream has finished the work that it has so
 * far; NULL is the default stream. It does not wait. After a failure the frame is still held.
 */
int verbena_ring_release_after(verbena_ring ring, uint64_t frame_id, void *stream);

/* ---- GPU memory, in the primary context, which is the CUDA runtime's ---- */

/* Ways between the network and a GPU, in the order in which they are tried. Later versions may add some. */
enum {
	VERBENA_PATH_DMABUF = 1,
	VERBENA_PATH_PEERMEM = 2,
	VERBENA_PATH_STAGED = 4 /* through pinned host memory */
};

/* Opens the GPU with CUDA's index, and loads the driver. paths are those to try, or 0 for all. */
int verbena_gpu_open(int index, uint32_t paths, verbena_gpu *gpu);

typedef struct verbena_gpu_info {
	size_t struct_size;
	char name[256];
	char why[1024]; /* what ruled out each path before this one */
	uint32_t path;  /* that the latest region or ring took; 0 before the first */
	uint32_t flush; /* 1 if the GPU is flushed before kernels read */
} verbena_gpu_info;
#define VERBENA_GPU_INFO_INIT { sizeof(verbena_gpu_info), "", "", 0, 0 }

/* A failure leaves info as it was. */
int verbena_gpu_get_info(verbena_gpu gpu, verbena_gpu_info *info);

/*
 * Offers memory from cudaMalloc for the slots of rings. Each direction takes its slots times its
 * frame size, rounded up to 256. Free the memory once those rings are closed.
 */
int verbena_gpu_arena(verbena_gpu gpu, uint64_t device_pointer, size_t size, verbena_arena *arena);

/* Makes a zeroed region on the GPU, which is freed when the region is closed. */
int verbena_gpu_alloc(verbena_gpu gpu, verbena_conn conn, size_t size, uint32_t access, verbena_region *region,
		      uint64_t *device_pointer);
/* Makes a region of memory from cudaMalloc. Free the memory once the region is closed. */
int verbena_gpu_adopt(verbena_gpu gpu, verbena_conn conn, uint64_t device_pointer, size_t size, uint32_t access,
		      verbena_region *region);

/*
 * A GPU region needs these, which copy or flush as its path demands; a ring calls them itself.
 * arrived goes between the network's writing and a kernel's reading, and leaving between a
 * kernel's end and the network's reading.
 */
int verbena_gpu_arrived(verbena_region region, size_t offset, size_t size);
int verbena_gpu_leaving(verbena_region region, size_t offset, size_t size);

/* These copy between host and GPU. They wait for the copy, but not for kernels. */
int verbena_gpu_upload(verbena_gpu gpu, uint64_t to, const void *from, size_t size);
int verbena_gpu_download(verbena_gpu gpu, void *to, uint64_t from, size_t size);

/* ---- Bulk: large transfers over every NIC and several cores, which outlast a failed link ---- */

/*
 * An engine holds memory that is registered once for all its peers. Closing it ends its listeners
 * and peers and makes its regions unreachable; close their handles all the same. Closing a peer
 * fails its unfinished transfers. Closing a transfer cancels it, and waits until it is done.
 */
typedef verbena_handle verbena_bulk_engine, verbena_bulk_listener, verbena_bulk_peer, verbena_bulk_region;
typedef verbena_handle verbena_bulk_transfer, verbena_bulk_queue;

#define VERBENA_BULK_MAX_NOTICE 4096
#define VERBENA_BULK_MAX_LINKS 32

typedef struct verbena_bulk_options {
	size_t struct_size;
	/* Or NULL. Its peer_timeout_us is how long every link may be silent. Leave max_message 0. */
	const verbena_options *connection;
	size_t conns_per_link; /* that a dialer opens, at most 8: half the cores, and at most 4 */
} verbena_bulk_options;
#define VERBENA_BULK_OPTIONS_INIT { sizeof(verbena_bulk_options), 0, 0 }

int verbena_bulk_new(const verbena_bulk_options *options, verbena_bulk_engine *engine);

/* With no host in address, a dialer is also offered this machine's other NICs on the networks that they share. */
int verbena_bulk_listen(verbena_bulk_engine engine, const char *address, verbena_bulk_listener *listener);
int verbena_bulk_accept(verbena_bulk_listener listener, int64_t timeout_us, verbena_cancel cancel,
			verbena_bulk_peer *peer);
/* Connects to HOST[:PORT], and then finds the other links. */
int verbena_bulk_dial(verbena_bulk_engine engine, const char *address, int64_t timeout_us, verbena_cancel cancel,
		      verbena_bulk_peer *peer);

/* One way to a peer. Zero what you do not set. */
typedef struct verbena_bulk_route {
	const char *address;    /* the peer's HOST[:PORT] */
	const char *local_addr; /* either of these chooses this end's NIC; by default address does */
	const char *device;
	uint64_t reserved[2];
} verbena_bulk_route;

/* Uses these links and no others. It needs one of them to work, and keeps trying the rest. */
int verbena_bulk_dial_routes(verbena_bulk_engine engine, const verbena_bulk_route *routes, size_t count,
			     int64_t timeout_us, verbena_cancel cancel, verbena_bulk_peer *peer);

/* A pair of NICs, and what has crossed it. The first six are as in verbena_info. */
typedef struct verbena_bulk_link {
	char local_addr[80];
	char remote_addr[80];
	char provider[16];
	char device[64];
	char wire[16];
	uint64_t features;
	uint32_t conns;                     /* that work now; with none, the link is down */
	uint32_t drops;                     /* connections that have failed */
	uint64_t bytes_written, bytes_read; /* of this end's transfers, that have arrived */
	char error[512];                    /* why a connection last failed, or "" */
	uint64_t reserved[4];
} verbena_bulk_link;

/* Fills links. If they do not fit: VERBENA_ERR_TOO_LARGE, with *count set. */
int verbena_bulk_get_links(verbena_bulk_peer peer, verbena_bulk_link *links, size_t capacity, size_t *count);

/*
 * These are like verbena_alloc, verbena_register, verbena_gpu_alloc and verbena_gpu_adopt. A GPU's
 * region needs verbena_gpu_arrived and verbena_gpu_leaving. Once a region is closed, no peer can
 * touch its memory. It is busy during a transfer of this end.
 */
int verbena_bulk_alloc(verbena_bulk_engine engine, size_t size, uint32_t access, verbena_bulk_region *region,
		       void **data);
int verbena_bulk_register(verbena_bulk_engine engine, void *data, size_t size, uint32_t access,
			  verbena_bulk_region *region);
int verbena_bulk_gpu_alloc(verbena_gpu gpu, verbena_bulk_engine engine, size_t size, uint32_t access,
			   verbena_bulk_region *region, uint64_t *device_pointer);
int verbena_bulk_gpu_adopt(verbena_gpu gpu, verbena_bulk_engine engine, uint64_t device_pointer, size_t size,
			   uint32_t access, verbena_bulk_region *region);

/* Names a region to every peer of its engine. The bytes are those of a bulk.Remote in Go. */
typedef struct verbena_bulk_remote {
	uint8_t bytes[32];
} verbena_bulk_remote;

int verbena_bulk_get_remote(verbena_bulk_region region, verbena_bulk_remote *remote);

/* Local memory, and the remote memory that it is written to or read from. */
typedef struct verbena_bulk_piece {
	verbena_handle region; /* a verbena_bulk_region */
	size_t offset;
	const verbena_bulk_remote *remote;
	size_t remote_offset;
	size_t size;
} verbena_bulk_piece;

/*
 * These move all the pieces, in any order. A notice, unless it has no bytes, then goes to the peer's
 * verbena_bulk_next_notice: once, and in the order in which the transfers were started.
 *
 * On any return the local memory is the program's again. A wait that ends early takes up to 0.3 s
 * more, and gives VERBENA_ERR_ABORTED; the peer goes on. After a failed write, any part may have
 * landed, and more may land, but never after a transfer that this engine starts later.
 */
int verbena_bulk_write(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count, const void *notice,
		       size_t notice_size, int64_t timeout_us, verbena_cancel cancel);
int verbena_bulk_read(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count, const void *notice,
		      size_t notice_size, int64_t timeout_us, verbena_cancel cancel);
/* Sends a notice with no data, and returns when the peer has it. */
int verbena_bulk_notify(verbena_bulk_peer peer, const void *notice, size_t size, int64_t timeout_us,
			verbena_cancel cancel);

typedef struct verbena_bulk_notice {
	size_t size;
	uint8_t bytes[4096];
} verbena_bulk_notice;

/* Waits for the next notice. Those that arrived before the other end closed or failed are still given. */
int verbena_bulk_next_notice(verbena_bulk_peer peer, int64_t timeout_us, verbena_cancel cancel,
			     verbena_bulk_notice *notice);

/*
 * These start a transfer and do not wait. They keep no pointer to pieces or notice. Unless queue is 0,
 * it gets id when the transfer is done. After a failure nothing has started. Close each transfer.
 */
int verbena_bulk_start_write(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count,
			     const void *notice, size_t notice_size, verbena_bulk_queue queue, uint64_t id,
			     verbena_bulk_transfer *transfer);
int verbena_bulk_start_read(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count,
			    const void *notice, size_t notice_size, verbena_bulk_queue queue, uint64_t id,
			    verbena_bulk_transfer *transfer);
/* Gives a transfer's result. After VERBENA_ERR_TIMEOUT or VERBENA_ERR_CANCELED it goes on. */
int verbena_bulk_wait(verbena_bulk_transfer transfer, int64_t timeout_us, verbena_cancel cancel);
/* Makes a transfer end within 0.3 s, with VERBENA_ERR_ABORTED unless it is done first. It does not wait. */
int verbena_bulk_cancel(verbena_bulk_transfer transfer);
/* Gives the bytes that are known to have arrived, and those in all. */
int verbena_bulk_get_progress(verbena_bulk_transfer transfer, uint64_t *arrived, uint64_t *total);

/*
 * A queue collects the ids of transfers that are done, from any engines. For an event loop, *fd is
 * readable while it holds one. Only poll that descriptor: closing the queue closes it.
 */
int verbena_bulk_queue_new(verbena_bulk_queue *queue, int *fd);
int verbena_bulk_queue_next(verbena_bulk_queue queue, int64_t timeout_us, verbena_cancel cancel, uint64_t *id);

#ifdef __cplusplus
}
#endif

#endif
