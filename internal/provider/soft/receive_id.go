package soft

import (
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// maxDatagramSenders bounds the remote UD queue pairs and connection managers whose
// IDs an engine follows. Forgetting one costs its next datagram a round trip.
const maxDatagramSenders = 4096

// A sender is a remote queue pair whose IPv4 IDs are followed.
type sender struct {
	ids wire.SenderIDs
	// viaManager says that it cannot be probed, so its host's connection manager is asked.
	viaManager bool
	held       heldPackets
}

type senderKey struct {
	addr netip.Addr
	qp   uint32
}

// An idChecker is an engine's part in checking IPv4 IDs: see docs/wire.md.
type idChecker struct {
	latest uint16
	// packets counts by a hash of the sender's address. A collision only widens what is doubted.
	packets   [256]int64
	datagrams map[senderKey]*sender
	dials     map[netip.Addr]int // that await a REP
	holder
}

// expectREP has the REPs from peer checked, until done is called.
func (e *engine) expectREP(peer netip.Addr) (done func()) {
	count := func(delta int) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.ids.dials == nil {
			e.ids.dials = make(map[netip.Addr]int)
		}
		if e.ids.dials[peer] += delta; e.ids.dials[peer] == 0 {
			delete(e.ids.dials, peer)
		}
	}
	count(1)
	return func() { count(-1) }
}

// guess returns the likeliest ID of an arrival's first packet. A right guess saves solving for it.
func (c *idChecker) guess(src netip.AddrPort) uint16 {
	if src.Port() == wire.Port {
		return 0
	}
	return c.latest + 1
}

// checkID reports whether e.packet, whose ICRC is right for id, is to be delivered now.
// Only a packet that its queue pair would take can change what is expected of a sender.
func (e *engine) checkID(now mono.Time, datagram []byte, id uint16) bool {
	// Verbena's IDs are known, so its data path has nothing to follow.
	if qp := e.recent; id < wire.MaxTrainID && qp != nil && qp.number == e.packet.DestQP && qp.peerIsVerbena() {
		return true
	}
	return e.followID(now, datagram, id)
}

func (qp *queuePair) peerIsVerbena() bool { return qp.link != nil && qp.link.toVerbena }

func (e *engine) followID(now mono.Time, datagram []byte, id uint16) bool {
	p, solved := &e.packet, wire.SolvedID{ID: id, Exposed: len(datagram)}
	e.ids.latest = id
	if id < wire.MaxTrainID && p.Migrated && e.inbound.Src.Port() == wire.Port {
		solved.Exposed = 0 // Verbena's, whose aliases are all far higher
	}
	var (
		s  *sender
		qp *queuePair
	)
	switch {
	case p.Op == wire.CNP:
		return true // it has no data, and a card may number it apart
	case !p.Op.IsDatagram():
		if qp = e.recent; qp == nil || qp.number != p.DestQP {
			qp = e.qps[p.DestQP]
		}
		if qp == nil || !qp.route.isPeer(e.inbound.Src) {
			return true
		}
		if qp.peerIsVerbena() {
			if id >= wire.MaxTrainID {
				e.stats.BadChecksum++
			}
			return id < wire.MaxTrainID
		}
		s = &qp.sender
	case p.DestQP != wire.ManagementQP:
		if d := e.datagrams[p.DestQP]; d == nil || !d.takes(e, p) {
			return true
		}
		s = e.ids.datagramSender(senderKey{e.inbound.Src.Addr(), p.SrcQP})
	case e.ids.isAnswer(p):
		if datagram[wire.FirstAlias] == 0 { // as it was sent, so the ID is certain
			e.reviewHost(now, wire.SolvedID{ID: id, Tick: e.tick(now)})
		}
		return false
	case solved.Exposed == 0 || !wire.IsREP(p):
		return true // other messages leave the byte at FirstAlias unused, and end before the next
	case e.ids.dials[e.inbound.Src.Addr()] == 0:
		return true // nothing will read it, and strangers' must not fill the room for held ones
	default:
		s = e.ids.datagramSender(senderKey{e.inbound.Src.Addr(), wire.ManagementQP})
	}
	solved.Tick = e.tick(now)
	switch s.ids.Judge(solved) {
	case wire.Doubtful:
		if !solved.EndsRun(s.held.doubts) {
			e.hold(s, qp, solved, datagram)
			return false
		}
	case wire.Damaged:
		e.stats.BadChecksum++
		return false
	}
	if len(s.held.doubts) > 0 {
		s.ids.Review(s.held.doubts, solved, false)
		e.releaseHeld(now, s)
	} else {
		s.ids.Accept(solved)
	}
	return true
}

// tick counts the latest arrival, and returns its [wire.SolvedID.Tick].
func (e *engine) tick(now mono.Time) int64 {
	addr := e.inbound.Src.Addr().As4()
	count := &e.ids.packets[addr[0]^addr[1]^addr[2]^addr[3]]
	*count++
	return *count + int64(now)/int64(time.Millisecond)
}

func (c *idChecker) datagramSender(key senderKey) *sender {
	s := c.datagrams[key]
	if s != nil {
		return s
	}
	if c.datagrams == nil {
		c.datagrams = make(map[senderKey]*sender)
	}
	if len(c.datagrams) >= maxDatagramSenders {
		for other, old := range c.datagrams { // in random order, and most hold nothing
			if len(old.held.doubts) == 0 {
				delete(c.datagrams, other)
				break
			}
		}
	}
	s = &sender{viaManager: true}
	c.datagrams[key] = s
	return s
}
