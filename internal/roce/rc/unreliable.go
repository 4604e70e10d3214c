package rc

import (
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// fillUnreliable is fill for an unreliable connection. Nothing is acknowledged, so it has no
// window and no timer, and a request completes when its last packet is in the batch.
func (r *requester) fillUnreliable(out *wire.Batch, flow *wire.Flow) stopReason {
	var p wire.Packet
	for used := 0; !r.failIfFaulty() && r.queue.Len() > 0; used += max(minPacketCost, len(p.Payload)) {
		wqe := r.queue.At(0)
		switch {
		case wqe.fault == localRunning:
			return stopIdle
		case used >= quantum:
			return stopQuantum
		}
		_, readable := r.build(&p, wqe, r.next.seq, r.next.seq+1)
		p.Op = p.Op.Unreliable()
		// The payload is copied: a change to it would spoil the ICRC, and there is no second try.
		switch {
		case readable && r.qp.emit(out, flow, &p, false):
			r.retireUnacknowledged()
		case readable && !out.Unreadable():
			return stopBatchFull
		default:
			return r.failUnreadable(wqe)
		}
	}
	return stopIdle
}

// receiveUnreliable executes a packet of an unreliable connection. Any PSN may start a message,
// and a gap within one drops the rest of it (check_psn in rxe_resp.c). So does any fault of the
// peer's, in silence. A receive that a dropped message has taken serves the next.
func (r *responder) receiveUnreliable(p *wire.Packet) {
	if p.Op.Has(wire.Starts) || p.PSN != r.expected {
		r.messageKind = 0
	}
	r.expected = p.PSN.Add(1)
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
