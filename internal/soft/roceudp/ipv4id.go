package roceudp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// maxDatagramSenders bounds the remote UD queue pairs and connection managers whose
// IDs a socket follows. Forgetting one costs its next datagram a round trip.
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

// An idChecker is a socket's part in checking IPv4 IDs: see internal/roce/PROTOCOL.md.
type idChecker struct {
	latest uint16
	// packets counts by a hash of the sender's address. A collision only widens what is doubted.
	packets   [256]int64
	datagrams map[senderKey]*sender
	dials     map[netip.Addr]int // that await a REP
	holder
}

// ExpectREP has the REPs from peer checked, until done is called.
func (s *Socket) ExpectREP(peer netip.Addr) (done func()) {
	count := func(delta int) {
		s.shard.Lock()
		defer s.shard.Unlock()
		if s.ids.dials[peer] += delta; s.ids.dials[peer] == 0 {
			delete(s.ids.dials, peer)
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

// checkID reports whether s.packet, whose ICRC is right for id, is to be delivered now.
// Only a packet that its queue pair would take can change what is expected of a sender.
func (s *Socket) checkID(now mono.Time, datagram []byte, id uint16) bool {
	// Verbena's IDs are known, so its data path has nothing to follow.
	if c := s.latest; id < wire.MaxTrainID && c != nil && c.number == s.packet.DestQP && c.toVerbena() {
		return true
	}
	return s.followID(now, datagram, id)
}

func (s *Socket) followID(now mono.Time, datagram []byte, id uint16) bool {
	p, solved := &s.packet, wire.SolvedID{ID: id, Exposed: len(datagram)}
	s.ids.latest = id
	if id < wire.MaxTrainID && p.Migrated && s.inbound.Src.Port() == wire.Port {
		solved.Exposed = 0 // Verbena's, whose aliases are all far higher
	}
	var from *sender
	var c *conn
	switch {
	case p.Op == wire.CNP:
		return true // it has no data, and a card may number it apart
	case !p.Op.IsDatagram():
		if c = s.latest; c == nil || c.number != p.DestQP {
			c = s.conns[p.DestQP]
		}
		if c == nil || !c.route.IsPeer(s.inbound.Src) {
			return true
		}
		if c.toVerbena() {
			if id >= wire.MaxTrainID {
				s.drops.BadChecksum++
			}
			return id < wire.MaxTrainID
		}
		from = &c.sender
	case p.DestQP != wire.ManagementQP:
		if !s.datagrams[p.DestQP].takes(s, p) {
			return true
		}
		from = s.ids.datagramSender(senderKey{s.inbound.Src.Addr(), p.SrcQP})
	case s.ids.isAnswer(p):
		if datagram[wire.FirstAlias] == 0 { // as it was sent, so the ID is certain
			s.reviewHost(now, wire.SolvedID{ID: id, Tick: s.tick(now)})
		}
		return false
	case solved.Exposed == 0 || !wire.IsREP(p):
		return true // other messages leave the byte at FirstAlias unused, and end before the next
	case s.ids.dials[s.inbound.Src.Addr()] == 0:
		return true // nothing will read it, and strangers' must not fill the room for held ones
	default:
		from = s.ids.datagramSender(senderKey{s.inbound.Src.Addr(), wire.ManagementQP})
	}
	solved.Tick = s.tick(now)
	switch from.ids.Judge(solved) {
	case wire.Doubtful:
		if !solved.EndsRun(from.held.doubts) {
			s.hold(from, c, solved, datagram)
			return false
		}
	case wire.Damaged:
		s.drops.BadChecksum++
		return false
	}
	if len(from.held.doubts) > 0 {
		from.ids.Review(from.held.doubts, solved, false)
		s.releaseHeld(now, from)
	} else {
		from.ids.Accept(solved)
	}
	return true
}

// tick counts the latest arrival, and returns its [wire.SolvedID.Tick].
func (s *Socket) tick(now mono.Time) int64 {
	addr := s.inbound.Src.Addr().As4()
	count := &s.ids.packets[addr[0]^addr[1]^addr[2]^addr[3]]
	*count++
	return *count + int64(now)/int64(time.Millisecond)
}

func (c *idChecker) datagramSender(key senderKey) *sender {
	from := c.datagrams[key]
	if from != nil {
		return from
	}
	if len(c.datagrams) >= maxDatagramSenders {
		for other, old := range c.datagrams { // in random order, and most hold nothing
			if len(old.held.doubts) == 0 {
				delete(c.datagrams, other)
				break
			}
		}
	}
	from = &sender{viaManager: true}
	c.datagrams[key] = from
	return from
}

// A packet with a doubtful IPv4 ID is held until its sender's next certain one, which
// the socket asks for. Dropping it would cost a sender's timeout, or a datagram for good.
const (
	// maxHeld bounds a socket's held packets of each class. It is twice the largest
	// window at MTU 4096. More are dropped.
	maxHeld = 1024
	// A sender is asked at once, and after one and three holdSteps: three times, as
	// for any address that has not shown that it receives.
	holdStep, holdSteps = 50 * time.Millisecond, 20
	// A connection whose host has no manager to answer must not use up its retries, which
	// commonly last half a second.
	unprobedSteps = 6
)

// The classes keep a flood of one kind from crowding out the others.
const (
	heldReliable = iota
	heldDatagram
	heldMessage
	heldClasses
)

// A holder is the packets that a socket holds. It reuses their memory.
type holder struct {
	senders []*sender // that have any
	count   [heldClasses]int
	spare   []*heldPacket
	timer   *time.Timer
	// transaction marks the socket's questions to connection managers.
	transaction uint64
}

// heldPackets is one sender's, in order of arrival.
type heldPackets struct {
	doubts  []wire.Doubt
	packets []*heldPacket
	class   int
	conn    *conn // nil for datagrams
	steps   int
}

type heldPacket struct {
	flow  wire.Flow
	bytes []byte
}

// hold keeps s.packet, which is for c unless that is nil.
func (s *Socket) hold(from *sender, c *conn, solved wire.SolvedID, datagram []byte) {
	h, class := &s.ids.holder, heldReliable
	if c == nil {
		if class = heldDatagram; s.packet.DestQP == wire.ManagementQP {
			class = heldMessage
		}
	}
	first := len(from.held.doubts) == 0
	if first {
		from.held.class, from.held.conn, from.held.steps = class, c, 0
	}
	if h.count[from.held.class] == maxHeld {
		s.drops.BadChecksum++
		if first && c != nil {
			c.Ping() // so that the repeat is expected
		}
		return
	}
	h.count[from.held.class]++
	if len(h.spare) == 0 {
		h.spare = append(h.spare, new(heldPacket))
	}
	packet := h.spare[len(h.spare)-1]
	h.spare = h.spare[:len(h.spare)-1]
	packet.flow, packet.bytes = s.inbound, append(packet.bytes[:0], datagram...)
	from.held.doubts, from.held.packets = append(from.held.doubts, wire.Doubt{SolvedID: solved}), append(from.held.packets, packet)
	if !first {
		return
	}
	if h.senders = append(h.senders, from); h.timer == nil {
		h.timer, h.transaction = time.AfterFunc(holdStep, s.stepHeld), Random()|1
	} else if len(h.senders) == 1 {
		h.timer.Reset(holdStep)
	}
	s.askForID(from)
}

// askForID draws a packet whose ID is certain: an ACK, or else the DREP with which a
// connection manager answers a DREQ for no connection (Linux's cm_issue_drep).
func (s *Socket) askForID(from *sender) {
	if !from.viaManager {
		from.held.conn.Ping()
		return
	}
	in := &from.held.packets[0].flow
	flow := wire.NewFlow(wire.RoCE, in.Dst, netip.AddrPortFrom(in.Src.Addr(), wire.Port), 1)
	dreq := wire.Message{Kind: wire.DREQ, TransactionID: s.ids.transaction, LocalID: uint32(s.ids.transaction)}
	p := dreq.Packet()
	s.out.AddCopy(&flow, 0, &p)
	s.flush()
}

func (h *holder) isAnswer(p *wire.Packet) bool {
	return h.transaction != 0 && wire.IsDREPTo(p, h.transaction)
}

// reviewHost decides what awaits the connection manager at the latest arrival's address.
func (s *Socket) reviewHost(now mono.Time, answer wire.SolvedID) {
	for i := len(s.ids.senders) - 1; i >= 0; i-- {
		if from := s.ids.senders[i]; from.viaManager && from.held.packets[0].flow.Src.Addr() == s.inbound.Src.Addr() {
			from.ids.Review(from.held.doubts, answer, true)
			s.releaseHeld(now, from)
		}
	}
}

// stepHeld asks again, and in the end gives up. A peer that can be probed will repeat its
// packets, so those are dropped.
func (s *Socket) stepHeld() {
	s.shard.Lock()
	defer s.shard.Unlock()
	if s.closed {
		return
	}
	now := s.shard.Now()
	for i := len(s.ids.senders) - 1; i >= 0; i-- {
		from := s.ids.senders[i]
		from.held.steps++
		switch steps := from.held.steps; {
		case steps == 1, steps == 3:
			s.askForID(from)
		case steps == holdSteps, steps == unprobedSteps && from.viaManager && from.held.conn != nil:
			if from.viaManager {
				from.ids.Unanswered(from.held.doubts)
			}
			s.releaseHeld(now, from)
		}
	}
	s.Transmit(now)
	if len(s.ids.senders) > 0 {
		s.ids.timer.Reset(holdStep)
	}
}

// releaseHeld delivers those of the sender's packets that were found intact, and drops the rest.
func (s *Socket) releaseHeld(now mono.Time, from *sender) {
	h, held := &s.ids.holder, &from.held
	inbound, packet := s.inbound, s.packet
	s.latest = nil // here and below, as the source changes
	for i, p := range held.packets {
		if held.doubts[i].Verdict != wire.Intact {
			s.drops.BadChecksum++
		} else if s.inbound = p.flow; s.packet.Parse(p.bytes) && (held.conn == nil || s.conns[s.packet.DestQP] == held.conn) {
			s.deliver(now, &s.packet)
		}
	}
	s.inbound, s.packet, s.latest = inbound, packet, nil
	h.count[held.class] -= len(held.packets)
	h.spare = append(h.spare, held.packets...)
	held.doubts, held.packets, held.conn = held.doubts[:0], held.packets[:0], nil
	i := slices.Index(h.senders, from)
	h.senders = slices.Delete(h.senders, i, i+1)
}
