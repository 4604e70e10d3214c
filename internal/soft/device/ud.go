package device

import (
	"fmt"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

// An AddressHandle is a destination port for datagrams. It needs no closing.
type AddressHandle = roceudp.AddressHandle

// NewAddressHandle returns a handle for a.
func NewAddressHandle(a Address) (*AddressHandle, error) {
	a, err := checkAddress(a)
	if err != nil {
		return nil, err
	}
	return &AddressHandle{Address: a}, nil
}

// A Destination is the queue pair that datagrams are for.
type Destination struct {
	AH       *AddressHandle
	QP, QKey uint32
}

// Check returns why no datagram can be posted to d, if none can.
func (d Destination) Check() error {
	switch {
	case d.AH == nil:
		return invalid("a datagram needs an address handle")
	case d.AH.Remote.IsMulticast():
		return fmt.Errorf("%w: the soft device has no multicast", provider.ErrUnsupported)
	}
	return nil
}

// A udService is a UD queue pair. Datagrams may come through several shards at once, so it
// has a lock of its own.
type udService struct {
	qp *QP

	// Guarded by QP.mu.
	transport *roceudp.Datagrams
	sends     resolver
	gathered  []byte

	mu       sync.Mutex
	qkey     uint32
	broken   bool
	receives resolver
	// polled is the shards that have brought a datagram. Polling all would cost a system
	// call each, and their background goroutines serve the others.
	polled []*shard.Shard
}

func newUDService(qp *QP) *udService {
	u := &udService{qp: qp, sends: resolver{qp: qp, pd: qp.pd}, receives: resolver{qp: qp, pd: qp.receives.pd}}
	u.transport = qp.qpn.NewDatagrams(u, qp.cfg.Addresses)
	return u
}

func (u *udService) modify(attr *Attr) error {
	u.mu.Lock()
	u.qkey = attr.QKey
	u.mu.Unlock()
	switch attr.State {
	case Error:
		u.fail()
	case RTR:
		u.transport.Listen()
	}
	return nil
}

func (u *udService) failed() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.broken
}

func (u *udService) fail() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.failLocked()
}

func (u *udService) failLocked() {
	if !u.broken {
		u.broken = true
		u.qp.flushReceives()
	}
}

func (u *udService) discard() {
	u.transport.Close()
	for _, s := range u.polled {
		u.qp.cfg.RecvCQ.countOn(s, -1)
	}
}

// revokeUD only waits for the locks, under which a datagram is copied whole.
func (qp *QP) revokeUD() {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	u := qp.service.(*udService)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sends.forget()
	u.receives.forget()
}

// PostSendTo is PostSend for a UD queue pair.
func (qp *QP) PostSendTo(to Destination, requests []provider.SendRequest) (n int, err error) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	u := qp.service.(*udService)
	if err := to.Check(); err != nil {
		return 0, err
	}
	if qp.closed || qp.attr.State != RTS && !u.failed() {
		return 0, errNotReady
	}
	for ; n < len(requests); n++ {
		if err = qp.CheckSend(&requests[n]); requests[n].Op != work.Send && requests[n].Op != work.SendImm {
			err = invalid("a datagram queue pair can only send")
		}
		if err != nil {
			break
		}
	}
	unsent := requests[:n]
	if n > 0 && !u.failed() {
		s, err := u.transport.Begin(to.AH, to.QP)
		if err != nil {
			return 0, err
		}
		unsent = u.send(s, to, unsent)
		s.Unlock()
	}
	for _, r := range unsent {
		u.transport.ReleaseCompletions()
		qp.cfg.SendCQ.add(work.Completion{ID: r.ID, QP: qp.Number(), Op: r.Op, Status: work.Flushed})
	}
	return n, err
}

// send returns the requests that come after one that failed.
func (u *udService) send(s *shard.Shard, to Destination, requests []provider.SendRequest) (unsent []provider.SendRequest) {
	n, last := 0, work.Success
	for ; n < len(requests) && last == work.Success; n++ {
		last = u.add(to, &requests[n])
	}
	u.transport.Flush()
	for i := range n {
		r := &requests[i]
		done := work.Completion{ID: r.ID, QP: u.qp.Number(), Op: r.Op, Len: uint32(sizeOf(r.Segments))}
		if i == n-1 {
			done.Status = last
		}
		if done.Status != work.Success || r.Flags&work.Signaled != 0 {
			u.transport.Complete((*shardCQ)(u.qp.cfg.SendCQ), done)
		}
	}
	if last != work.Success {
		s.Defer(u.fail)
	}
	return requests[n:]
}

func (u *udService) add(to Destination, r *provider.SendRequest) work.Status {
	const useOwnQKey = 1 << 31
	qp := u.qp
	payload, status := u.payload(r)
	if status != work.Success {
		return status
	}
	p := wire.Packet{
		Op: wire.DatagramSend, DestQP: to.QP, SrcQP: qp.Number(), QKey: to.QKey, Imm: r.Imm, Payload: payload,
		PSN: wire.NewPSN(qp.attr.SendPSN), Solicited: r.Flags&work.Solicited != 0,
	}
	qp.attr.SendPSN = (qp.attr.SendPSN + 1) & wire.MaxQP
	if r.Op == work.SendImm {
		p.Op = wire.DatagramSendImm
	}
	if to.QKey&useOwnQKey != 0 {
		p.QKey = qp.attr.QKey
	}
	if !u.transport.Add(&p) {
		return work.LocalProtection
	}
	return work.Success
}

// payload returns r's data in one piece.
func (u *udService) payload(r *provider.SendRequest) ([]byte, work.Status) {
	var buffers []work.Buffer
	var status work.Status
	var ok bool
	if u.gathered = u.gathered[:0]; u.qp.isInline(r) {
		u.gathered = appendInline(u.gathered, r.Segments)
	} else if buffers, status = u.sends.resolveAll(r.Segments, 0); status != work.Success {
		return nil, status
	}
	switch {
	case sizeOf(r.Segments) > u.qp.cfg.MTU:
		return nil, work.LocalLength
	case len(buffers) == 1:
		return buffers[0].Data, work.Success
	}
	for _, b := range buffers {
		if u.gathered, ok = dma.Append(u.gathered, b.Data); !ok {
			return nil, work.LocalProtection
		}
	}
	return u.gathered, work.Success
}

// Takes and Receive implement [roceudp.DatagramHost].
func (u *udService) Takes(qkey uint32) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return qkey == u.qkey && !u.broken
}

func (u *udService) Receive(s *shard.Shard, from *wire.Flow, p *wire.Packet) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	qp := u.qp
	if !slices.Contains(u.polled, s) {
		u.polled = append(u.polled, s)
		qp.cfg.RecvCQ.countOn(s, 1)
	}
	if u.broken {
		return false
	}
	id, buffers, fault, ok := qp.receives.next(&u.receives)
	if !ok {
		return false
	}
	done := work.Completion{ID: id, QP: qp.Number(), Op: work.Recv, Status: fault}
	if fault == work.Success {
		place(&done, buffers, from, p)
	}
	qp.cfg.RecvCQ.add(done)
	// A datagram that is too long is its sender's fault, and anybody may send one.
	if done.Status == work.LocalProtection {
		u.failLocked()
	}
	return true
}

// place puts p, behind its network header, in buffers.
func place(done *work.Completion, buffers []work.Buffer, from *wire.Flow, p *wire.Packet) {
	size, room := wire.GRHSize+len(p.Payload), 0
	for _, b := range buffers {
		room += len(b.Data)
	}
	if size > room {
		done.Status = work.LocalLength
		return
	}
	grh := from.GRH(p)
	for _, data := range [][]byte{grh[:], p.Payload} {
		for len(data) > 0 {
			into := &buffers[0].Data
			n := min(len(*into), len(data))
			if !dma.Place(*into, data[:n]) {
				done.Status = work.LocalProtection
				return
			}
			if data, *into = data[n:], (*into)[n:]; len(*into) == 0 {
				buffers = buffers[1:]
			}
		}
	}
	done.Len, done.SrcQP, done.With, done.Solicited = uint32(size), p.SrcQP, work.WithGRH, p.Solicited
	done.OverIPv4 = from.Src.Addr().Is4()
	if p.Op.Has(wire.HasImm) {
		done.With, done.Imm = done.With|work.WithImm, p.Imm
	}
}
