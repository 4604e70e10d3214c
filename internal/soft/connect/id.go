package connect

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

const (
	// DefaultAckTimeout is Linux's, 0.5 s: seven retries outlast a pause of this process.
	DefaultAckTimeout = 17
	// MaxRetries is the most that a message's three bits hold.
	MaxRetries = 7
)

// The errors of an ID, besides those of package provider.
var (
	ErrState       = errors.New("the connection is not at that step")
	ErrEstablished = errors.New("the connection is established already")
	ErrNoDREP      = fmt.Errorf("%w: it did not confirm the disconnection", provider.ErrTimeout)
)

// Options apply to a dial, or to a listener and all that it accepts.
type Options struct {
	provider.Options
	// Ping checks every half second that a Verbena peer's process still exists. Programs
	// without keepalives count on its kernel to disconnect when it dies.
	Ping bool
	// FirstRetryDelay is how long a REQ on standard RoCE waits before it is first repeated.
	FirstRetryDelay time.Duration
	// RelistenTime is how long a dial tries again at a port that refuses it, if that port
	// has accepted a connection from us which still lasts.
	RelistenTime time.Duration
	// MeasureFirst measures the path's MTU before the first REQ on the direct form too, for
	// a peer whose program may not survive a second request.
	MeasureFirst bool
	// Redirectable lets the listener answer with [wire.ReasonRedirect], and an offer of iWARP.
	Redirectable bool
	// Unanswered, if set, is told when a dial seems to lead nowhere, although it goes on. It
	// runs like a notify function, perhaps twice.
	Unanswered func()

	// Datagrams chooses the UDP port space, where nothing is connected. A dial only looks up the
	// listener's UD queue pair, and ends with Established or Unreachable. The listener's ID has no events.
	Datagrams bool
	// Shared lets other listeners that set it bind the address too, until one listens.
	Shared bool
	// OnlyIPv6 keeps the IPv6 wildcard from covering IPv4.
	OnlyIPv6 bool
}

// ConnParams is what one end says of its queue pair in a REQ or a REP, as in rdma_conn_param.
type ConnParams struct {
	QP          uint32
	QKey        uint32 // in the answer to a lookup
	PrivateData []byte // padded with zeros on receipt
	// The READs and atomics that this end can serve at once, and may have outstanding.
	ResponderResources, InitiatorDepth uint8
	RNRRetries                         uint8 // for the other end's queue pair
	FlowControl, SRQ                   bool
	// The dialer chooses these for both ends. AckTimeout is an exponent: 4.096 µs × 2^n.
	Retries, AckTimeout, TrafficClass uint8
}

func (p ConnParams) message(guid uint64, recvPSN wire.PSN) wire.Message {
	return wire.Message{
		GUID: guid, StartPSN: recvPSN, QP: p.QP, PrivateData: p.PrivateData,
		ResponderResources: p.ResponderResources, InitiatorDepth: p.InitiatorDepth, FlowControl: p.FlowControl, SRQ: p.SRQ,
		Retries: min(p.Retries, MaxRetries), RNRRetries: min(p.RNRRetries, MaxRetries),
		AckTimeout: p.AckTimeout, TrafficClass: p.TrafficClass,
	}
}

func paramsIn(m *wire.Message) ConnParams {
	return ConnParams{
		QP: m.QP, QKey: m.QKey, PrivateData: m.PrivateData, ResponderResources: m.ResponderResources, InitiatorDepth: m.InitiatorDepth,
		RNRRetries: m.RNRRetries, FlowControl: m.FlowControl, SRQ: m.SRQ,
		Retries: m.Retries, AckTimeout: m.AckTimeout, TrafficClass: m.TrafficClass,
	}
}

// QPAttr is what an ID's queue pair is to be connected with, as from rdma_init_qp_attr(3).
// A queue pair that is moved to RTR with the path's remote address, Peer.QP and RecvPSN
// gets that path.
type QPAttr struct {
	Path             *roceudp.Path
	RecvPSN, SendPSN uint32
	Peer             ConnParams
	// PeerPort is the port that a dialer's REQ names as its own.
	PeerPort uint16
}

// An EventType is a kind of event, named as in librdmacm.
type EventType uint8

// The last three each end the ID.
const (
	ConnectResponse EventType = iota // the listener has accepted: Establish or Reject
	Established                      // the dialer has confirmed, or a lookup has succeeded
	Rejected
	Unreachable
	Disconnected
)

// An Event is something that has happened to an ID.
type Event struct {
	Type EventType
	// Peer is the listener's for ConnectResponse and for a lookup, and has only private data for Rejected.
	Peer   ConnParams
	Reason wire.Reason     // for Rejected
	Status wire.SIDRStatus // for a lookup that was turned down
	// Err explains an ending, other than a Disconnect that the peer has confirmed.
	Err error
}

// An ID is one end of a connection, like an rdma_cm_id. It touches no queue pair: its
// owner connects one with [ID.QPAttr].
type ID struct {
	manager  *Manager
	opts     *Options
	listener *Listener // nil for a dial

	notify   func(Event)
	dial     *dial      // until it is answered
	h        *handshake // from then until Close
	lookup   *lookup    // in place of h, for a listener of datagrams
	attr     QPAttr
	reported cm.State
	giveUp   *timer // on an RTU
	rejected bool   // by this end
	gone     chan struct{}
}

// adopt gives the ID a handshake whose peer has stated its parameters.
func (id *ID) adopt(h *handshake, path *roceudp.Path, recvPSN wire.PSN) {
	peer := &h.conn.Peer
	path.Route, path.Peer, path.GUID, path.Observer = h.route, peer.Extension, peer.GUID, h
	path.Info.PrivateData, path.Warn = peer.PrivateData, id.opts.Warn
	id.attr = QPAttr{path, recvPSN.Uint32(), peer.StartPSN.Uint32(), paramsIn(peer), peer.Src.Port()}
	id.h, id.reported, h.path, h.pings, h.changed = h, h.conn.State(), path, id.opts.Ping, id.report
	id.manager.device.SetPath(id.pathKey(), path)
}

func (id *ID) pathKey() device.PathKey {
	a := &id.attr
	return device.PathKey{Remote: a.Path.Remote.Addr().WithZone(""), RemoteQP: a.Peer.QP, RecvPSN: a.RecvPSN}
}

// Notify says where the events of a listener's ID go. They come in order, under the
// manager's lock: notify must not block, nor use the manager.
func (id *ID) Notify(notify func(Event)) {
	id.manager.locked(func() {
		if id.notify = notify; id.h != nil {
			id.report()
		}
	})
}

// QPAttr is valid from when the peer has stated its parameters until the connection ends.
func (id *ID) QPAttr() (attr QPAttr, valid bool) {
	id.manager.mu.Lock()
	defer id.manager.mu.Unlock()
	return id.attr, id.h != nil && id.h.conn.State() < cm.Disconnecting
}

// report turns a change in the handshake's state into an event.
func (id *ID) report() {
	h, before := id.h, id.reported
	if h.conn.Unheard(h.now()) > provider.CrowdedTimeout && len(id.listener.requests) > 0 && !h.path.GotPacket() {
		h.conn.Disconnect(h.now())
	}
	state, ending := h.conn.State(), h.conn.Ending()
	if state == before || id.notify == nil {
		return
	}
	if id.reported = state; before == cm.Accepted {
		id.giveUp.stop()
	}
	switch {
	case state == cm.Established:
		if h.pings {
			h.peer.startPinging()
		}
		if before == cm.Accepted {
			id.notify(Event{Type: Established})
		}
	case state != cm.Closed:
	case ending == cm.Rejected:
		rej := &h.conn.Peer
		id.notify(Event{Type: Rejected, Peer: ConnParams{PrivateData: rej.PrivateData}, Reason: rej.Reason, Err: provider.ErrWithdrawn})
	case ending != cm.EndedHere, before == cm.Disconnecting:
		id.notify(Event{Type: Disconnected, Err: explainEnding(ending, h.route.Remote)})
	case before == cm.Accepted:
		id.notify(Event{Type: Unreachable, Err: provider.ErrUnconfirmed})
	}
}

// explainEnding wraps ErrTimeout for a peer that is gone, which would otherwise have timed out.
func explainEnding(ending cm.Ending, peer netip.AddrPort) error {
	switch ending {
	case cm.EndedHere:
		return nil
	case cm.Unconfirmed:
		return ErrNoDREP
	case cm.CutShort:
		return provider.ErrCutShort
	case cm.Forgotten:
		return fmt.Errorf("%w: %s has ended the connection, and its notice was lost; connect again", provider.ErrTimeout, peer)
	case cm.Restarted:
		return fmt.Errorf("%w: the program at %s was restarted, and the new one does not know this connection; "+
			"connect again", provider.ErrTimeout, peer)
	case cm.Exited:
		return fmt.Errorf("%w: the port at %s is closed, so the program there has exited or was restarted; "+
			"connect again", provider.ErrTimeout, peer)
	default:
		return io.EOF
	}
}

// step runs f if the connection is in one of the states.
func (id *ID) step(f func(*handshake), states ...cm.State) error {
	id.manager.mu.Lock()
	defer id.manager.mu.Unlock()
	switch h := id.h; {
	case h != nil && slices.Contains(states, h.conn.State()):
		f(h)
		h.update()
		return nil
	case id.reported == cm.Established:
		return ErrEstablished
	}
	return ErrState
}

// Accept answers a request, after Notify. Established or an ending follows.
func (id *ID) Accept(params ConnParams) error {
	if id.lookup != nil {
		return id.lookup.answer(wire.SIDRSuccess, params)
	}
	if err := provider.CheckPrivateData(params.PrivateData, provider.MaxAcceptData); err != nil {
		return err
	}
	return id.step(func(h *handshake) {
		rep := params.message(h.guid, wire.NewPSN(id.attr.RecvPSN))
		rep.Extension = h.route.Extension
		h.conn.Accept(h.now(), rep)
		id.giveUp = h.after(id.opts.PeerTimeout, func() {
			if h.conn.State() == cm.Accepted {
				h.conn.Disconnect(h.now())
				h.update()
			}
		})
	}, cm.Requested)
}

// Establish confirms a ConnectResponse. No event follows.
func (id *ID) Establish() error { return id.step(func(h *handshake) { h.conn.Confirm() }, cm.Replied) }

// NotifyEstablished says that an accepted ID's queue pair has had a request, as rdma_notify(3) does.
func (id *ID) NotifyEstablished() error {
	return id.step(func(h *handshake) { h.conn.Heard(true) }, cm.Accepted)
}

// Reject turns down a request or a ConnectResponse. No event follows.
func (id *ID) Reject(reason wire.Reason, privateData []byte) error {
	if id.lookup != nil {
		return id.lookup.answer(wire.SIDRRejected, ConnParams{PrivateData: privateData})
	}
	if err := provider.CheckPrivateData(privateData, provider.MaxRejectData); err != nil {
		return err
	}
	return id.step(func(h *handshake) {
		h.conn.Reject(wire.Message{Reason: reason, PrivateData: privateData})
		id.rejected = true
	}, cm.Requested, cm.Replied)
}

// Disconnect ends a connection that was accepted or established. Disconnected follows. With
// cutShort, a Verbena peer learns that this is no clean end.
func (id *ID) Disconnect(cutShort bool) error {
	return id.step(func(h *handshake) {
		if cutShort {
			h.conn.CutShort()
		}
		if h.conn.Unheard(h.now()) == 0 { // an address that may be forged gets only one DREQ
			h.conn.Heard(true)
		}
		id.reported = cm.Disconnecting
		h.conn.Disconnect(h.now())
	}, cm.Accepted, cm.Established)
}

// Close ends the ID from any state, and tells the peer. No event follows. The channel
// closes once the peer has confirmed or was given up, which with peerSilent is at once.
func (id *ID) Close(peerSilent bool) <-chan struct{} {
	id.manager.mu.Lock()
	defer id.manager.mu.Unlock()
	if id.gone != nil {
		return id.gone
	}
	id.gone = make(chan struct{})
	id.dial.stop()
	id.lookup.abandon()
	h := id.h
	if id.h = nil; h == nil {
		close(id.gone)
		return id.gone
	}
	id.manager.device.SetPath(id.pathKey(), nil)
	id.giveUp.stop()
	h.changed = func() {
		if peerSilent || h.conn.State() == cm.Closed {
			if h.changed = func() {}; !id.rejected || !id.listener.remember(h) {
				h.abandon()
			}
			close(id.gone)
		}
	}
	h.conn.Disconnect(h.now())
	h.update()
	return id.gone
}
