package soft

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// datagrams is the transport of a UD queue pair. Datagrams reach it through
// its slot's engines from Verbena, and through UDP 4791 from cards and rxe.
type datagrams struct {
	owner *QP

	// Guarded by the owner's lock.
	leases   []lease
	flow     wire.Flow // of the latest datagram sent
	sending  *engine   // that sent it
	recent   *region
	gathered []byte
	greeters greeters

	mu        sync.Mutex
	qkey      uint32
	broken    bool
	receiving []provider.Segment
	// polled is the engines that have brought a datagram. Polling all would cost a
	// system call each, and their own goroutines serve the others.
	polled []*engine
}

func (d *datagrams) apply(_ State, attr *Attr) error {
	d.mu.Lock()
	d.qkey = attr.QKey
	d.mu.Unlock()
	switch attr.State {
	case Error:
		d.fail()
	case RTR:
		for _, held := range d.owner.slotLeases {
			d.listen(held.share())
		}
		for _, local := range d.owner.cfg.Addresses {
			d.listenRoCE(local)
		}
	}
	return nil
}

// listenRoCE takes UDP 4791 if it can be had. Without it, only Verbena's datagrams arrive.
func (d *datagrams) listenRoCE(local netip.Addr) {
	if held, err := d.owner.domain.device.sockets.leaseRoCE([]netip.Addr{local}, nil); err == nil {
		d.listen(held)
	}
}

// listen takes over a lease.
func (d *datagrams) listen(held lease) {
	if slices.Contains(d.leases, held) {
		held.release()
		return
	}
	d.leases = append(d.leases, held)
	held.engine.mu.Lock()
	defer held.engine.mu.Unlock()
	held.engine.datagrams[d.owner.number] = d
}

func (d *datagrams) failed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.broken
}

func (d *datagrams) fail() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failLocked()
}

func (d *datagrams) failLocked() {
	if !d.broken {
		d.broken = true
		d.owner.endReceives()
	}
}

func (d *datagrams) discard() {
	d.greeters.stop()
	d.sendOn(nil)
	for _, held := range d.leases {
		held.engine.mu.Lock()
		delete(held.engine.datagrams, d.owner.number)
		held.engine.mu.Unlock()
		held.release()
	}
	for _, e := range d.polled {
		d.owner.cfg.RecvCQ.queue.countOn(e, -1)
	}
}

func (e *engine) deliverDatagram(p *wire.Packet) {
	switch d := e.datagrams[p.DestQP]; {
	case p.DestQP == wire.ManagementQP:
		e.deliverMessage(p)
	case d != nil && d.receive(e, p):
		e.stats.PacketsReceived++
	default:
		e.stats.Stray++
	}
}

// receive reports whether p was for this queue pair, even if no receive was posted.
func (d *datagrams) receive(e *engine, p *wire.Packet) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.broken || !d.takesLocked(e, p) {
		return false
	}
	qp := d.owner
	if !slices.Contains(d.polled, e) {
		d.polled = append(d.polled, e)
		qp.cfg.RecvCQ.queue.countOn(e, 1)
	}
	id, memory, fault, ok := qp.receives.take(e, &d.receiving)
	if !ok {
		e.stats.NotReady++
		return true
	}
	done := work.Completion{ID: id, QP: qp.number, Op: work.Recv, Status: fault}
	if fault == work.Success {
		fillReceive(&done, memory, &e.inbound, p)
	}
	qp.cfg.RecvCQ.add(done)
	// A datagram that is too long is its sender's fault, and anybody may send one.
	if fault != work.Success || done.Status == work.LocalProtection {
		d.failLocked()
	}
	return true
}

func fillReceive(done *work.Completion, memory [][]byte, from *wire.Flow, p *wire.Packet) {
	size, room := wire.GRHSize+len(p.Payload), 0
	for _, segment := range memory {
		room += len(segment)
	}
	if size > room {
		done.Status = work.LocalLength
		return
	}
	grh := from.GRH(p)
	for _, data := range [][]byte{grh[:], p.Payload} {
		for len(data) > 0 {
			n := min(len(memory[0]), len(data))
			if !dma.Place(memory[0], data[:n]) {
				done.Status = work.LocalProtection
				return
			}
			if data, memory[0] = data[n:], memory[0][n:]; len(memory[0]) == 0 {
				memory = memory[1:]
			}
		}
	}
	done.Len, done.SrcQP, done.With, done.Solicited = uint32(size), p.SrcQP, work.WithGRH, p.Solicited
	done.OverIPv4 = from.Src.Addr().Is4()
	if p.Op.Has(wire.HasImm) {
		done.With, done.Imm = done.With|work.WithImm, p.Imm
	}
}

// takes reports whether p, the latest arrival at e, has the queue pair's Q_Key and came to its port.
func (d *datagrams) takes(e *engine, p *wire.Packet) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.takesLocked(e, p)
}

func (d *datagrams) takesLocked(e *engine, p *wire.Packet) bool {
	// UDP 4791 is open on every address if a listener of this process has asked for that.
	to := e.inbound.Dst.Addr()
	return p.QKey == d.qkey && (!e.addr.Addr().IsUnspecified() ||
		slices.Contains(d.owner.cfg.Addresses, to) && e.mayReach(to, e.inbound.Src.Addr()))
}
