package soft

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// QPConfig describes a queue pair.
type QPConfig struct {
	Type                       Type
	SendCQ, RecvCQ             *CQ
	SRQ                        *SRQ // may be nil
	SendDepth, RecvDepth       int
	SendSegments, RecvSegments int
	MaxInline                  int
	SignalAll                  bool
	OnEvent                    func(Event) // may be nil

	// Addresses are the port's GIDs. The queue pair opens UDP ports on no others.
	Addresses []netip.Addr
	MTU       int // the port's, in bytes; for UD
}

// A Send is one request for the send queue.
type Send struct {
	work.Request
	Segments []provider.Segment
	// Inline takes the place of Segments under the flag work.Inline. It is copied.
	Inline [][]byte

	// A datagram's destination.
	To             *AddressHandle
	RemoteQP, QKey uint32
}

// A QP is a queue pair that its owner moves from state to state. It has no keepalive.
type QP struct {
	domain   *domain
	cfg      QPConfig
	number   uint32
	slotPort uint16
	receives *receiveQueue

	// Each Reset brings a new one of these, by Type.
	reliable  atomic.Pointer[connection]
	datagrams *datagrams

	mu         sync.Mutex // guards datagrams too
	attr       Attr
	closed     bool
	slotLeases []lease // one for each address
}

// A transport is the life of a QP from one Reset to the next.
type transport interface {
	// apply makes a checked change, to any state but Reset.
	apply(from State, attr *Attr) error
	failed() bool
	// discard ends it without completions or events.
	discard()
}

// NewQP returns a queue pair in the Reset state.
func (pd *Domain) NewQP(cfg QPConfig) (*QP, error) {
	if cfg.SRQ != nil {
		cfg.RecvDepth, cfg.RecvSegments = 0, 0
	}
	switch {
	case cfg.Type != RC && cfg.Type != UD:
		return nil, fmt.Errorf("%w: the soft device has RC and UD queue pairs only", provider.ErrUnsupported)
	case cfg.SendCQ == nil || cfg.RecvCQ == nil:
		return nil, invalid("a queue pair needs both completion queues")
	case min(cfg.SendDepth, cfg.RecvDepth, cfg.SendSegments, cfg.RecvSegments, cfg.MaxInline) < 0,
		max(cfg.SendDepth, cfg.RecvDepth) > MaxDepth, max(cfg.SendSegments, cfg.RecvSegments) > MaxSegments,
		cfg.MaxInline > MaxInline:
		return nil, invalid("the device allows a depth of %d, %d segments and %d inline bytes", MaxDepth, MaxSegments, MaxInline)
	case cfg.Type == UD && !wire.IsMTU(cfg.MTU):
		return nil, invalid("a datagram queue pair needs its port's MTU")
	}
	cfg.OnEvent = orIgnore(cfg.OnEvent)
	qp := &QP{domain: pd.domain, cfg: cfg}
	if cfg.SRQ != nil {
		qp.receives = &cfg.SRQ.queue
	} else {
		qp.receives = &receiveQueue{domain: pd.domain, depth: cfg.RecvDepth, maxSegments: cfg.RecvSegments}
	}
	if err := pd.device.enroll(qp); err != nil {
		return nil, err
	}
	qp.reset()
	return qp, nil
}

// Number returns the number by which peers know the queue pair.
func (qp *QP) Number() uint32 { return qp.number }

func (qp *QP) transport() transport {
	if qp.cfg.Type == UD {
		return qp.datagrams
	}
	return qp.reliable.Load()
}

func (qp *QP) reset() {
	qp.attr = Attr{}
	if qp.cfg.SRQ == nil {
		qp.receives.drain(nil)
	}
	if qp.cfg.Type == UD {
		qp.datagrams = &datagrams{owner: qp}
	} else {
		qp.reliable.Store(newConnection(qp))
	}
}

// Query returns the attributes as they were set, and the present state.
func (qp *QP) Query() Attr {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.query()
}

func (qp *QP) query() Attr {
	attr := qp.attr
	if qp.transport().failed() {
		attr.State = Error
	}
	attr.CurrentState = attr.State
	return attr
}

// Modify sets the attributes that mask names, or after an error none. Going to RTR
// may take a round trip to the peer, or half a second if a firewall is in the way.
func (qp *QP) Modify(changes Attr, mask Mask) error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.closed {
		return net.ErrClosed
	}
	old := qp.query()
	attr, err := old.with(&changes, mask)
	if err == nil {
		err = transition{qp.cfg.Type, old.State, attr.State}.check(mask)
	}
	switch {
	case err != nil:
		return err
	case attr.State == Reset:
		qp.transport().discard()
		qp.reset()
		return nil
	}
	if err := qp.transport().apply(old.State, &attr); err != nil {
		return err
	}
	qp.attr = attr
	return nil
}

// PostSend returns how many requests were queued, and if that is not all, why. It
// keeps no reference to its argument.
func (qp *QP) PostSend(requests []Send) (int, error) {
	if c := qp.reliable.Load(); c != nil {
		return c.post(requests)
	}
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.postDatagrams(requests)
}

var errNotReady = invalid("the queue pair is not ready to send; move it to RTS")

// checkSend returns the size of r's inline data, or why r cannot be posted.
func (qp *QP) checkSend(r *Send) (inline int, err error) {
	if r.Flags&work.Inline == 0 {
		if len(r.Segments) > qp.cfg.SendSegments {
			return 0, invalid("%d segments, and the send queue takes %d", len(r.Segments), qp.cfg.SendSegments)
		}
		return 0, nil
	}
	for _, part := range r.Inline {
		inline += len(part)
	}
	switch {
	case r.Op.Fetches():
		return 0, invalid("a read or an atomic cannot be inline")
	case inline > qp.cfg.MaxInline:
		return 0, invalid("%d inline bytes, and the queue pair takes %d", inline, qp.cfg.MaxInline)
	}
	return inline, nil
}

// PostRecv is like PostSend.
func (qp *QP) PostRecv(requests []provider.RecvRequest) (int, error) {
	if qp.cfg.SRQ != nil {
		return 0, invalid("the queue pair takes its receives from an SRQ")
	}
	return qp.receives.post(requests)
}

// endReceives is the last step into the error state.
func (qp *QP) endReceives() {
	if qp.cfg.SRQ != nil {
		qp.cfg.OnEvent(LastReceive)
		return
	}
	qp.receives.drain(func(id uint64) {
		qp.cfg.RecvCQ.add(work.Completion{ID: id, QP: qp.number, Op: work.Recv, Status: work.Flushed})
	})
}

// Close discards outstanding work. Once it returns, the queue pair touches no memory
// and raises no event.
func (qp *QP) Close() error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if !qp.closed {
		qp.closed = true
		qp.transport().discard()
		qp.domain.device.withdraw(qp)
	}
	return nil
}
