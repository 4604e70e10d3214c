package roceudp

import (
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// A Route is the way to one peer socket through one of ours. The connection manager
// sends and receives its messages on routes.
type Route struct {
	Lease
	Local  netip.Addr
	Remote netip.AddrPort // where we send; a roce peer sends from any port
	// Interface is as in a [udp.Source].
	Interface int
}

// IsPeer reports whether a packet from src is from the route's far end.
func (r Route) IsPeer(src netip.AddrPort) bool {
	return src.Addr() == r.Remote.Addr() && (src.Port() == r.Remote.Port() || r.Form == wire.RoCE)
}

func (r Route) flow() wire.Flow {
	f := wire.NewFlow(r.Form, netip.AddrPortFrom(r.Local, r.Addr.Port()), r.Remote, r.caps.MaxSegments)
	f.Interface = r.Interface
	return f
}

// Describe returns what users are told of a connection on the route.
func (r Route) Describe(mtu int) provider.ConnInfo {
	info := Describe(netip.AddrPortFrom(r.Local, r.Addr.Port()), r.Remote, mtu)
	if info.Wire = provider.WireDirect; r.Form == wire.RoCE {
		info.Wire = provider.WireRoCE
	}
	return info
}

// Describe is [Route.Describe] before the wire form is known.
func Describe(local, remote netip.AddrPort, mtu int) provider.ConnInfo {
	return provider.ConnInfo{Provider: "soft", Device: "soft", LinkLayer: "Ethernet", MTU: mtu, Local: local, Remote: remote}
}

// Send transmits one packet outside any queue pair.
func (r Route) Send(p *wire.Packet) {
	flow := r.flow()
	r.shard.Lock()
	defer r.shard.Unlock()
	r.out.AddCopy(&flow, 0, p)
	r.flush()
}

// SendMessage transmits a connection message.
func (r Route) SendMessage(m *wire.Message) {
	p := m.Packet()
	r.Send(&p)
}

// WatchAcks calls acked, under no lock, for the peer's ACKs to a queue pair that is not
// connected yet.
func (r Route) WatchAcks(number uint32, acked func()) (stop func()) {
	r.shard.Lock()
	defer r.shard.Unlock()
	return r.watch(number, func(p *wire.Packet) {
		if p.Op == wire.Ack {
			r.tellManager(acked, false)
		}
	})
}

// watch shows see the peer's packets for a queue pair that has no connection on the
// socket. The shard's lock is held, for see too but not for stop.
func (r Route) watch(number uint32, see func(*wire.Packet)) (stop func()) {
	r.watchers[number] = func(src netip.AddrPort, p *wire.Packet) bool {
		if r.IsPeer(src) {
			see(p)
		}
		return r.IsPeer(src)
	}
	return func() {
		r.shard.Lock()
		defer r.shard.Unlock()
		delete(r.watchers, number)
	}
}

// CountDropped counts a connection message that the manager had no use for.
func (r Route) CountDropped(wrongSender bool) {
	r.shard.Lock()
	defer r.shard.Unlock()
	if wrongSender {
		r.drops.WrongSender++
	} else {
		r.drops.Stray++
	}
}

// maxMessages bounds what awaits the connection manager. More messages are dropped,
// and honest peers repeat theirs.
const maxMessages = 1024

// A messageQueue runs the manager on another goroutine, as its lock comes before a shard's.
type messageQueue struct {
	waiting  []func()
	draining bool
}

// tellManager queues f. Only what happens at most a few times to a connection may be vital,
// and so pass a full queue.
func (s *Socket) tellManager(f func(), vital bool) {
	q := &s.messages
	if !vital && len(q.waiting) >= maxMessages {
		s.drops.Stray++
		return
	}
	if q.waiting = append(q.waiting, f); !q.draining {
		q.draining = true
		go s.drainMessages()
	}
}

func (s *Socket) drainMessages() {
	for more := true; more; {
		s.shard.Lock()
		batch := s.messages.waiting
		more = len(batch) > 0
		s.messages = messageQueue{draining: more}
		s.shard.Unlock()
		for _, f := range batch {
			f()
		}
	}
}

func (s *Socket) deliverMessage(p *wire.Packet) {
	m, ok := wire.ParseMessage(p)
	if !ok {
		s.drops.Malformed++
		return
	}
	via := Route{Lease: Lease{Socket: s}, Local: s.inbound.Dst.Addr(), Remote: s.inbound.Src}
	if s.Form == wire.RoCE {
		via.Remote = netip.AddrPortFrom(via.Remote.Addr(), wire.Port)
	}
	// A DREQ is repeated for only a second, and not at all by a process that exits.
	c := s.conns[m.QP]
	vital := m.Kind == wire.DREQ && c != nil && !c.dreqQueued && c.route.IsPeer(via.Remote)
	if vital {
		c.dreqQueued = true
	}
	s.tellManager(func() { s.port.table.OnMessage(via, &m, false) }, vital)
}

// packetRefused takes an ICMP "port unreachable", if it quotes a packet that we really sent.
func (s *Socket) packetRefused(a *udp.Arrival) {
	p, ok := wire.ParseQuote(a.Data)
	if !ok {
		return
	}
	if m, ok := wire.ParseMessage(&p); ok {
		via := Route{Lease: Lease{Socket: s}, Remote: a.Src}
		s.tellManager(func() { s.port.table.OnMessage(via, &m, true) }, false)
	} else if c := s.byPeer[peerKey{a.Src, p.DestQP}]; c != nil && !p.Op.Has(wire.IsResponse) && c.Awaits(p.PSN) {
		s.tellManager(c.path.Observer.Refused, false)
	}
}
