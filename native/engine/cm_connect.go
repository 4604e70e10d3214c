//go:build native

package main

// #include <rdma/rdma_cma.h>
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

// maxBacklog is Linux's bound on the requests that await a program. The backlog that
// a program asks for is ignored, as it would only make dialers repeat their requests.
const maxBacklog = 1024

var (
	errNoConn   = invalid("the id has neither dialed nor come with a request")
	errNoParams = invalid("without a queue pair it needs parameters")
)

//export verbenaListen
func verbenaListen(c *C.struct_rdma_cm_id) C.int {
	return onID("rdma_listen", c, func(id *cmID) error {
		if id.state == idle {
			if err := id.bind(netip.AddrPortFrom(netip.IPv4Unspecified(), 0)); err != nil {
				return err
			}
		}
		if id.state != bound {
			return invalid("the id is listening or resolved already")
		}
		if err := id.listener.Listen(); err != nil {
			return err
		}
		stop, stopped := make(chan struct{}), make(chan struct{})
		go func(listener *connect.Listener) {
			defer close(stopped)
			id.queueRequests(listener, stop)
		}(id.listener)
		id.state, id.stopListening = listening, func() { close(stop); <-stopped }
		return nil
	})
}

func (id *cmID) queueRequests(listener *connect.Listener, stop <-chan struct{}) {
	backlog := make(chan struct{}, maxBacklog)
	for {
		select {
		case backlog <- struct{}{}:
		case <-stop:
			return
		}
		conn, err := listener.Next()
		if err != nil {
			return
		}
		attr, _ := conn.QPAttr()
		id.post(cmEvent{kind: C.RDMA_CM_EVENT_CONNECT_REQUEST, peer: attr.Peer, request: conn, backlog: backlog})
	}
}

// idForRequest makes the id that comes with one of a listener's requests.
func (id *cmID) idForRequest(conn *connect.ID) (*cmID, error) {
	channel := id.c.id.channel
	if id.c.synchronous {
		channel = nil
	}
	child, err := newID(channel)
	if err != nil {
		return nil, err
	}
	attr, _ := conn.QPAttr()
	if err := child.bindDevice(attr.Path.Info.Local); err != nil {
		verbenaDestroyID(&child.c.id)
		return nil, err
	}
	child.setRemote(netip.AddrPortFrom(attr.Path.Remote.Addr(), attr.PeerPort))
	child.state, child.conn, child.passive = connecting, conn, true
	if id.c.id.ps == C.RDMA_PS_UDP { // a lookup names no path
		child.useDatagrams()
		return child, nil
	}
	child.mtu = attr.Path.Info.MTU
	child.writePath(attr.Peer)
	conn.Notify(child.notify)
	return child, nil
}

// setParams takes a program's parameters, which may be NULL if the id has a queue
// pair. The other arguments stand in for READ limits that the program leaves to the library.
func (id *cmID) setParams(param *C.struct_rdma_conn_param, responderResources, initiatorDepth uint8) error {
	const maxRetries, ourChoice = 7, C.RDMA_MAX_RESP_RES
	if id.options.Datagrams {
		return id.setDatagramParams(param)
	}
	qp, p := id.c.id.qp, id.params
	if param == nil {
		if qp == nil {
			return errNoParams
		}
		param = &C.struct_rdma_conn_param{
			responder_resources: ourChoice, initiator_depth: ourChoice, retry_count: maxRetries, rnr_retry_count: maxRetries,
		}
	}
	p.ResponderResources, p.InitiatorDepth = min(responderResources, device.MaxRdAtomic), min(initiatorDepth, device.MaxRdAtomic)
	if param.responder_resources != ourChoice {
		p.ResponderResources = uint8(param.responder_resources)
	}
	if param.initiator_depth != ourChoice {
		p.InitiatorDepth = uint8(param.initiator_depth)
	}
	if max(p.ResponderResources, p.InitiatorDepth) > device.MaxRdAtomic {
		return invalid("responder_resources and initiator_depth are at most %d", device.MaxRdAtomic)
	}
	p.Retries, p.RNRRetries = min(uint8(param.retry_count), maxRetries), uint8(param.rnr_retry_count)
	p.QP, p.SRQ, p.FlowControl = uint32(param.qp_num), param.srq != 0, param.flow_control != 0
	if qp != nil {
		p.QP, p.SRQ = uint32(qp.qp_num), qp.srq != nil
	}
	p.PrivateData = privateData(param.private_data, param.private_data_len)
	id.params = p
	return nil
}

func privateData(data unsafe.Pointer, length C.uint8_t) []byte {
	if data == nil {
		return nil
	}
	return C.GoBytes(data, C.int(length))
}

//export verbenaConnect
func verbenaConnect(c *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param) C.int {
	return onID("rdma_connect", c, func(id *cmID) (err error) {
		if id.state != routeResolved {
			return invalid("it must follow rdma_resolve_route, once")
		}
		if err := id.setParams(param, device.MaxRdAtomic, device.MaxRdAtomic); err != nil {
			return err
		}
		notify := id.notify
		if id.options.Datagrams {
			notify = id.lookupNotifier()
		}
		if id.conn, err = theManager.Dial(roceudp.Describe(id.local, id.remote, id.mtu), id.params, id.options, notify); err == nil {
			id.state = connecting
		}
		return err
	})
}

// verbenaPrepareAccept records the parameters of rdma_accept. The front then moves the id's
// RC queue pair to RTS with them, and calls verbenaAccept.
//
//export verbenaPrepareAccept
func verbenaPrepareAccept(c *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param) C.int {
	return onID("rdma_accept", c, func(id *cmID) error {
		if !id.passive || id.accepted {
			return invalid("the id has no request to accept")
		}
		attr, _ := id.conn.QPAttr()
		err := id.setParams(param, attr.Peer.InitiatorDepth, attr.Peer.ResponderResources)
		id.accepted = err == nil
		return err
	})
}

//export verbenaAccept
func verbenaAccept(c *C.struct_rdma_cm_id) C.int {
	return onID("rdma_accept", c, func(id *cmID) error {
		err := id.conn.Accept(id.params)
		if err != nil {
			_ = id.conn.Reject(wire.ReasonProgram, nil) // as Linux does; it fails if the dialer has gone
		}
		return err
	})
}

//export verbenaReject
func verbenaReject(c *C.struct_rdma_cm_id, reason C.uint16_t, data unsafe.Pointer, length C.uint8_t) C.int {
	return onConn("rdma_reject", c, func(conn *connect.ID) error {
		return conn.Reject(wire.Reason(reason), privateData(data, length))
	})
}

//export verbenaEstablish
func verbenaEstablish(c *C.struct_rdma_cm_id) C.int {
	return onConn("rdma_establish", c, (*connect.ID).Establish)
}

//export verbenaNotify
func verbenaNotify(c *C.struct_rdma_cm_id, event C.int) C.int {
	return onConn("rdma_notify", c, func(conn *connect.ID) error {
		if event != C.IBV_EVENT_COMM_EST {
			return invalid("event %d is not IBV_EVENT_COMM_EST", event)
		}
		err := conn.NotifyEstablished()
		if errors.Is(err, connect.ErrEstablished) {
			err = fmt.Errorf("%w%.0w", err, syscall.EISCONN)
		}
		return err
	})
}

//export verbenaDisconnect
func verbenaDisconnect(c *C.struct_rdma_cm_id) C.int {
	return onConn("rdma_disconnect", c, func(conn *connect.ID) error {
		_ = conn.Disconnect(false) // both ends call it, so finding the connection over is no failure
		return nil
	})
}

func onConn(verb string, c *C.struct_rdma_cm_id, step func(*connect.ID) error) C.int {
	return onID(verb, c, func(id *cmID) error {
		if id.conn == nil {
			return errNoConn
		}
		return step(id.conn)
	})
}
