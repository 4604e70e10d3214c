package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A card has no window, and may wait seconds before it repeats a packet by itself. So the
// responder must get it to resend, with NAKs that come at the right time.
const (
	// A requester may spend one of its at most 7 retries on each NAK, and fail when it has none left
	// (COMPST_ERROR_RETRY in rxe_comp.c). So a gap gets at most maxNAKs. Only the first
	// maxPromptNAKs answer packets. The others wait for silence, when no queue is full.
	maxNAKs, maxPromptNAKs = 4, 2

	// A retransmission into a socket that overflows is likely to be lost. So a NAK waits until the
	// socket has dropped nothing for overflowQuiet, but at most maxNAKDelay.
	overflowQuiet = 250 * time.Microsecond
	maxNAKDelay   = 50 * time.Millisecond
	// tailSilence is for how long a peer may be silent after an overflow, before its last packets
	// count as dropped.
	tailSilence = time.Millisecond
)

// A gap is what the responder knows of the requests that it is missing.
type gap struct {
	discarding bool // later PSNs are dropped until the expected one arrives
	naks       int  // sequence NAKs for the expected PSN

	// The first and the latest PSN that were discarded, and whether a duplicate has come since.
	anyDiscarded, sawDuplicate bool
	first, latest              wire.PSN

	delayed      bool // a NAK waits for an overflow to end
	delayedSince mono.Time
	quietAt      mono.Time
	tailInDoubt  bool // the socket has overflowed since the latest NAK

	deadline        mono.Time
	requestsAtTimer uint64 // responder.requests, when deadline was set
}

// receiveEarly handles a request beyond the expected PSN. The rest of the requester's window
// follows a lost packet, and a NAK for each would restart the retransmission many times. So there
// is another only if the requester has gone back, and the expected packet was lost again.
func (r *responder) receiveEarly(now mono.Time, p *wire.Packet) {
	g := &r.gap
	switch {
	case g.discarding:
		// With no NAK yet, this follows an RNR NAK, and nothing is known to be lost.
		if g.naks > 0 && g.naks < maxPromptNAKs && g.wentBack(p.PSN) {
			r.reportGap(now)
		}
	case r.early.hold(now, r.qp, p, p.PSN):
		return
	default:
		r.handleLoss(now)
	}
	g.recordDiscarded(p.PSN)
}

func (g *gap) recordDiscarded(psn wire.PSN) {
	if !g.anyDiscarded {
		g.anyDiscarded, g.first = true, psn
	}
	g.latest, g.sawDuplicate = psn, false
}

// wentBack reports whether psn starts a retransmission. A swap among those after the first does not.
func (g *gap) wentBack(psn wire.PSN) bool {
	return g.sawDuplicate || g.anyDiscarded && (psn.Sub(g.first) <= 0 || g.latest.Sub(psn) > maxHeld)
}

// handleLoss gives up waiting for the expected packet.
func (r *responder) handleLoss(now mono.Time) {
	r.qp.path.lossesSinceSwap++
	for _, h := range r.early {
		r.gap.recordDiscarded(h.PSN)
	}
	r.startDiscarding()
	r.reportGap(now)
}

func (r *responder) startDiscarding() {
	r.gap.discarding = true
	r.early.discard(r.qp)
}

// closeGap follows the arrival of the expected packet.
func (r *responder) closeGap(now mono.Time) {
	g := &r.gap
	g.discarding, g.naks, g.anyDiscarded, g.sawDuplicate, g.delayed = false, 0, false, false, false
	if g.deadline = mono.Never; g.tailInDoubt {
		r.setGapTimer(now.Add(tailSilence))
	}
}

// reportGap queues a sequence NAK, unless that must wait for an overflow to end.
func (r *responder) reportGap(now mono.Time) {
	g := &r.gap
	if !g.delayed {
		g.delayedSince = now
	}
	due := min(g.quietAt, g.delayedSince.Add(maxNAKDelay))
	if g.delayed = now < due; g.delayed {
		r.setGapTimer(due)
		return
	}
	r.nak(wire.NAKSequence)
	g.naks++
	g.tailInDoubt = false
	r.awaitRetransmission(now)
}

// awaitRetransmission sets the timer for another NAK, in case this one or all that it draws is
// lost.
func (r *responder) awaitRetransmission(now mono.Time) {
	if r.gap.deadline = mono.Never; r.qp.cfg.SlowRetries && r.gap.naks < maxNAKs {
		r.setGapTimer(now.Add(r.qp.path.rtt.rto(cleanRTOMargin) << (r.gap.naks - 1)))
	}
}

func (r *responder) setGapTimer(at mono.Time) {
	r.gap.deadline, r.gap.requestsAtTimer = at, r.requests
	r.qp.sched.timers.setNoLater(r.qp, at)
}

// recordOverflow notes that the socket has just dropped packets, perhaps this peer's last ones.
// No later packet would reveal that gap.
func (r *responder) recordOverflow(now mono.Time) {
	r.gap.quietAt = now.Add(overflowQuiet)
	r.doubtTail(now)
}

func (r *responder) doubtTail(now mono.Time) {
	if r.gap.tailInDoubt = true; !r.gap.discarding && !r.qp.cfg.Unreliable {
		r.setGapTimer(now.Add(tailSilence))
	}
}

func (r *responder) deadline() mono.Time { return min(r.early.deadline(), r.gap.deadline) }

func (r *responder) expire(now mono.Time) {
	g := &r.gap
	if now >= r.early.deadline() {
		r.handleLoss(now)
	}
	if now < g.deadline {
		return
	}
	silent := r.requests == g.requestsAtTimer
	switch g.deadline = mono.Never; {
	case r.pendingError != work.Success, g.discarding && !g.delayed && g.naks == 0: // after another kind of NAK
	case g.delayed, g.discarding && silent:
		r.reportGap(now)
	case g.discarding:
		r.awaitRetransmission(now)
	case !silent || len(r.early) > 0 || r.pendingAck != 0:
		r.setGapTimer(now.Add(tailSilence))
	default:
		// If nothing was lost, this names a PSN that the peer has not sent, and only acknowledges
		// the rest. So it opens no gap.
		r.pendingAck, g.tailInDoubt = wire.NAKSequence, false
		r.qp.sched.wakeControl(r.qp)
	}
}
