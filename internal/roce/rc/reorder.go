package rc

import (
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	// A gap counts as a loss once maxHeld packets have come past it, or the first of them has
	// waited maxHoldTime. That time is no longer than the least retransmission timeout.
	maxHeld     = 8
	maxHoldTime = time.Millisecond
	// maxHeldPerScheduler bounds the memory that peers can make a socket hold, to about 1 MiB.
	maxHeldPerScheduler = 256

	// Holding only delays the NAK on a path that loses packets and never reorders them. So after
	// lossesBeforeNoHold gaps in a row were losses, only every holdRetryInterval'th is waited for.
	// The interval is odd, because a swap that is taken for a loss makes two gaps.
	lossesBeforeNoHold, holdRetryInterval = 8, 255
)

// A heldPacket is a copy of a packet that came early.
type heldPacket struct {
	wire.Packet
	turn    wire.PSN // it may be handled once all before this has been
	until   mono.Time
	payload [wire.MaxMTU]byte
}

// A heldPool is the memory for the held packets of a scheduler's queue pairs.
type heldPool struct {
	free []*heldPacket
	made int
}

// get returns nil if all are in use.
func (pool *heldPool) get() (h *heldPacket) {
	if last := len(pool.free) - 1; last >= 0 {
		h, pool.free = pool.free[last], pool.free[:last]
	} else if pool.made < maxHeldPerScheduler {
		h, pool.made = new(heldPacket), pool.made+1
	}
	return h
}

// A reorderBuffer holds the requests, or the responses, that have overtaken another packet. With
// go-back-N, taking a swap for a loss costs a whole window. They are in order of arrival.
type reorderBuffer []*heldPacket

// hold keeps a copy of p, and reports whether it did. If not, the gap before p is a loss.
func (b *reorderBuffer) hold(now mono.Time, qp *QP, p *wire.Packet, turn wire.PSN) bool {
	losses := qp.path.lossesSinceSwap
	if len(*b) == maxHeld || len(p.Payload) > wire.MaxMTU ||
		len(*b) == 0 && losses >= lossesBeforeNoHold && losses%holdRetryInterval != 0 {
		return false
	}
	h := qp.sched.held.get()
	if h == nil {
		return false
	}
	h.Packet, h.turn, h.until = *p, turn, now.Add(maxHoldTime)
	h.Payload = append(h.payload[:0], p.Payload...)
	*b = append(*b, h)
	qp.sched.timers.setNoLater(qp, h.until)
	return true
}

// release passes one packet whose turn is at or before next to handle, and reports whether there
// was one.
func (b *reorderBuffer) release(now mono.Time, qp *QP, next wire.PSN, handle func(mono.Time, *wire.Packet)) bool {
	i := slices.IndexFunc(*b, func(h *heldPacket) bool { return h.turn.Sub(next) <= 0 })
	if i < 0 {
		return false
	}
	h := (*b)[i]
	*b = slices.Delete(*b, i, i+1)
	if h.until.Sub(now) > maxHoldTime/2 {
		qp.path.lossesSinceSwap = 0
	} else if len(*b) == 0 { // after so long, it was more likely a loss probe that closed the gap
		qp.path.lossesSinceSwap++
	}
	handle(now, &h.Packet)
	qp.sched.held.free = append(qp.sched.held.free, h)
	return true
}

func (b *reorderBuffer) discard(qp *QP) {
	qp.sched.held.free = append(qp.sched.held.free, *b...)
	*b = (*b)[:0]
}

func (b *reorderBuffer) deadline() mono.Time {
	if len(*b) == 0 {
		return mono.Never
	}
	return (*b)[0].until
}
