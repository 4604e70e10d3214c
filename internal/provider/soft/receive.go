package soft

import (
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// receive handles one batch from the socket, and returns how many packets it had.
func (e *engine) receive(now mono.Time) (packets int) {
	e.receivedAt = now
	arrivals := e.socket.Receive()
	for i := range arrivals {
		a := &arrivals[i]
		if a.Refused {
			e.packetRefused(a)
			continue
		}
		e.setInbound(a)
		tapped := e.port.taps.any.Load()
		id := e.ids.guess(a.Src)
		for data := a.Data; len(data) > 0; id++ {
			datagram := data[:min(a.Stride, len(data))]
			data = data[len(datagram):]
			valid := e.validate(a, datagram, &id)
			if tapped {
				e.port.taps.showPacket(&e.inbound, datagram, id)
			}
			if valid && (!e.inbound.HasID() || e.checkID(now, datagram, id)) {
				e.deliver(now, &e.packet)
			}
			packets++
		}
	}
	return packets
}

func (e *engine) setInbound(a *udp.Arrival) {
	if a.Src != e.inbound.Src || a.Dst != e.inbound.Dst.Addr() {
		e.inbound = wire.NewFlow(e.form, a.Src, netip.AddrPortFrom(a.Dst, e.addr.Port()), 1)
	}
	e.inbound.TrafficClass = a.TOS
}

// validate parses datagram into e.packet and checks its ICRC, correcting *id.
func (e *engine) validate(a *udp.Arrival, datagram []byte, id *uint16) bool {
	if !e.packet.Parse(datagram) {
		if !e.lender.Offer(a, datagram) && !e.answerGreeting(a, datagram) {
			e.stats.Malformed++
		}
		return false
	}
	actual, ok := e.inbound.Check(datagram, *id)
	if !ok {
		e.stats.BadChecksum++
		return false
	}
	*id = actual
	return true
}

func (e *engine) deliver(now mono.Time, p *wire.Packet) {
	if p.Op.IsDatagram() {
		e.deliverDatagram(p)
		return
	}
	qp := e.recent
	if qp == nil || qp.number != p.DestQP {
		if qp = e.qps[p.DestQP]; qp == nil {
			if f := e.fallbacks[p.DestQP]; f != nil && f.hear(e.inbound.Src, p) {
				return
			}
			e.stats.Stray++
			return
		}
		e.recent = qp
	}
	if !qp.route.isPeer(e.inbound.Src) {
		e.stats.WrongSender++
		return
	}
	if qp.observe != nil && p.Op != wire.CNP {
		qp.observe(p)
	}
	if wire.IsMarked(e.inbound.TrafficClass) {
		qp.rc.Marked(now, p)
	}
	qp.rc.Receive(now, p)
}

// count adds one to a counter in e.stats, for a caller that does not hold the lock.
func (e *engine) count(counter *uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	*counter++
}
