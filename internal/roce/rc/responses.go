package rc

import (
	"encoding/binary"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// receive takes a response to one of our requests, and then the held ones that may follow it.
func (r *requester) receive(now mono.Time, p *wire.Packet) {
	r.handle(now, p)
	for len(r.early) > 0 && r.early.release(now, r.qp, r.psn(r.awaitedResponse()), r.handle) {
	}
}

func (r *requester) handle(now mono.Time, p *wire.Packet) {
	s := r.oldest.seq + seq(p.PSN.Sub(r.psn(r.oldest.seq)))
	if s != r.oldest.seq && s < r.unsent && p.Op != wire.Ack {
		r.postponeTimeout(now)
	}
	if s < r.oldest.seq || s >= r.unsent {
		return // a duplicate, or for a PSN that was never sent
	}
	switch {
	case p.Op != wire.Ack:
		r.receiveData(now, s, p)
	case p.Syndrome.IsAck():
		r.receiveAck(now, s, p)
	case p.Syndrome.IsRNR(), p.Syndrome.IsNAK():
		r.receiveNAK(now, s, p.Syndrome)
	}
}

// awaitedResponse returns the first packet that only its own response can retire, or else unsent.
func (r *requester) awaitedResponse() seq {
	if r.rdAtomics.Len() == 0 {
		return r.unsent
	}
	return max(r.rdAtomics.At(0).first, r.oldest.seq)
}

// receiveEarly handles a response that has come before that of an earlier READ or atomic. Its turn
// comes when all before turn is retired.
func (r *requester) receiveEarly(now mono.Time, p *wire.Packet, turn seq) {
	if !r.qp.failed && !r.recovery.retryStarted && !r.early.hold(now, r.qp, p, r.psn(turn)) {
		r.handleLostResponse(now)
	}
}

func (r *requester) handleLostResponse(now mono.Time) {
	r.qp.path.lossesSinceSwap++
	r.early.discard(r.qp)
	r.handleLoss(now)
}

// ackBefore retires the packets before s, and reports whether it retired them all.
// Acknowledgements are cumulative, but only its own response completes a READ or an atomic
// (check_psn in rxe_comp.c), so it stops at the first of those.
func (r *requester) ackBefore(now mono.Time, s seq) (all bool) {
	upTo := min(s, r.awaitedResponse())
	if upTo > r.oldest.seq {
		r.retire(now, upTo)
	}
	return upTo == s
}

func (r *requester) receiveAck(now mono.Time, s seq, p *wire.Packet) {
	rec := &r.recovery
	onlyProbeAcked := rec.timeouts > 0 && s == r.oldest.seq && s+1 < r.next.seq
	// An ACK beyond an outstanding READ or atomic means that its response was lost. The exception
	// is an ACK for a retransmitted packet, as duplicates are acknowledged with the responder's
	// newest PSN.
	responseLost := !r.ackBefore(now, s+1) && r.oldest.seq >= rec.retryEnd
	switch {
	case r.qp.failed:
	case responseLost:
		r.receiveEarly(now, p, s+1)
	case onlyProbeAcked && r.oldest.seq < r.next.seq:
		r.handleProbeAck(now)
	}
}

// receiveNAK handles a NAK or an RNR NAK for packet s. Either implicitly acknowledges all earlier
// packets (check_ack in rxe_comp.c).
func (r *requester) receiveNAK(now mono.Time, s seq, syndrome wire.Syndrome) {
	all := r.ackBefore(now, s)
	switch {
	case syndrome.IsRNR() && all:
		r.handleRNR(now, syndrome.RNRDelay())
	case syndrome.IsRNR():
		r.handleLoss(now)
	case syndrome == wire.NAKSequence:
		r.handleSequenceNAK(now, all)
	case syndrome == wire.NAKInvalidRequest:
		r.fail(s, work.RemoteInvalidRequest)
	case syndrome == wire.NAKRemoteAccess:
		r.fail(s, work.RemoteAccess)
	default:
		r.fail(s, work.RemoteOperation)
	}
}

// receiveData handles a READ response or an atomic's result. The offset comes from the PSN alone,
// because responders differ in which packets of a replayed READ they label First and Last.
func (r *requester) receiveData(now mono.Time, s seq, p *wire.Packet) {
	if s > r.oldest.seq && !r.ackBefore(now, s) {
		r.receiveEarly(now, p, s)
		return
	}
	wqe := r.queue.At(0)
	offset := int(s-wqe.first) * r.payloadSize
	data := p.Payload
	switch {
	case p.Op == wire.AtomicAck && wqe.Op.IsAtomic():
		data = binary.NativeEndian.AppendUint64(r.qp.sched.scratch[:0], p.Value)
	case wqe.Op == work.AtomicWrite && p.Op == wire.ReadResponseOnly && len(data) == 0:
		r.retire(now, s+1) // its response is an empty READ's (acknowledge in rxe_resp.c)
		return
	case p.Op == wire.AtomicAck, wqe.Op != work.Read, len(data) != min(wqe.Len()-offset, r.payloadSize):
		r.fail(s, work.BadResponse)
		return
	}
	if !wqe.Scatter(offset, data) {
		r.fail(s, work.LocalProtection)
		return
	}
	r.retire(now, s+1)
}
