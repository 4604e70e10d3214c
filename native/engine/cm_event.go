//go:build native

package main

// #include <rdma/rdma_cma.h>
import "C"

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/soft/connect"
)

// An eventChannel is an rdma_event_channel.
type eventChannel = eventQueue[*cmEvent]

// openChannels has each *eventChannel by the address of its handle. Programs, rping among
// them, destroy a channel under a thread that waits on it, or is about to. A signal can
// make that thread ask again at any later time, so taking an event never follows the handle.
var openChannels sync.Map

// channelFreeDelay keeps a destroyed channel's address from being reused while a thread may still pass it.
const channelFreeDelay = 5 * time.Second

// A cmEvent is an rdma_cm_event.
type cmEvent struct {
	id      *cmID // for a request, the listener
	kind    uint32
	status  int
	peer    connect.ConnParams
	address *C.struct_ibv_ah_attr // of the peer's UD queue pair
	// A request has no id until it is taken. Until then it has a place in the listener's backlog.
	request *connect.ID
	backlog <-chan struct{}
}

func eventChannelOf(c *C.struct_rdma_event_channel) *eventChannel { return objectOf[eventChannel](c) }

func newEventChannel() (*C.struct_rdma_event_channel, error) {
	events, err := newEventQueue[*cmEvent]()
	if err != nil {
		return nil, err
	}
	c := newHandle[C.struct_rdma_event_channel](events)
	c.fd = events.fd()
	openChannels.Store(c, events)
	return c, nil
}

func closeEventChannel(c *C.struct_rdma_event_channel) {
	openChannels.Delete(c)
	eventChannelOf(c).close()
	time.AfterFunc(channelFreeDelay, func() { freeHandle(c) })
}

//export verbenaCreateEventChannel
func verbenaCreateEventChannel(out **C.struct_rdma_event_channel) C.int {
	var err error
	*out, err = newEventChannel()
	return fail("rdma_create_event_channel", err)
}

//export verbenaDestroyEventChannel
func verbenaDestroyEventChannel(c *C.struct_rdma_event_channel) C.int {
	closeEventChannel(c)
	return 0
}

// post queues an event, unless the id has been destroyed.
func (id *cmID) post(e cmEvent) {
	id.eventsMu.Lock()
	defer id.eventsMu.Unlock()
	if e.id = id; id.channel != nil {
		id.channel.push(&e)
	}
}

// moveEvents sends the id's queued and future events to another channel, or drops them if that
// is nil. It returns the queued ones.
func (id *cmID) moveEvents(to *eventChannel) (queued []*cmEvent) {
	id.eventsMu.Lock()
	defer id.eventsMu.Unlock()
	if id.channel != nil {
		id.channel.discard(func(e *cmEvent) bool {
			if e.id == id {
				queued = append(queued, e)
			}
			return e.id == id
		})
	}
	if id.channel = to; to != nil {
		for _, e := range queued {
			to.push(e)
		}
	}
	return queued
}

// Besides EAGAIN, it returns ESHUTDOWN for a channel that has been destroyed.
//
//export verbenaTakeCMEvent
func verbenaTakeCMEvent(c *C.struct_rdma_event_channel, out **C.struct_rdma_cm_event) C.int {
	for {
		channel, open := openChannels.Load(c)
		if !open {
			return C.int(syscall.ESHUTDOWN)
		}
		var e *cmEvent
		if errno := channel.(*eventChannel).take(func(next *cmEvent) { e = next; e.id.taken.add(1) }); errno != 0 {
			return errno
		}
		subject := e.id
		if e.request != nil {
			<-e.backlog
			var err error
			if subject, err = e.id.idForRequest(e.request); err != nil {
				debugf("rdma_get_cm_event: rejecting a request: %v", err)
				closeConn(e.request)
				e.id.taken.add(-1)
				continue
			}
		}
		*out = e.describe(subject)
		return 0
	}
}

// A takenEvent is an event as the program holds it.
type takenEvent struct {
	c           C.struct_rdma_cm_event
	privateData [256]byte
}

func (e *cmEvent) describe(subject *cmID) *C.struct_rdma_cm_event {
	taken := newHandle[takenEvent](e)
	c := &taken.c
	c.id, c.event, c.status = &subject.c.id, e.kind, C.int(e.status)
	if e.request != nil {
		c.listen_id = &e.id.c.id
	}
	param := (*C.struct_rdma_conn_param)(unsafe.Pointer(&c.param))
	if n := copy(taken.privateData[:], e.peer.PrivateData); n > 0 {
		param.private_data, param.private_data_len = unsafe.Pointer(&taken.privateData), C.uint8_t(n)
	}
	if c.id.ps == C.RDMA_PS_UDP { // its parameters start with the private data too
		e.describeDatagrams(c)
		return c
	}
	// An event gives the READ limits from this end's side, so the peer's two are swapped.
	param.responder_resources, param.initiator_depth = C.uint8_t(e.peer.InitiatorDepth), C.uint8_t(e.peer.ResponderResources)
	param.retry_count, param.rnr_retry_count = C.uint8_t(e.peer.Retries), C.uint8_t(e.peer.RNRRetries)
	param.flow_control, param.srq, param.qp_num = zeroOrOne(e.peer.FlowControl), zeroOrOne(e.peer.SRQ), C.uint32_t(e.peer.QP)
	return c
}

func zeroOrOne(set bool) C.uint8_t {
	if set {
		return 1
	}
	return 0
}

//export verbenaAckCMEvent
func verbenaAckCMEvent(c *C.struct_rdma_cm_event) C.int {
	taken := (*takenEvent)(unsafe.Pointer(c))
	id := objectOf[cmEvent](taken).id
	freeHandle(taken)
	id.taken.add(-1)
	return 0
}

var cmEventKinds = map[connect.EventType]uint32{
	connect.ConnectResponse: C.RDMA_CM_EVENT_CONNECT_RESPONSE,
	connect.Established:     C.RDMA_CM_EVENT_ESTABLISHED,
	connect.Rejected:        C.RDMA_CM_EVENT_REJECTED,
	connect.Unreachable:     C.RDMA_CM_EVENT_UNREACHABLE,
	connect.Disconnected:    C.RDMA_CM_EVENT_DISCONNECTED,
}

// notify passes on an event of the connection manager.
func (id *cmID) notify(e connect.Event) {
	status := int(e.Reason)
	if e.Type == connect.Unreachable || errors.Is(e.Err, connect.ErrNoDREP) {
		status = -int(syscall.ETIMEDOUT)
	}
	if e.Err != nil && !errors.Is(e.Err, io.EOF) {
		debugf("connection manager: %v", e.Err)
	}
	id.post(cmEvent{kind: cmEventKinds[e.Type], status: status, peer: e.Peer})
	if e.Type == connect.Disconnected {
		const timeWait = 512 * time.Millisecond // Linux's, at the default ACK timeout
		time.AfterFunc(timeWait, func() { id.post(cmEvent{kind: C.RDMA_CM_EVENT_TIMEWAIT_EXIT}) })
	}
}
