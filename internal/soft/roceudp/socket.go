package roceudp

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// Version is that of Verbena's additions to the protocol, the direct form among them.
	Version = 1

	// A window is the bytes that one peer may have in flight to a socket. The standard
	// one is for a peer that does not say how much it can buffer.
	minWindow, standardWindow, maxWindow = 4 * wire.MaxMTU, 512 << 10, 2 << 20

	// maxBatches bounds one Transmit, which no window does for a card's large READ.
	maxBatches = 16
)

// A Socket is one UDP socket and the queue pairs that it serves. It is a [shard.Transport].
type Socket struct {
	Addr netip.AddrPort
	Form wire.Form
	// Extension is what this end adds to a REQ or a REP.
	Extension wire.Extension

	udp    udp.Socket
	caps   udp.Caps
	port   *port
	shard  *shard.Shard
	poller udp.Poller

	// The rest is guarded by the shard's lock.
	lender *udp.Lender
	closed bool
	sched  rc.Scheduler
	paths  map[pathKey]*sharedPath

	// A packet's destination queue pair is looked up in these.
	latest    *conn
	conns     map[uint32]*conn
	datagrams map[uint32]*Datagrams
	watchers  map[uint32]func(src netip.AddrPort, p *wire.Packet) (expected bool)
	byPeer    map[peerKey]*conn // for ICMP errors, which quote the peer's number

	inbound     wire.Flow // of the latest arrival
	packet      wire.Packet
	ids         idChecker
	messages    messageQueue
	hasDatagram bool // ever

	out     wire.Batch
	trains  []udp.Train
	backlog backlog
	buffer  bufferWatch

	drops   provider.Stats // of packets that reached no queue pair
	traffic provider.Stats // of datagrams, and of connections that have left
}

func newSocket(socket udp.Socket, p *port) *Socket {
	caps := socket.Caps()
	s := &Socket{
		Addr: socket.Addr(), Form: wire.Direct, udp: socket, caps: caps, port: p,
		paths: make(map[pathKey]*sharedPath), conns: make(map[uint32]*conn), byPeer: make(map[peerKey]*conn),
		datagrams: make(map[uint32]*Datagrams), watchers: make(map[uint32]func(netip.AddrPort, *wire.Packet) bool),
		ids: idChecker{datagrams: make(map[senderKey]*sender), dials: make(map[netip.Addr]int)},
	}
	s.buffer.Size = caps.ReceiveBuffer
	if s.Addr.Port() == wire.Port {
		s.Form = wire.RoCE
	}
	// The kernel charges bookkeeping to the buffer too, and an overflow costs a whole window.
	window := min(max(caps.ReceiveBuffer/3, minWindow), maxWindow)
	s.Extension = wire.Extension{Version: Version, Window: window, NoECN: caps.NoECN || !caps.SeesTOS}
	return s
}

// close returns the socket's final counters.
func (s *Socket) close() provider.Stats {
	s.shard.Lock()
	defer s.shard.Unlock()
	s.sendBacklog() // a last try for DREQs
	s.backlog = backlog{}
	totals := s.totals()
	s.poller.Remove(s.udp)
	s.leave()
	_ = s.udp.Close()
	return totals
}

func (s *Socket) leave() {
	s.closed = true
	s.lender.Close()
	s.shard.Remove(s)
}

// SamePort reports whether other is one of the sockets at s's address.
func (s *Socket) SamePort(other *Socket) bool { return s.port == other.port }

// MayReach keeps other machines from a loopback address through a wildcard socket, which
// Linux allows under route_localnet. A socket on that address itself hears none of them.
func (s *Socket) MayReach(local, from netip.Addr) bool {
	return !local.IsLoopback() || from.IsLoopback() || !s.Addr.Addr().IsUnspecified()
}

// Drops returns the counts of packets that the sockets at s's address have dropped.
func (s *Socket) Drops() (sum provider.Stats) {
	for _, each := range s.port.sockets {
		each.shard.Lock()
		sum.Add(each.ownDrops())
		each.shard.Unlock()
	}
	return sum
}

func (s *Socket) ownDrops() provider.Stats {
	if !s.closed {
		_, s.drops.SocketDrops = s.udp.ReceiveQueue()
	}
	return s.drops
}

func (s *Socket) totals() provider.Stats {
	sum := s.ownDrops()
	sum.Add(s.traffic)
	for _, c := range s.conns {
		sum.Add(c.Stats())
	}
	return sum
}

// InUse implements [shard.Transport], as do Expire, Deadline, FlushAcks, Output, Receive and Transmit.
func (s *Socket) InUse() bool { return len(s.conns) > 0 || s.hasDatagram }

// Expire runs the connections' timers.
func (s *Socket) Expire(now mono.Time) {
	if now >= s.sched.Deadline() {
		s.sched.Expire(now)
	}
}

// Deadline returns the earliest of those.
func (s *Socket) Deadline() mono.Time { return s.sched.Deadline() }

// FlushAcks makes delayed ACKs ready.
func (s *Socket) FlushAcks() { s.sched.FlushAcks() }

// Output says what waits to be transmitted.
func (s *Socket) Output() (waiting shard.Output) {
	if !s.backlog.empty() {
		waiting = shard.Blocked
	}
	switch {
	case s.backlog.holdsBatch():
	case s.sched.HasData():
		waiting |= shard.Ready | shard.Data
	case s.sched.HasOutput():
		waiting |= shard.Ready
	}
	return waiting
}

// Receive reads one batch, checks each packet and gives it to its queue pair.
func (s *Socket) Receive(now mono.Time) (packets int, latest shard.Host) {
	arrivals := s.udp.Receive()
	s.checkBuffer(now, arrivals)
	for i := range arrivals {
		a := &arrivals[i]
		if a.Refused {
			s.packetRefused(a)
			continue
		}
		if a.Src != s.inbound.Src || a.Dst != s.inbound.Dst.Addr() {
			s.inbound = wire.NewFlow(s.Form, a.Src, netip.AddrPortFrom(a.Dst, s.Addr.Port()), 1)
			s.latest = nil // it is known to be the peer's only for this source
		}
		s.inbound.TrafficClass = a.TOS
		tapped, id := s.port.taps.any.Load(), s.ids.guess(a.Src)
		for data := a.Data; len(data) > 0; id++ {
			datagram := data[:min(a.Stride, len(data))]
			data = data[len(datagram):]
			valid := s.validate(a, datagram, &id)
			if tapped {
				s.port.taps.showPacket(&s.inbound, datagram, id)
			}
			if valid && (!s.inbound.HasID() || s.checkID(now, datagram, id)) {
				s.deliver(now, &s.packet)
			}
			packets++
		}
	}
	if s.latest != nil {
		latest = s.latest.host
		s.checkWindow(s.latest)
	}
	return packets, latest
}

// validate parses datagram into s.packet and checks its ICRC, correcting *id.
func (s *Socket) validate(a *udp.Arrival, datagram []byte, id *uint16) bool {
	if !s.packet.Parse(datagram) {
		if !s.lender.Offer(a, datagram) && !s.answerGreeting(a, datagram) {
			s.drops.Malformed++
		}
		return false
	}
	actual, ok := s.inbound.Check(datagram, *id)
	if !ok {
		s.drops.BadChecksum++
		return false
	}
	*id = actual
	return true
}

func (s *Socket) deliver(now mono.Time, p *wire.Packet) {
	if p.Op.IsDatagram() {
		s.deliverDatagram(p)
		return
	}
	c := s.latest
	if c == nil || c.number != p.DestQP {
		if c = s.conns[p.DestQP]; c == nil {
			if watch := s.watchers[p.DestQP]; watch == nil || !watch(s.inbound.Src, p) {
				s.drops.Stray++
			}
			return
		}
		if !c.route.IsPeer(s.inbound.Src) {
			s.drops.WrongSender++
			return
		}
		s.latest = c
	}
	if !c.gotRequest {
		c.noteEarlyPacket(p)
	}
	if wire.IsMarked(s.inbound.TrafficClass) {
		c.Marked(now, p)
	}
	if s.buffer.state != congestion.Uncongested || s.buffer.undrained > 0 {
		s.congested(now, c, p)
	}
	c.Receive(now, p)
}

// Transmit sends the backlog, and then what the scheduler has ready.
func (s *Socket) Transmit(now mono.Time) mono.Time {
	if !s.backlog.empty() {
		s.sendBacklog()
	}
	for i := 0; i < maxBatches && s.sched.HasOutput() && !s.backlog.holdsBatch(); i++ {
		s.sched.Fill(now, &s.out)
		if !s.out.Empty() {
			s.flush()
			s.backlog.markBatch()
			now = s.shard.Now()
		}
	}
	return now
}

// flush sends s.out, and keeps in the backlog what the socket has no room for. What the
// system refuses for any other reason is lost, and recovered like any loss.
func (s *Socket) flush() {
	var oversize []wire.Train
	if !s.out.Empty() && !s.closed {
		trains, done := s.out.Trains(), 0
		if s.backlog.empty() {
			done, oversize = s.send(trains)
		}
		for i := done; i < len(trains); i++ {
			if !s.backlog.add(&trains[i]) {
				s.drops.SendErrors++
			}
		}
	}
	s.out.Reset()
	s.failOversize(oversize)
}

func (s *Socket) sendBacklog() {
	for full := false; !full && !s.backlog.empty(); {
		trains := s.backlog.oldest()
		done, oversize := s.send(trains)
		full = done < len(trains)
		s.backlog.drop(done, s.shard)
		s.failOversize(oversize)
	}
}

// send returns how many trains it is done with, which is fewer than all only if the
// socket is full, and those of them that were too large for their link.
func (s *Socket) send(trains []wire.Train) (done int, oversize []wire.Train) {
	s.trains = s.trains[:0]
	for i := range trains {
		t := &trains[i]
		s.trains = append(s.trains, udp.Train{
			Parts: t.Parts, Stride: t.Stride, Src: t.Flow.Src.Addr(), Dst: t.Flow.Dst, TOS: t.Flow.TrafficClass,
			Interface: t.Flow.Interface,
		})
	}
	for done < len(trains) {
		n, err := s.udp.Send(s.trains[done:])
		if s.port.taps.any.Load() {
			s.port.taps.showTrains(trains[done:][:n])
		}
		if done += n; err == nil || errors.Is(err, udp.ErrFull) {
			break
		}
		s.drops.SendErrors++
		if errors.Is(err, udp.ErrNoGSO) {
			trains[done].Flow.MaxSegments = 1
		} else if errors.Is(err, udp.ErrTooBig) {
			oversize = append(oversize, trains[done])
		}
		done++
	}
	return done, oversize
}

func (s *Socket) failOversize(trains []wire.Train) {
	for _, t := range trains {
		if c := s.conns[t.Owner]; c != nil {
			c.host.Broken(fmt.Errorf("%w: the route to %s no longer carries the %d-byte packets of RDMA MTU %d; "+
				"restore the link's MTU, or connect again", provider.ErrTooLarge, c.route.Remote.Addr(), t.Stride, c.path.Info.MTU))
			c.Fail()
		}
	}
}

// WatchAll has nothing to do: the socket never leaves the poller.
func (*Socket) WatchAll() {}
