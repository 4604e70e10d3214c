//go:build native

/* The exported functions. Each checks its pointers, and leaves the rest to Go. */
#include <string.h>

#include "_cgo_export.h"
#include "process.h"

/* CALL runs its checks in order, and then Go. Each gives 0 or a code. */
#define CALL(checks, function) return capi_enter() ?: (checks) ?: function
#define NO_CHECKS 0
#define IN(pointer) (pointer ? 0 : FAIL(VERBENA_ERR_INVALID, "the argument " #pointer " is NULL"))
#define BUFFER(pointer, size) (size ? IN(pointer) : 0)
/* Before anything can fail, so that an output is never left as it was. */
#define CLEAR(pointer) (pointer ? (void)memset(pointer, 0, sizeof(*pointer)) : (void)0)

int verbena_close(verbena_handle handle)
{
	CALL(NO_CHECKS, goClose(handle));
}

int verbena_cancel_new(verbena_cancel *cancel)
{
	CLEAR(cancel);
	CALL(IN(cancel), goCancelNew(cancel));
}

int verbena_cancel_trigger(verbena_cancel cancel)
{
	CALL(NO_CHECKS, goCancelTrigger(cancel));
}

int verbena_listen(const char *address, const verbena_options *options, verbena_listener *listener)
{
	CLEAR(listener);
	CALL(IN(address) ?: IN(listener), goListen((void *)address, (void *)options, listener));
}

int verbena_accept(verbena_listener listener, int64_t timeout_us, verbena_cancel cancel, verbena_conn *conn)
{
	CLEAR(conn);
	CALL(IN(conn), goAccept(listener, timeout_us, cancel, conn));
}

int verbena_dial(const char *address, const verbena_options *options, int64_t timeout_us, verbena_cancel cancel,
		 verbena_conn *conn)
{
	CLEAR(conn);
	CALL(IN(address) ?: IN(conn), goDial((void *)address, (void *)options, timeout_us, cancel, conn));
}

int verbena_get_info(verbena_handle handle, verbena_info *info)
{
	CALL(IN(info), goGetInfo(handle, info));
}

int verbena_send(verbena_conn conn, const void *message, size_t size, int64_t timeout_us, verbena_cancel cancel)
{
	CALL(BUFFER(message, size), goSend(conn, (void *)message, size, timeout_us, cancel));
}

int verbena_recv(verbena_conn conn, void *buffer, size_t capacity, int64_t timeout_us, verbena_cancel cancel,
		 size_t *size)
{
	CLEAR(size);
	CALL(BUFFER(buffer, capacity) ?: IN(size), goRecv(conn, buffer, capacity, timeout_us, cancel, size));
}

int verbena_alloc(verbena_conn conn, size_t size, uint32_t access, verbena_region *region, void **data)
{
	CLEAR(region);
	CLEAR(data);
	CALL(IN(region) ?: IN(data), goAlloc(conn, size, access, region, data));
}

int verbena_register(verbena_conn conn, void *data, size_t size, uint32_t access, verbena_region *region)
{
	CLEAR(region);
	CALL(BUFFER(data, size) ?: IN(region), goRegister(conn, data, size, access, region));
}

int verbena_get_remote(verbena_region region, verbena_remote *remote)
{
	CLEAR(remote);
	CALL(IN(remote), goGetRemote(region, remote));
}

int verbena_write(verbena_region from, size_t offset, const verbena_remote *to, size_t remote_offset, size_t size,
		  int64_t timeout_us, verbena_cancel cancel)
{
	CALL(IN(to), goWrite(from, offset, (void *)to, remote_offset, size, timeout_us, cancel));
}

int verbena_read(verbena_region to, size_t offset, const verbena_remote *from, size_t remote_offset, size_t size,
		 int64_t timeout_us, verbena_cancel cancel)
{
	CALL(IN(from), goRead(to, offset, (void *)from, remote_offset, size, timeout_us, cancel));
}

int verbena_fetch_add(verbena_conn conn, const verbena_remote *target, size_t remote_offset, uint64_t delta,
		      int64_t timeout_us, verbena_cancel cancel, uint64_t *old)
{
	CLEAR(old);
	CALL(IN(target) ?: IN(old), goFetchAdd(conn, (void *)target, remote_offset, delta, timeout_us, cancel, old));
}

int verbena_compare_swap(verbena_conn conn, const verbena_remote *target, size_t remote_offset, uint64_t compare,
			 uint64_t value, int64_t timeout_us, verbena_cancel cancel, uint64_t *old)
{
	CLEAR(old);
	CALL(IN(target) ?: IN(old),
	     goCompareSwap(conn, (void *)target, remote_offset, compare, value, timeout_us, cancel, old));
}

int verbena_ring_listen(const char *address, const verbena_ring_options *options, verbena_ring_listener *listener)
{
	CLEAR(listener);
	CALL(IN(address) ?: IN(options) ?: IN(listener), goRingListen((void *)address, (void *)options, listener));
}

int verbena_ring_accept(verbena_ring_listener listener, int64_t timeout_us, verbena_cancel cancel, verbena_ring *ring)
{
	CLEAR(ring);
	CALL(IN(ring), goRingAccept(listener, timeout_us, cancel, ring));
}

int verbena_ring_dial(const char *address, const verbena_ring_options *options, int64_t timeout_us,
		      verbena_cancel cancel, verbena_ring *ring)
{
	CLEAR(ring);
	CALL(IN(address) ?: IN(options) ?: IN(ring),
	     goRingDial((void *)address, (void *)options, timeout_us, cancel, ring));
}

int verbena_ring_acquire(verbena_ring ring, int64_t timeout_us, verbena_cancel cancel, verbena_slot *slot)
{
	CLEAR(slot);
	CALL(IN(slot), goRingAcquire(ring, timeout_us, cancel, slot));
}

int verbena_ring_publish(verbena_ring ring, uint64_t slot_id, size_t size)
{
	CALL(NO_CHECKS, goRingPublish(ring, slot_id, size));
}

int verbena_ring_discard(verbena_ring ring, uint64_t slot_id)
{
	CALL(NO_CHECKS, goRingDiscard(ring, slot_id));
}

int verbena_ring_recv(verbena_ring ring, int64_t timeout_us, verbena_cancel cancel, verbena_frame *frame)
{
	CLEAR(frame);
	CALL(IN(frame), goRingRecv(ring, timeout_us, cancel, frame));
}

int verbena_ring_release(verbena_ring ring, uint64_t frame_id)
{
	CALL(NO_CHECKS, goRingRelease(ring, frame_id));
}

int verbena_ring_release_after(verbena_ring ring, uint64_t frame_id, void *stream)
{
	CALL(NO_CHECKS, goRingReleaseAfter(ring, frame_id, (uintptr_t)stream));
}

int verbena_gpu_open(int index, uint32_t paths, verbena_gpu *gpu)
{
	CLEAR(gpu);
	CALL(IN(gpu), goGPUOpen(index, paths, gpu));
}

int verbena_gpu_get_info(verbena_gpu gpu, verbena_gpu_info *info)
{
	CALL(IN(info), goGPUGetInfo(gpu, info));
}

int verbena_gpu_arena(verbena_gpu gpu, uint64_t device_pointer, size_t size, verbena_arena *arena)
{
	CLEAR(arena);
	CALL(IN(arena), goGPUArena(gpu, device_pointer, size, arena));
}

int verbena_gpu_alloc(verbena_gpu gpu, verbena_conn conn, size_t size, uint32_t access, verbena_region *region,
		      uint64_t *device_pointer)
{
	CLEAR(region);
	CLEAR(device_pointer);
	CALL(IN(region) ?: IN(device_pointer), goGPUAlloc(gpu, conn, size, access, region, device_pointer));
}

int verbena_gpu_adopt(verbena_gpu gpu, verbena_conn conn, uint64_t device_pointer, size_t size, uint32_t access,
		      verbena_region *region)
{
	CLEAR(region);
	CALL(IN(region), goGPUAdopt(gpu, conn, device_pointer, size, access, region));
}

int verbena_gpu_arrived(verbena_region region, size_t offset, size_t size)
{
	CALL(NO_CHECKS, goGPUArrived(region, offset, size));
}

int verbena_gpu_leaving(verbena_region region, size_t offset, size_t size)
{
	CALL(NO_CHECKS, goGPULeaving(region, offset, size));
}

int verbena_gpu_upload(verbena_gpu gpu, uint64_t to, const void *from, size_t size)
{
	CALL(BUFFER(from, size), goGPUUpload(gpu, to, (void *)from, size));
}

int verbena_gpu_download(verbena_gpu gpu, void *to, uint64_t from, size_t size)
{
	CALL(BUFFER(to, size), goGPUDownload(gpu, to, from, size));
}

int verbena_bulk_new(const verbena_bulk_options *options, verbena_bulk_engine *engine)
{
	CLEAR(engine);
	CALL(IN(engine), goBulkNew((void *)options, engine));
}

int verbena_bulk_listen(verbena_bulk_engine engine, const char *address, verbena_bulk_listener *listener)
{
	CLEAR(listener);
	CALL(IN(address) ?: IN(listener), goBulkListen(engine, (void *)address, listener));
}

int verbena_bulk_accept(verbena_bulk_listener listener, int64_t timeout_us, verbena_cancel cancel,
			verbena_bulk_peer *peer)
{
	CLEAR(peer);
	CALL(IN(peer), goBulkAccept(listener, timeout_us, cancel, peer));
}

int verbena_bulk_dial(verbena_bulk_engine engine, const char *address, int64_t timeout_us, verbena_cancel cancel,
		      verbena_bulk_peer *peer)
{
	CLEAR(peer);
	CALL(IN(address) ?: IN(peer), goBulkDial(engine, (void *)address, timeout_us, cancel, peer));
}

int verbena_bulk_dial_routes(verbena_bulk_engine engine, const verbena_bulk_route *routes, size_t count,
			     int64_t timeout_us, verbena_cancel cancel, verbena_bulk_peer *peer)
{
	CLEAR(peer);
	CALL(BUFFER(routes, count) ?: IN(peer),
	     goBulkDialRoutes(engine, (void *)routes, count, timeout_us, cancel, peer));
}

int verbena_bulk_get_links(verbena_bulk_peer peer, verbena_bulk_link *links, size_t capacity, size_t *count)
{
	CLEAR(count);
	CALL(BUFFER(links, capacity) ?: IN(count), goBulkGetLinks(peer, links, capacity, count));
}

int verbena_bulk_alloc(verbena_bulk_engine engine, size_t size, uint32_t access, verbena_bulk_region *region,
		       void **data)
{
	CLEAR(region);
	CLEAR(data);
	CALL(IN(region) ?: IN(data), goBulkAlloc(engine, size, access, region, data));
}

int verbena_bulk_register(verbena_bulk_engine engine, void *data, size_t size, uint32_t access,
			  verbena_bulk_region *region)
{
	CLEAR(region);
	CALL(BUFFER(data, size) ?: IN(region), goBulkRegister(engine, data, size, access, region));
}

int verbena_bulk_gpu_alloc(verbena_gpu gpu, verbena_bulk_engine engine, size_t size, uint32_t access,
			   verbena_bulk_region *region, uint64_t *device_pointer)
{
	CLEAR(region);
	CLEAR(device_pointer);
	CALL(IN(region) ?: IN(device_pointer), goBulkGPUAlloc(gpu, engine, size, access, region, device_pointer));
}

int verbena_bulk_gpu_adopt(verbena_gpu gpu, verbena_bulk_engine engine, uint64_t device_pointer, size_t size,
			   uint32_t access, verbena_bulk_region *region)
{
	CLEAR(region);
	CALL(IN(region), goBulkGPUAdopt(gpu, engine, device_pointer, size, access, region));
}

int verbena_bulk_get_remote(verbena_bulk_region region, verbena_bulk_remote *remote)
{
	CLEAR(remote);
	CALL(IN(remote), goBulkGetRemote(region, remote));
}

#define TRANSFER_CHECKS (BUFFER(pieces, count) ?: BUFFER(notice, notice_size))
#define TRANSFER(is_read) is_read, peer, (void *)pieces, count, (void *)notice, notice_size

int verbena_bulk_write(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count, const void *notice,
		       size_t notice_size, int64_t timeout_us, verbena_cancel cancel)
{
	CALL(TRANSFER_CHECKS, goBulkTransfer(TRANSFER(0), timeout_us, cancel));
}

int verbena_bulk_read(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count, const void *notice,
		      size_t notice_size, int64_t timeout_us, verbena_cancel cancel)
{
	CALL(TRANSFER_CHECKS, goBulkTransfer(TRANSFER(1), timeout_us, cancel));
}

int verbena_bulk_notify(verbena_bulk_peer peer, const void *notice, size_t size, int64_t timeout_us,
			verbena_cancel cancel)
{
	CALL(size ? IN(notice) : FAIL(VERBENA_ERR_INVALID, "a notice cannot be empty"),
	     goBulkTransfer(0, peer, NULL, 0, (void *)notice, size, timeout_us, cancel));
}

int verbena_bulk_next_notice(verbena_bulk_peer peer, int64_t timeout_us, verbena_cancel cancel,
			     verbena_bulk_notice *notice)
{
	CLEAR(notice);
	CALL(IN(notice), goBulkNextNotice(peer, timeout_us, cancel, notice));
}

int verbena_bulk_start_write(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count,
			     const void *notice, size_t notice_size, verbena_bulk_queue queue, uint64_t id,
			     verbena_bulk_transfer *transfer)
{
	CLEAR(transfer);
	CALL(TRANSFER_CHECKS ?: IN(transfer), goBulkStart(TRANSFER(0), queue, id, transfer));
}

int verbena_bulk_start_read(verbena_bulk_peer peer, const verbena_bulk_piece *pieces, size_t count,
			    const void *notice, size_t notice_size, verbena_bulk_queue queue, uint64_t id,
			    verbena_bulk_transfer *transfer)
{
	CLEAR(transfer);
	CALL(TRANSFER_CHECKS ?: IN(transfer), goBulkStart(TRANSFER(1), queue, id, transfer));
}

int verbena_bulk_wait(verbena_bulk_transfer transfer, int64_t timeout_us, verbena_cancel cancel)
{
	CALL(NO_CHECKS, goBulkWait(transfer, timeout_us, cancel));
}

int verbena_bulk_cancel(verbena_bulk_transfer transfer)
{
	CALL(NO_CHECKS, goBulkCancel(transfer));
}

int verbena_bulk_get_progress(verbena_bulk_transfer transfer, uint64_t *arrived, uint64_t *total)
{
	CLEAR(arrived);
	CLEAR(total);
	CALL(IN(arrived) ?: IN(total), goBulkGetProgress(transfer, arrived, total));
}

int verbena_bulk_queue_new(verbena_bulk_queue *queue, int *fd)
{
	CLEAR(queue);
	CLEAR(fd);
	CALL(IN(queue) ?: IN(fd), goBulkQueueNew(queue, fd));
}

int verbena_bulk_queue_next(verbena_bulk_queue queue, int64_t timeout_us, verbena_cancel cancel, uint64_t *id)
{
	CLEAR(id);
	CALL(IN(id), goBulkQueueNext(queue, timeout_us, cancel, id));
}
