package soft

import (
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// A packet with a doubtful IPv4 ID is held until its sender's next certain one, which
// the engine asks for. Dropping it would cost a sender's timeout, or a datagram for good.
const (
	// maxHeld bounds an engine's held packets of each class. It is twice the largest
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

// A holder is the packets that an engine holds. It reuses their memory.
type holder struct {
	senders []*sender // that have any
	count   [heldClasses]int
	spare   []*heldPacket
	timer   *time.Timer
	// transaction marks the engine's questions to connection managers.
	transaction uint64
}

// heldPackets is one sender's, in order of arrival.
type heldPackets struct {
	doubts  []wire.Doubt
	packets []*heldPacket
	class   int
	qp      *queuePair // nil for datagrams
	steps   int
}

type heldPacket struct {
	flow  wire.Flow
	bytes []byte
}

// hold keeps e.packet, which is for qp unless that is nil.
func (e *engine) hold(s *sender, qp *queuePair, solved wire.SolvedID, datagram []byte) {
	h, class := &e.ids.holder, heldReliable
	if qp == nil {
		if class = heldDatagram; e.packet.DestQP == wire.ManagementQP {
			class = heldMessage
		}
	}
	first := len(s.held.doubts) == 0
	if first {
		s.held.class, s.held.qp, s.held.steps = class, qp, 0
	}
	if h.count[s.held.class] == maxHeld {
		e.stats.BadChecksum++
		if first && qp != nil {
			qp.rc.Ping() // so that the repeat is expected
		}
		return
	}
	h.count[s.held.class]++
	if len(h.spare) == 0 {
		h.spare = append(h.spare, new(heldPacket))
	}
	packet := h.spare[len(h.spare)-1]
	h.spare = h.spare[:len(h.spare)-1]
	packet.flow, packet.bytes = e.inbound, append(packet.bytes[:0], datagram...)
	s.held.doubts, s.held.packets = append(s.held.doubts, wire.Doubt{SolvedID: solved}), append(s.held.packets, packet)
	if !first {
		return
	}
	if h.senders = append(h.senders, s); h.timer == nil {
		h.timer, h.transaction = time.AfterFunc(holdStep, e.stepHeld), random()|1
	} else if len(h.senders) == 1 {
		h.timer.Reset(holdStep)
	}
	e.askForID(s)
}

// askForID draws a packet whose ID is certain: an ACK, or else the DREP with which a
// connection manager answers a DREQ for no connection (Linux's cm_issue_drep).
func (e *engine) askForID(s *sender) {
	if !s.viaManager {
		s.held.qp.rc.Ping()
		return
	}
	from := &s.held.packets[0].flow
	flow := wire.NewFlow(wire.RoCE, from.Dst, netip.AddrPortFrom(from.Src.Addr(), wire.Port), 1)
	dreq := wire.Message{Kind: wire.DREQ, TransactionID: e.ids.transaction, LocalID: uint32(e.ids.transaction)}
	p := dreq.Packet()
	e.out.AddCopy(&flow, 0, &p)
	e.flush()
}

func (h *holder) isAnswer(p *wire.Packet) bool {
	return h.transaction != 0 && wire.IsDREPTo(p, h.transaction)
}

// reviewHost decides what awaits the connection manager at the latest arrival's address.
func (e *engine) reviewHost(now mono.Time, answer wire.SolvedID) {
	for i := len(e.ids.senders) - 1; i >= 0; i-- {
		if s := e.ids.senders[i]; s.viaManager && s.held.packets[0].flow.Src.Addr() == e.inbound.Src.Addr() {
			s.ids.Review(s.held.doubts, answer, true)
			e.releaseHeld(now, s)
		}
	}
}

// stepHeld asks again, and in the end gives up. A peer that can be probed will repeat its
// packets, so those are dropped.
func (e *engine) stepHeld() {
	e.mu.Lock()
	defer e.unlock()
	if e.closed {
		return
	}
	now := mono.Now()
	for i := len(e.ids.senders) - 1; i >= 0; i-- {
		s := e.ids.senders[i]
		s.held.steps++
		switch steps := s.held.steps; {
		case steps == 1, steps == 3:
			e.askForID(s)
		case steps == holdSteps, steps == unprobedSteps && s.viaManager && s.held.qp != nil:
			if s.viaManager {
				s.ids.Unanswered(s.held.doubts)
			}
			e.releaseHeld(now, s)
		}
	}
	e.transmit(now)
	if len(e.ids.senders) > 0 {
		e.ids.timer.Reset(holdStep)
	}
}

// releaseHeld delivers those of s's packets that were found intact, and drops the rest.
func (e *engine) releaseHeld(now mono.Time, s *sender) {
	h, held := &e.ids.holder, &s.held
	inbound, packet := e.inbound, e.packet
	for i, p := range held.packets {
		if held.doubts[i].Verdict != wire.Intact {
			e.stats.BadChecksum++
		} else if e.inbound = p.flow; e.packet.Parse(p.bytes) && (held.qp == nil || e.qps[e.packet.DestQP] == held.qp) {
			e.deliver(now, &e.packet)
		}
	}
	e.inbound, e.packet = inbound, packet
	h.count[held.class] -= len(held.packets)
	h.spare = append(h.spare, held.packets...)
	held.doubts, held.packets, held.qp = held.doubts[:0], held.packets[:0], nil
	i := slices.Index(h.senders, s)
	h.senders = slices.Delete(h.senders, i, i+1)
}
