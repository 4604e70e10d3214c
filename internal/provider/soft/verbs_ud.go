package soft

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// An AddressHandle is a destination for datagrams. It holds nothing that needs closing.
type AddressHandle struct {
	address Address

	mu    sync.Mutex
	slots map[uint16]*remoteSlot // by port
}

// NewAddressHandle returns a handle for a.
func NewAddressHandle(a Address) (*AddressHandle, error) {
	a, err := a.checked()
	if err != nil {
		return nil, err
	}
	return &AddressHandle{address: a}, nil
}

// port returns the UDP port of one of the peer's queue pairs. Only an answer settles
// that: until one comes, datagrams go as to a card, and later ones greet the slot again.
func (ah *AddressHandle) port(number uint32, later *greeters) uint16 {
	if !namesSlot(number) {
		return wire.Port
	}
	ah.mu.Lock()
	defer ah.mu.Unlock()
	s := ah.slots[slotPort(number)]
	if s == nil {
		if s = new(remoteSlot); ah.slots == nil {
			ah.slots = make(map[uint16]*remoteSlot)
		}
		ah.slots[slotPort(number)] = s
		_, reply := ah.address.findSlot(number)
		s.found.Store(reply == answered)
	}
	if s.found.Load() {
		return slotPort(number)
	}
	later.greet(ah.address, number, s)
	return wire.Port
}

// postDatagrams hands each request to its engine at once. The queue pair's lock is held.
func (qp *QP) postDatagrams(requests []Send) (n int, err error) {
	for n < len(requests) && err == nil {
		var sent int
		sent, err = qp.sendRun(requests[n:])
		n += sent
	}
	return n, err
}

func (qp *QP) checkDatagram(r *Send) error {
	switch {
	case r.Op != work.Send && r.Op != work.SendImm:
		return invalid("a datagram queue pair can only send")
	case r.To == nil:
		return invalid("a datagram needs an address handle")
	case r.To.address.Remote.IsMulticast():
		return fmt.Errorf("%w: the soft device has no multicast", provider.ErrUnsupported)
	}
	_, err := qp.checkSend(r)
	return err
}

// sendRun sends the leading requests that have one destination.
func (qp *QP) sendRun(requests []Send) (n int, err error) {
	first, d := &requests[0], qp.datagrams
	if err := qp.checkDatagram(first); err != nil {
		return 0, err
	}
	switch failed := d.failed(); {
	case qp.closed, !failed && qp.attr.State != RTS:
		return 0, errNotReady
	case failed:
		d.sendOn(nil)
		qp.cfg.SendCQ.add(work.Completion{ID: first.ID, QP: qp.number, Op: first.Op, Status: work.Flushed})
		return 1, nil
	}
	e, err := d.aim(first.To, first.RemoteQP)
	if err != nil {
		return 0, err
	}
	d.sendOn(e)
	status := work.Success
	e.mu.Lock()
	if e.backlog.bytes > maxBacklog/2 {
		e.unlock()
		return 0, provider.ErrQueueFull
	}
	for ; n < len(requests) && status == work.Success; n++ {
		r := &requests[n]
		if n > 0 && (r.To != first.To || r.RemoteQP != first.RemoteQP || qp.checkDatagram(r) != nil) {
			break
		}
		var size int
		size, status = qp.addDatagram(e, r)
		if status != work.Success || qp.cfg.SignalAll || r.Flags&work.Signaled != 0 {
			done := work.Completion{ID: r.ID, QP: qp.number, Op: r.Op, Status: status, Len: uint32(size)}
			e.staged = append(e.staged, staged{&qp.cfg.SendCQ.queue, done})
		}
	}
	e.flush()
	e.staged = e.backlog.hold(e.staged)
	if status != work.Success {
		e.events = append(e.events, d.fail)
	}
	e.unlock()
	return n, nil
}

// sendOn notes which engine sends from now on, or nil for none. Completions that wait in
// the previous one are given now, so that they come before the later ones.
func (d *datagrams) sendOn(e *engine) {
	if previous := d.sending; previous != nil && previous != e {
		previous.mu.Lock()
		previous.staged = previous.backlog.release(d.owner.number, previous.staged)
		previous.unlock()
	}
	d.sending = e
}

// aim points d.flow at a queue pair, and returns the engine to send on. Standard RoCE
// may come from any port, so that is always the slot's.
func (d *datagrams) aim(to *AddressHandle, number uint32) (*engine, error) {
	a := &to.address
	held, err := d.owner.slotLease(a.Local)
	if err != nil {
		return nil, err
	}
	e, form := held.engine, wire.Direct
	src, dst := netip.AddrPortFrom(a.Local, e.addr.Port()), netip.AddrPortFrom(a.Remote, to.port(number, &d.greeters))
	if d.flow.Src != src || d.flow.Dst != dst {
		if !slices.Contains(d.leases, held) { // the address has come since RTR
			d.listen(held.share())
		}
		if dst.Port() == wire.Port {
			form = wire.RoCE
			d.listenRoCE(a.Local) // for the answer, in case the port has come free
		}
		d.flow = wire.NewFlow(form, src, dst, e.caps.MaxSegments)
	}
	d.flow.TrafficClass = a.TrafficClass
	return e, nil
}

// addDatagram adds r to e's batch.
func (qp *QP) addDatagram(e *engine, r *Send) (size int, status work.Status) {
	const useOwnQKey = 1 << 31
	d, parts := qp.datagrams, r.Inline
	if r.Flags&work.Inline == 0 {
		if parts, status = qp.domain.resolveLocal(e, &d.recent, r.Segments, 0); status != work.Success {
			return 0, status
		}
	}
	for _, part := range parts {
		size += len(part)
	}
	if size > qp.cfg.MTU {
		return 0, work.LocalLength
	}
	p := wire.Packet{
		Op: wire.DatagramSend, DestQP: r.RemoteQP, SrcQP: qp.number, QKey: r.QKey, Imm: r.Imm,
		PSN: wire.NewPSN(qp.attr.SendPSN), Solicited: r.Flags&work.Solicited != 0,
	}
	qp.attr.SendPSN = (qp.attr.SendPSN + 1) & wire.MaxQP
	if r.Op == work.SendImm {
		p.Op = wire.DatagramSendImm
	}
	if r.QKey&useOwnQKey != 0 {
		p.QKey = qp.attr.QKey
	}
	if len(parts) == 1 {
		p.Payload = parts[0]
	} else {
		var ok bool
		if d.gathered, ok = dma.Append(d.gathered[:0], parts...); !ok {
			return 0, work.LocalProtection
		}
		p.Payload = d.gathered
	}
	for !e.out.AddCopy(&d.flow, qp.number, &p) {
		if e.out.Unreadable() {
			return 0, work.LocalProtection
		}
		e.flush()
	}
	e.stats.PacketsSent++
	return size, work.Success
}
