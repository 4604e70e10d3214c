package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// Programs use UC on lossless fabrics, where the link's flow control keeps a burst from overflowing
// the receiver. A socket has none. So a peer with LazyAcks acknowledges UC packets too, only to open
// the path's window: nothing is resent. Without an ACK for creditTimeout, the packets count as lost.
const creditTimeout = 200 * time.Millisecond

// fillUnreliable is fill for an unreliable connection. A request completes when its last packet is
// in the batch.
func (r *requester) fillUnreliable(now mono.Time, out *wire.Batch, flow *wire.Flow, pathLimit int) stopReason {
	var p wire.Packet
	path, windowed := r.qp.path, r.qp.cfg.LazyAcks
	for used := 0; !r.failIfFaulty() && r.queue.Len() > 0; used += max(minPacketCost, len(p.Payload)) {
		wqe := r.queue.At(0)
		switch {
		case wqe.fault == localRunning:
			return stopIdle
		case used >= quantum:
			return stopQuantum
		case r.recovery.timeouts > 0 && r.credits*r.creditCost() >= path.window/8:
			return stopIdle // its peer may be gone, and others need the path's window
		case windowed && path.inFlight >= pathLimit:
			return stopPathFull
		}
		_, readable := r.build(&p, wqe, r.next.seq, r.next.seq+1)
		p.Op, p.AckReq = p.Op.Unreliable(), windowed && r.sinceAckReq >= min(ackReqWithinMessage, path.window/4)
		// The payload is copied: a change to it would spoil the ICRC, and there is no second try.
		switch {
		case readable && r.qp.emit(out, flow, &p, false):
			if r.retireUnacknowledged(); windowed {
				r.takeCredit(now, p.AckReq)
			}
		case readable && !out.Unreadable():
			return stopBatchFull
		default:
			return r.failUnreadable(wqe)
		}
	}
	return stopIdle
}

func (r *requester) creditCost() int { return max(minPacketCost, r.payloadSize) }

// takeCredit charges one UC packet to the path's window.
func (r *requester) takeCredit(now mono.Time, ackReq bool) {
	r.credits++
	r.qp.path.inFlight += r.creditCost()
	if r.sinceAckReq += r.creditCost(); ackReq {
		r.sinceAckReq = 0
	}
	if r.deadline == mono.Never {
		r.setDeadline(now, creditTimeout)
	}
}

// returnCredits gives back to the window all but the newest keep packets.
func (r *requester) returnCredits(keep int) {
	r.qp.sched.release(r.qp.path, (r.credits-keep)*r.creditCost())
	r.credits, r.deadline = keep, mono.Never
}

func (r *requester) receiveCredit(now mono.Time, ack *wire.Packet) {
	if later := r.psn(r.next.seq).Sub(ack.PSN) - 1; 0 <= later && later < r.credits {
		if r.returnCredits(later); later > 0 {
			r.setDeadline(now, creditTimeout)
		}
		r.resumeUnreliable(0)
	}
}

func (r *requester) resumeUnreliable(timeouts int) {
	if r.recovery.timeouts = timeouts; r.queue.Len() > 0 {
		r.qp.sched.wakeRequester(r.qp)
	}
}

// receiveUnreliable executes a packet of an unreliable connection. Any PSN may start a message,
// and a gap within one drops the rest of it (check_psn in rxe_resp.c). So does any fault of the
// peer's, in silence. A receive that a dropped message has taken serves the next.
func (r *responder) receiveUnreliable(now mono.Time, p *wire.Packet) {
	if p.Op.Has(wire.Starts) || p.PSN != r.expected {
		r.messageKind = 0
	}
	if r.expected = p.PSN.Add(1); r.qp.cfg.LazyAcks {
		r.queueAck(now, p.AckReq)
	}
	var done bool
	switch {
	case !r.inSequence(p), r.qp.cfg.Denied&requiredAccess(p.Op) != 0:
	case p.Op.Has(wire.IsWrite):
		done = r.executeWrite(p)
	default:
		done = r.executeSend(p)
	}
	if !done || p.Op.Has(wire.Ends) {
		r.messageKind = 0
	}
	if r.wqe.status == work.LocalProtection { // the only fault that is this end's
		r.qp.fail(r.wqe.status)
	}
	r.wqe.status, r.pendingError = work.Success, work.Success
}
