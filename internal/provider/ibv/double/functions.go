//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// verbs returns the functions of libibverbs.
func (w *World) verbs() map[string]any {
	return map[string]any{
		"ibv_get_device_list":      w.listDevices,
		"ibv_free_device_list":     func(**abi.Device) {},
		"ibv_open_device":          w.openDevice,
		"ibv_close_device":         func(*abi.Context) int32 { return 0 },
		"ibv_query_device":         w.queryDevice,
		"ibv_query_port":           w.queryPort,
		"ibv_query_pkey":           w.queryPKey,
		"_ibv_query_gid_table":     w.queryGIDTable,
		"ibv_get_async_event":      w.getAsyncEvent,
		"ibv_ack_async_event":      func(*abi.AsyncEvent) {},
		"ibv_alloc_pd":             w.allocPD,
		"ibv_dealloc_pd":           w.deallocPD,
		"ibv_reg_mr":               w.register,
		"ibv_dereg_mr":             w.deregister,
		"ibv_create_comp_channel":  w.createChannel,
		"ibv_destroy_comp_channel": w.destroyChannel,
		"ibv_create_cq":            w.createCQ,
		"ibv_resize_cq":            w.resizeCQ,
		"ibv_destroy_cq":           w.destroyCQ,
		"ibv_get_cq_event":         callbacks().getCQEvent,
		"ibv_ack_cq_events":        callbacks().ackCQEvents,
		"ibv_create_qp":            w.createQP,
		"ibv_modify_qp":            w.modifyQP,
		"ibv_query_qp":             w.queryQP,
		"ibv_destroy_qp":           w.destroyQP,
		"ibv_wc_status_str":        func(status uint32) string { return fmt.Sprint("status ", status) },
		"ibv_reg_dmabuf_mr": func(*abi.PD, uint64, uintptr, uint64, int32, uint32) *abi.MR {
			return refused[abi.MR](unix.EOPNOTSUPP)
		},
	}
}

// connectionManager returns the functions of librdmacm.
func (w *World) connectionManager() map[string]any {
	return map[string]any{
		"rdma_create_event_channel":  w.createEventChannel,
		"rdma_destroy_event_channel": w.destroyEventChannel,
		"rdma_get_cm_event":          w.getCMEvent,
		"rdma_ack_cm_event":          w.ackCMEvent,
		"rdma_create_id":             w.createID,
		"rdma_destroy_id":            w.destroyID,
		"rdma_set_option":            w.setOption,
		"rdma_bind_addr":             w.bind,
		"rdma_resolve_addr":          w.resolveAddr,
		"rdma_resolve_route":         w.resolveRoute,
		"rdma_init_qp_attr":          w.initQPAttr,
		"rdma_listen":                w.listen,
		"rdma_connect":               w.connect,
		"rdma_accept":                w.accept,
		"rdma_reject":                w.reject,
		"rdma_establish":             w.establish,
		"rdma_disconnect":            w.disconnect,
	}
}

// dataPath has the functions that the provider calls by their addresses.
type dataPath struct{ pollCQ, notifyCQ, postSend, postRecv, getCQEvent, ackCQEvents uintptr }

var callbacks = sync.OnceValue(func() dataPath {
	callback := func(f func(w *World, a, b, c uintptr) int32) uintptr {
		return purego.NewCallback(func(a, b, c uintptr) int32 {
			w := current.Load()
			w.mu.Lock()
			defer w.mu.Unlock()
			return f(w, a, b, c)
		})
	}
	return dataPath{
		callback((*World).pollCQ), callback((*World).notifyCQ), callback((*World).postSend), callback((*World).postRecv),
		callback((*World).getCQEvent), callback((*World).ackCQEvents),
	}
})

var errnoLocation = sync.OnceValue(func() (f func() *int32) {
	purego.RegisterLibFunc(&f, purego.RTLD_DEFAULT, "__errno_location")
	return f
})

// failed is the result of a function that fails with -1.
func failed(errno unix.Errno) int32 {
	*errnoLocation()() = int32(errno)
	return -1
}

// refused is the result of a function that fails with NULL.
func refused[T any](errno unix.Errno) *T { //nolint:unparam // that is its point
	failed(errno)
	return nil
}

func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// at follows an address that the provider gave, which is of C's memory or of pinned memory.
func at[T any](addr uintptr) *T { return *(**T)(unsafe.Pointer(&addr)) }

// find panics, as C would crash, for an object that was destroyed.
func find[T any](w *World, addr uintptr) *T { return w.objects[addr].(*T) }

// A queue holds events, behind a descriptor that is readable while there are any.
type queue[T any] struct {
	fd     int32
	events []T
}

func newQueue[T any](w *World) *queue[T] {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		w.t.Errorf("make an event descriptor: %v", err)
	}
	return &queue[T]{fd: int32(fd)}
}

func (q *queue[T]) push(event T) {
	q.events = append(q.events, event)
	q.notify()
}

func (q *queue[T]) notify() { _, _ = unix.Write(int(q.fd), []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

func (q *queue[T]) pop() (event T, ok bool) {
	if len(q.events) == 0 {
		_, _ = unix.Read(int(q.fd), make([]byte, 8))
		return event, false
	}
	event, q.events = q.events[0], q.events[1:]
	return event, true
}

func (q *queue[T]) close() { _ = unix.Close(int(q.fd)) }
