//go:build native

package main

/*
#include <stdbool.h>
#include <stdlib.h>
#include <rdma/rdma_cma.h>

// An rdma_cm_id, and what the front needs to know of it.
struct verbena_cm_id {
	struct rdma_cm_id id;
	// The system's rsockets read two fields behind an id, where librdmacm has its cma_id_private:
	// cma_dev, the first, which may be NULL, and the int sync. The zeros keep those places.
	struct { void *cma_dev, *connect; size_t connect_len; int events_completed, connect_error; } zeros;
	bool synchronous; // it has a channel of its own, and its calls wait for their events
	char rest_of_sync[sizeof(int) - 1];

	struct ibv_device *device; // once the id has one; the front opens it
	bool has_template;         // for the queue pairs of a listening endpoint's requests
	struct ibv_qp_init_attr qp_template;
};
*/
import "C"

import (
	"cmp"
	"fmt"
	"net/netip"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
)

// kernelOptions make the connection manager behave as programs expect of Linux's.
var kernelOptions = connect.Options{
	Options: provider.Options{
		Wire: provider.WireAuto, Warn: func(message string) { debugf("rdma_listen: %s", message) },
		PeerTimeout: 70 * time.Second, // Linux repeats a REQ or a REP 16 times, 4.6 s apart
	},
	Ping: true,
	// Linux forgets a request that it has rejected, so its program would take a repeat that
	// crossed the REJ for a new one.
	FirstRetryDelay: 4 * time.Second,
	// perftest closes its listener and opens it again while its client is already dialing,
	// and relies on a card being slower to make a queue pair than that.
	RelistenTime: 2 * time.Second,
	// rping and perftest exit when a dialer rejects their reply to ask again with a lower MTU.
	MeasureFirst: true,
}

// closeConn gives an unanswered peer the reason that Linux gives for a destroyed id.
func closeConn(conn *connect.ID) {
	_ = conn.Reject(wire.ReasonProgram, nil)
	conn.Close(false)
}

// An idState is how far an id has come. From connecting on, its connect.ID has the state.
type idState uint8

const (
	idle idState = iota
	bound
	listening
	addressResolved
	routeResolved
	connecting
)

// A cmID is an rdma_cm_id. Its locks are taken in this order: mu, the connection
// manager's and the device's, eventsMu, a channel's.
type cmID struct {
	c      *C.struct_verbena_cm_id
	taken  unacknowledged
	ending sync.Once

	mu            sync.Mutex
	state         idState
	local, remote netip.AddrPort
	mapped        bool // the program writes its IPv4 addresses as IPv6
	gidIndex, mtu int
	listener      *connect.Listener
	anyPort       bool   // the program left the listener's port to us
	stopListening func() // returns once no more requests will be queued
	conn          *connect.ID
	// params goes in this end's REQ or REP. From rdma_accept on, its READ limits are the queue pair's.
	params            connect.ConnParams
	passive, accepted bool
	options           connect.Options
	ownAckTimeout     bool
	gaveQKey          bool // to a queue pair

	eventsMu sync.Mutex
	channel  *eventChannel // nil once destroyed
}

func idOf(c *C.struct_rdma_cm_id) *cmID {
	return objectOf[cmID]((*C.struct_verbena_cm_id)(unsafe.Pointer(c)))
}

// onID runs one of librdmacm's functions with its id locked.
func onID(verb string, c *C.struct_rdma_cm_id, step func(*cmID) error) C.int {
	id := idOf(c)
	id.mu.Lock()
	defer id.mu.Unlock()
	return fail(verb, step(id))
}

// newID makes an id on channel, or if that is nil a synchronous one.
func newID(channel *C.struct_rdma_event_channel) (*cmID, error) {
	synchronous := channel == nil
	if synchronous {
		var err error
		if channel, err = newEventChannel(); err != nil {
			return nil, err
		}
	}
	id := &cmID{channel: eventChannelOf(channel), options: kernelOptions}
	id.params.AckTimeout = connect.DefaultAckTimeout
	id.c = newHandle[C.struct_verbena_cm_id](id)
	id.c.synchronous = C.bool(synchronous)
	id.c.id.channel, id.c.id.ps, id.c.id.qp_type = channel, C.RDMA_PS_TCP, C.IBV_QPT_RC
	return id, nil
}

var portSpaceNames = map[C.int]string{C.RDMA_PS_IB: "RDMA_PS_IB", C.RDMA_PS_IPOIB: "RDMA_PS_IPOIB"}

var portSpaceTypes = map[C.int]C.int{C.RDMA_PS_TCP: C.IBV_QPT_RC, C.RDMA_PS_UDP: C.IBV_QPT_UD}

// A qpType of 0 is the port space's own.
//
//export verbenaCreateID
func verbenaCreateID(channel *C.struct_rdma_event_channel, space, qpType C.int, out **C.struct_rdma_cm_id) C.int {
	if own, known := portSpaceTypes[space]; !known || cmp.Or(qpType, own) != own {
		name := cmp.Or(portSpaceNames[space], fmt.Sprintf("port space %#x", space))
		if known {
			name = fmt.Sprintf("queue pair type %d", qpType)
		}
		return fail("rdma_create_id", unsupported("%s (only RDMA_PS_TCP with RC, and RDMA_PS_UDP with UD)", name))
	}
	id, err := newID(channel)
	if err != nil {
		return fail("rdma_create_id", err)
	}
	if space == C.RDMA_PS_UDP {
		id.useDatagrams()
	}
	*out = &id.c.id
	return 0
}

// end takes the id off the network, and stops its events.
func (id *cmID) end() {
	id.mu.Lock()
	id.unbind()
	if id.conn != nil {
		closeConn(id.conn)
	}
	id.mu.Unlock()
	for _, e := range id.moveEvents(nil) {
		if e.request != nil {
			closeConn(e.request)
		}
	}
}

//export verbenaDestroyID
func verbenaDestroyID(c *C.struct_rdma_cm_id) C.int {
	id := idOf(c)
	id.ending.Do(id.end)
	if errno := id.taken.wait(); errno != 0 {
		return errno
	}
	if id.c.synchronous {
		closeEventChannel(c.channel)
	}
	C.free(unsafe.Pointer(c.route.path_rec))
	freeHandle(id.c)
	return 0
}

//export verbenaMigrateID
func verbenaMigrateID(c *C.struct_rdma_cm_id, channel *C.struct_rdma_event_channel) C.int {
	id := idOf(c)
	before, wasSynchronous, synchronous := c.channel, bool(id.c.synchronous), channel == nil
	var err error
	switch {
	case synchronous && wasSynchronous:
		err = invalid("the id is synchronous already")
	case synchronous:
		channel, err = newEventChannel()
	}
	if err != nil {
		return fail("rdma_migrate_id", err)
	}
	c.channel, id.c.synchronous = channel, C.bool(synchronous)
	id.moveEvents(eventChannelOf(channel))
	if wasSynchronous {
		closeEventChannel(before)
	}
	return 0
}

//export verbenaAwaitCMAcks
func verbenaAwaitCMAcks(c *C.struct_rdma_cm_id) C.int { return idOf(c).taken.wait() }

//export verbenaSetOption
func verbenaSetOption(c *C.struct_rdma_cm_id, level, name C.int, value unsafe.Pointer, size C.size_t) C.int {
	return onID("rdma_set_option", c, func(id *cmID) error {
		switch {
		case level == C.RDMA_OPTION_IB && name == C.RDMA_OPTION_IB_PATH:
			return unsupported("RDMA_OPTION_IB_PATH")
		case level != C.RDMA_OPTION_ID, name < 0, name > C.RDMA_OPTION_ID_ACK_TIMEOUT:
			return fmt.Errorf("there is no option %d at level %d%.0w", name, level, syscall.ENOSYS)
		case name == C.RDMA_OPTION_ID_TOS && size == 1:
			id.params.TrafficClass = *(*uint8)(value)
		case name == C.RDMA_OPTION_ID_ACK_TIMEOUT && size == 1:
			const longest = 31
			id.params.AckTimeout, id.ownAckTimeout = min(*(*uint8)(value), longest), true
		case name == C.RDMA_OPTION_ID_REUSEADDR && size == C.sizeof_int:
			shared := *(*C.int)(value) != 0
			if id.state != idle && (!shared || id.state == listening) {
				return invalid("it is too late for RDMA_OPTION_ID_REUSEADDR")
			}
			id.options.Shared = shared
			return id.rebind()
		case name == C.RDMA_OPTION_ID_AFONLY && size == C.sizeof_int:
			if id.state > bound {
				return invalid("it is too late for RDMA_OPTION_ID_AFONLY")
			}
			id.options.OnlyIPv6 = *(*C.int)(value) != 0
			return id.rebind()
		default:
			return invalid("option %d does not take %d bytes", name, size)
		}
		return nil
	})
}
