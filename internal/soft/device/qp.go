package device

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

// QPConfig describes a queue pair.
type QPConfig struct {
	Type                       Type
	SendCQ, RecvCQ             *CQ
	SRQ                        *SRQ // may be nil
	SendDepth, RecvDepth       int
	SendSegments, RecvSegments int
	// MaxInline bounds a request with [work.Inline], whose segments are the process's own
	// addresses. With zero, that flag is ignored.
	MaxInline int

	OnEvent func(Event) // may be nil
	// OnFailure, if set, is an event handler for when [QP.Err] is set by anything but the owner.
	OnFailure func()

	// Core, unless zero, groups queue pairs: a poll for one runs the others too, and other
	// groups run on other cores. Those that share a CQ are always one group.
	Core int

	// ByHand lets peers reach the queue pair by its address and number alone, with no
	// connection manager. It then opens a UDP port on each of Addresses, which are its GIDs.
	ByHand    bool
	Addresses []netip.Addr
	MTU       int // the port's, in bytes; for UD
}

// A QP is a queue pair.
type QP struct {
	pd       *PD
	cfg      QPConfig
	qpn      *roceudp.QPN
	receives *receiveQueue
	rc       atomic.Pointer[rcService] // nil for UD

	mu      sync.Mutex
	service service
	attr    Attr
	closed  bool
}

// A service is a queue pair's connected or UD part, from one Reset to the next. QP.mu is held.
type service interface {
	// modify makes a checked change, to any state but Reset.
	modify(attr *Attr) error
	failed() bool
	// discard ends it without completions or events.
	discard()
}

// NewQP returns a queue pair in the Reset state.
func (pd *PD) NewQP(cfg QPConfig) (qp *QP, err error) {
	if cfg.SRQ != nil {
		cfg.RecvDepth, cfg.RecvSegments = 0, 0
	}
	switch {
	case cfg.Type != RC && cfg.Type != UC && cfg.Type != UD:
		return nil, fmt.Errorf("%w: the soft device has RC, UC and UD queue pairs only", provider.ErrUnsupported)
	case cfg.SendCQ == nil || cfg.RecvCQ == nil:
		return nil, invalid("a queue pair needs both completion queues")
	case min(cfg.SendDepth, cfg.RecvDepth, cfg.SendSegments, cfg.RecvSegments, cfg.MaxInline) < 0,
		max(cfg.SendDepth, cfg.RecvDepth) > MaxDepth, max(cfg.SendSegments, cfg.RecvSegments) > MaxSegments,
		cfg.MaxInline > MaxInline:
		return nil, invalid("the device allows a depth of %d, %d segments and %d inline bytes", MaxDepth, MaxSegments, MaxInline)
	case cfg.Type == UD && (!wire.IsMTU(cfg.MTU) || !cfg.ByHand):
		return nil, invalid("a datagram queue pair needs its port's MTU and addresses")
	}
	cfg.OnEvent = orIgnore(cfg.OnEvent)
	qp = &QP{pd: pd, cfg: cfg}
	if d, core := pd.device, pd.device.coreFor(&cfg); !cfg.ByHand {
		qp.qpn = d.Ports.NewQPN(core)
	} else if qp.qpn, err = d.Ports.NewQPNOnPort(core, cfg.Addresses); err != nil {
		return nil, err
	}
	if cfg.SRQ != nil {
		qp.receives = &cfg.SRQ.receiveQueue
	} else {
		qp.receives = &receiveQueue{pd: pd, depth: cfg.RecvDepth, maxSegments: cfg.RecvSegments}
	}
	qp.reset()
	pd.setUser(qp, true)
	qp.receives.pd.setUser(qp, true)
	return qp, nil
}

// Number returns the number by which peers know the queue pair.
func (qp *QP) Number() uint32 { return qp.qpn.Number }

// Core returns the index of the core that is to run the queue pair.
func (qp *QP) Core() int { return qp.qpn.Core() }

func (qp *QP) reset() {
	qp.attr = Attr{}
	if qp.cfg.SRQ == nil {
		qp.receives.drain(nil)
	}
	if qp.cfg.Type == UD {
		qp.service = newUDService(qp)
	} else {
		c := newRCService(qp)
		qp.service = c
		qp.rc.Store(c)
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
	if qp.service.failed() {
		attr.State = Error
	}
	attr.CurrentState = attr.State
	return attr
}

// Modify sets the attributes that mask names, or after an error none. Going to RTR by hand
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
	case attr.State == Reset:
		qp.service.discard()
		qp.reset()
		// As mlx5_modify_qp does, or the new connection would seem to fail with the old one's flushes.
		qp.cfg.SendCQ.remove(qp.Number())
		qp.cfg.RecvCQ.remove(qp.Number())
	default:
		if err = qp.service.modify(&attr); err == nil {
			qp.attr = attr
		}
	}
	return err
}

var errNotReady = invalid("the queue pair is not ready to send; move it to RTS")

// CheckSend returns why r is too large for the queue pair, or not for a UC one, if it is.
func (qp *QP) CheckSend(r *provider.SendRequest) error {
	if qp.cfg.Type == UC && (r.Op.HasResponse() || r.Op == work.SendInvalidate) {
		return invalid("an unreliable connection has no reads, atomics or sends with invalidate")
	}
	if !qp.isInline(r) {
		if len(r.Segments) > qp.cfg.SendSegments {
			return invalid("%d segments, and the send queue takes %d", len(r.Segments), qp.cfg.SendSegments)
		}
	} else if size := sizeOf(r.Segments); size > qp.cfg.MaxInline {
		return invalid("%d inline bytes, and the queue pair takes %d", size, qp.cfg.MaxInline)
	}
	return nil
}

// isInline follows ibv_post_send(3), which gives the flag a meaning for sends and writes only.
func (qp *QP) isInline(r *provider.SendRequest) bool {
	return r.Flags&work.Inline != 0 && qp.cfg.MaxInline > 0 && !r.Op.Fetches()
}

func sizeOf(segments []provider.Segment) (size int) {
	for _, s := range segments {
		size += int(s.Len)
	}
	return size
}

// appendInline appends the memory at the segments' addresses, which need not be registered.
// The race build's pointer check would refuse an address in Go's heap.
//
//go:nocheckptr
func appendInline(data []byte, segments []provider.Segment) []byte {
	for _, s := range segments {
		data = append(data, unsafe.Slice((*byte)(unsafe.Add(nil, s.Addr)), s.Len)...)
	}
	return data
}

// PostRecv returns how many requests were queued, and if that is not all, why. It keeps
// no reference to its argument.
func (qp *QP) PostRecv(requests []provider.RecvRequest) (int, error) {
	if qp.cfg.SRQ != nil {
		return 0, invalid("the queue pair takes its receives from an SRQ")
	}
	n, err := qp.receives.PostRecv(requests)
	if c := qp.rc.Load(); c != nil && n > 0 {
		c.receivesPosted(n)
	}
	return n, err
}

// flushReceives is the last step into the error state.
func (qp *QP) flushReceives() {
	if qp.cfg.SRQ != nil {
		qp.cfg.OnEvent(LastWQEReached)
		return
	}
	qp.receives.drain(func(id uint64) error {
		qp.cfg.RecvCQ.add(work.Completion{ID: id, QP: qp.Number(), Op: work.Recv, Status: work.Flushed})
		return nil
	})
}

// Close discards outstanding work. Once it returns, the queue pair touches no memory
// and raises no event.
func (qp *QP) Close() error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.closed {
		return nil
	}
	qp.closed = true
	qp.service.discard()
	if qp.cfg.SRQ == nil {
		qp.receives.drain(func(uint64) error { return net.ErrClosed })
	}
	qp.pd.setUser(qp, false)
	qp.receives.pd.setUser(qp, false)
	qp.qpn.Close()
	return nil
}
