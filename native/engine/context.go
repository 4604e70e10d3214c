//go:build native

package main

// #include <infiniband/verbs.h>
import "C"

import (
	"io"
	"sync"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/soft/device"
)

// A verbsContext is an open device.
type verbsContext struct {
	c      *C.struct_ibv_context
	device *ibvDevice
	events *eventQueue[asyncEvent]
	// exposed has the io.Closers through which peers can reach the program's
	// memory, for a program that closes the device and nothing else.
	exposed sync.Map
}

func extendedOf(c *C.struct_ibv_context) *C.struct_verbs_context {
	var extended C.struct_verbs_context
	return (*C.struct_verbs_context)(unsafe.Add(unsafe.Pointer(c), -int(unsafe.Offsetof(extended.context))))
}

func contextOf(c *C.struct_ibv_context) *verbsContext { return objectOf[verbsContext](extendedOf(c)) }

// The front completes the context, as only it has the functions for its tables.
//
//export verbenaOpenDevice
func verbenaOpenDevice(d *C.struct_ibv_device, out **C.struct_verbs_context) C.int {
	events, err := newEventQueue[asyncEvent]()
	if err != nil {
		return fail("ibv_open_device", err)
	}
	ctx := &verbsContext{device: deviceOf(d), events: events}
	*out = newHandle[C.struct_verbs_context](ctx)
	ctx.c = &(*out).context
	ctx.c.device, ctx.c.cmd_fd, ctx.c.async_fd, ctx.c.num_comp_vectors = d, -1, events.fd(), 1
	ctx.watchPort()
	return 0
}

//export verbenaCloseDevice
func verbenaCloseDevice(c *C.struct_ibv_context) C.int {
	ctx := contextOf(c)
	for object := range ctx.exposed.Range {
		ctx.withdraw(object.(io.Closer))
	}
	ctx.unwatchPort()
	ctx.events.close()
	freeHandle(extendedOf(c))
	return 0
}

func (ctx *verbsContext) expose(object io.Closer) { ctx.exposed.Store(object, nil) }

// withdraw closes an exposed object, once.
func (ctx *verbsContext) withdraw(object io.Closer) {
	if _, open := ctx.exposed.LoadAndDelete(object); open {
		_ = object.Close() // closing a queue pair or a region never fails
	}
}

// An eventSource is a queue pair or a shared receive queue, as the subject of asynchronous events.
type eventSource struct {
	context *verbsContext
	element unsafe.Pointer // its handle
	taken   unacknowledged
}

type asyncEvent struct {
	kind   device.Event
	source *eventSource // nil for the port
}

func (s *eventSource) raise(kind device.Event) { s.context.events.push(asyncEvent{kind, s}) }

// retire returns 0 once the program holds none of the source's events, and can get none.
func (s *eventSource) retire() C.int {
	s.context.events.discard(func(e asyncEvent) bool { return e.source == s })
	return s.taken.wait()
}

//export verbenaTakeAsyncEvent
func verbenaTakeAsyncEvent(c *C.struct_ibv_context, out *C.struct_ibv_async_event) C.int {
	return contextOf(c).events.take(func(e asyncEvent) {
		out.event_type = uint32(e.kind)
		if e.source == nil {
			*(*C.int)(unsafe.Pointer(&out.element)) = onlyPort
			return
		}
		e.source.taken.add(1)
		*(*unsafe.Pointer)(unsafe.Pointer(&out.element)) = e.source.element
	})
}

//export verbenaAckAsyncEvent
func verbenaAckAsyncEvent(event *C.struct_ibv_async_event) C.int {
	if isPortEvent(event.event_type) {
		return 0
	}
	element := *(*unsafe.Pointer)(unsafe.Pointer(&event.element))
	if event.event_type == C.IBV_EVENT_SRQ_LIMIT_REACHED {
		srqOf((*C.struct_ibv_srq)(element)).events.taken.add(-1)
	} else {
		qpOf((*C.struct_ibv_qp)(element)).events.taken.add(-1)
	}
	return 0
}
