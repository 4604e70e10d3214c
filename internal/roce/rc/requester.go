package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/sgl"
)

// Each packet in flight takes its cost from a window: its payload size, but at least minPacketCost.
// The peer's socket buffer holds each packet's metadata as well as its bytes.
const minPacketCost = 512

// A seq is a PSN counted from the requester's first. It never wraps, so < works on it.
type seq int64

// A sendWQE is a work queue element of the send queue: one posted work request.
type sendWQE struct {
	work.Request
	sgl.List
	first, end seq         // its PSNs; end is one past the last
	costBefore int64       // the total cost of all packets before first
	packetCost int32       // the cost of each of its packets
	fault      work.Status // a local error, reported when the WQE reaches the head of the queue
	status     work.Status // set if this WQE caused the queue pair to fail
}

// A position is a point in the requester's sequence of packets. The difference of two costBefore
// values is the cost of the packets between them.
type position struct {
	seq        seq
	costBefore int64 // the total cost of all packets before seq
}

// An rdAtomic is the PSN range of one outstanding READ or atomic request. A large READ WQE is sent
// as several requests. A responder drops a duplicate that is not within one request that it
// executed (duplicate_request in rxe_resp.c), so a retransmission keeps these bounds.
type rdAtomic struct{ first, end seq }

// A requester is the half of a queue pair that sends requests and receives responses.
//
// Always oldest ≤ next ≤ unsent ≤ posted. Go-back-N moves next back to oldest.
type requester struct {
	qp          *QP
	queue       fifo.Queue[sendWQE]
	payloadSize int // of a full packet

	oldest  position // the first unacknowledged packet; in queue.At(0)
	next    position // the next packet to transmit; in queue.At(nextWQE)
	unsent  seq      // the first packet that was never transmitted
	posted  position // the end of the last WQE
	nextWQE int

	rdAtomics    fifo.Queue[rdAtomic]
	nextRdAtomic int // how many of them lie before next

	window      window
	sinceAckReq int // cost sent since the last packet with AckReq
	quantumUsed int // cost sent in the current quantum
	credits     int // UC packets that the path's window is charged for

	rttSampler    rttSampler
	windowSampler rttSampler // times packets that fill the path's window
	deadline      mono.Time  // of the retransmission timer, or of the RNR wait
	recovery      recovery
	early         reorderBuffer
}

func (r *requester) connect() {
	cfg := &r.qp.cfg
	r.payloadSize = cfg.MTU
	if cfg.MaxPayload != 0 {
		r.payloadSize = cfg.MaxPayload
	}
	r.window = newWindow(r.qp.path.window, r.payloadSize)
	r.qp.path.rtt.seed(cfg.RTT)
	r.deadline = mono.Never
}

func (r *requester) post(request *work.Request, buffers []work.Buffer, fault work.Status) {
	wqe := r.queue.Add()
	wqe.Request, wqe.fault = *request, fault
	wqe.Set(buffers, &r.qp.sglPool)
	if fault == work.Success {
		wqe.fault = r.check(wqe)
	}
	packets := 1
	if wqe.Len() > r.payloadSize {
		packets = packetsFor(wqe.Len(), r.payloadSize)
	}
	wqe.first, wqe.end = r.posted.seq, r.posted.seq+seq(packets)
	wqe.costBefore, wqe.packetCost = r.posted.costBefore, int32(max(minPacketCost, min(wqe.Len(), r.payloadSize)))
	r.posted = wqe.positionAt(wqe.end)
	if !r.failIfFaulty() {
		r.qp.sched.wakeRequester(r.qp)
	}
}

// check returns the error of a WQE that this connection cannot carry, localWaiting, or Success.
func (r *requester) check(wqe *sendWQE) work.Status {
	cfg := &r.qp.cfg
	switch {
	case wqe.Len() > MaxTransfer, (wqe.Op.IsAtomic() || wqe.Op == work.AtomicWrite) && wqe.Len() != atomicSize:
		return work.LocalLength
	case cfg.MaxPayload != 0 && wqe.Len() > cfg.MaxPayload && wqe.Op != work.Write && wqe.Op != work.Read:
		return work.LocalLength // the peer would see the pieces as separate messages
	case wqe.Op.HasResponse() && cfg.InitiatorDepth == 0:
		return work.RemoteInvalidRequest
	case wqe.Op.IsLocal():
		return localWaiting
	}
	return work.Success
}

// failIfFaulty runs the local operations at the head of the queue. It then fails the queue pair if
// the WQE there has a fault, and reports whether it did.
func (r *requester) failIfFaulty() bool {
	for r.queue.Len() > 0 {
		switch wqe := r.queue.At(0); wqe.fault {
		case work.Success, localRunning:
			return false
		case localWaiting:
			r.runLocal(wqe)
		default:
			r.fail(r.oldest.seq, wqe.fault)
			return true
		}
	}
	return false
}

// fail gives status to the WQE that contains packet at, and fails the queue pair.
func (r *requester) fail(at seq, status work.Status) {
	for i := range r.queue.Len() {
		if wqe := r.queue.At(i); at < wqe.end {
			wqe.status = status
			break
		}
	}
	r.qp.fail(status)
}

func (wqe *sendWQE) positionAt(s seq) position {
	return position{s, wqe.costBefore + int64(s-wqe.first)*int64(wqe.packetCost)}
}

func (r *requester) psn(s seq) wire.PSN { return r.qp.cfg.LocalPSN.Add(int(s & wire.MaxQP)) }

// inFlight returns the cost of the packets from oldest to next.
func (r *requester) inFlight() int { return int(r.next.costBefore - r.oldest.costBefore) }

// rewind makes the oldest unacknowledged packet the next to be transmitted.
func (r *requester) rewind() {
	if r.qp.sched.release(r.qp.path, r.inFlight()); r.credits > 0 {
		r.returnCredits(0)
	}
	r.next, r.nextWQE, r.nextRdAtomic = r.oldest, 0, 0
	r.recovery.lossProbeDue, r.recovery.tailProbeDue = false, false
	r.rttSampler.cancel()
	r.windowSampler.cancel()
	r.early.discard(r.qp)
}

// retire moves oldest up to s, and completes the WQEs that end at or before s.
func (r *requester) retire(now mono.Time, s seq) {
	before, inFlight := r.oldest.costBefore, r.inFlight()
	for r.rdAtomics.Len() > 0 && r.rdAtomics.At(0).end <= s {
		r.rdAtomics.Drop()
		r.nextRdAtomic--
	}
	for r.queue.Len() > 0 && r.queue.At(0).end <= s {
		wqe := r.queue.At(0)
		if wqe.Flags&work.Signaled != 0 {
			r.qp.host.CompleteSend(wqe.ID, work.Success, wqe.Op, uint32(wqe.Len()))
		}
		wqe.Release(&r.qp.sglPool)
		r.queue.Drop()
		r.nextWQE--
	}
	r.oldest = r.posted
	if r.queue.Len() > 0 {
		r.oldest = r.queue.At(0).positionAt(s)
	}
	if r.next.seq <= s { // the originals arrived after all, so skip their retransmission
		r.next, r.nextWQE, r.nextRdAtomic = r.oldest, 0, 0
	}
	r.qp.sched.release(r.qp.path, inFlight-r.inFlight())
	r.window.grow(int(r.oldest.costBefore-before), &r.qp.path.rtt)
	r.sampleRTT(now, s)
	r.handleProgress(now)
	if !r.failIfFaulty() && r.next.seq < r.posted.seq {
		r.qp.sched.wakeRequester(r.qp)
	}
}

func (r *requester) setDeadline(now mono.Time, wait time.Duration) {
	r.deadline = now.Add(wait)
	r.qp.sched.timers.setNoLater(r.qp, r.deadline)
}

const (
	// quantum is how much one queue pair may send before the scheduler moves to the next.
	quantum = 128 << 10
	// A responder sends all the responses to a READ request at once, with no window. A large READ
	// is therefore cut into requests of at most this size.
	maxReadRequest = 256 << 10
	// AckReq is set once this much was sent without it: at the end of a message, and in the middle
	// of one. Fewer ACKs save system calls at both ends.
	ackReqBetweenMessages = 32 << 10
	ackReqWithinMessage   = 256 << 10
)

// A stopReason says why a queue pair stopped filling a batch.
type stopReason uint8

const (
	stopIdle     stopReason = iota // it can send nothing until a post, a response or a timer
	stopQuantum                    // it has used its quantum
	stopPathFull                   // the path's window is full
	stopBatchFull
)

// fill adds request packets to out, while the path has less than pathLimit in flight.
func (r *requester) fill(now mono.Time, out *wire.Batch, pathLimit int) stopReason {
	path := r.qp.path
	flow := path.flow(now)
	if r.qp.cfg.Unreliable {
		return r.fillUnreliable(now, out, flow, pathLimit)
	}
	r.qp.meterRate(now)
	var p wire.Packet
	for r.next.seq < r.posted.seq {
		wqe := r.queue.At(r.nextWQE)
		if r.blocked(wqe) || r.qp.pacer.limited && r.qp.mustWait(now) {
			return stopIdle
		}
		end := r.next.seq + 1
		if wqe.Op == work.Read {
			end = r.readEnd(wqe)
		}
		cost := int(end-r.next.seq) * int(wqe.packetCost)
		ownRoom, pathRoom := r.window.size-r.inFlight()-cost, pathLimit-path.inFlight-cost
		switch {
		case r.inFlight() > 0 && (ownRoom < 0 || r.windowTooSmall(wqe)):
			return stopIdle
		case r.quantumUsed >= quantum:
			r.quantumUsed = 0
			return stopQuantum
		case pathRoom < 0 && path.inFlight > 0:
			return stopPathFull
		}
		stable, readable := r.build(&p, wqe, r.next.seq, end)
		if !readable {
			return r.failUnreadable(wqe)
		}
		// If the next packet may have to wait, this one must set AckReq. Otherwise the ACK that
		// opens the window might never come.
		mayWait := min(ownRoom, pathRoom) < r.payloadSize || r.recovery.stopAndWait ||
			r.quantumUsed+cost >= quantum && path.requesters.Len() > 1 ||
			r.qp.pacer.limited && r.qp.pacingNeedsAckReq(now, len(p.Payload))
		p.AckReq = mayWait || r.needsAckReq(wqe, end, cost)
		if !r.qp.emit(out, flow, &p, stable) {
			if out.Unreadable() {
				return r.failUnreadable(wqe)
			}
			return stopBatchFull
		}
		r.transmitted(now, wqe, end, cost, p.AckReq)
		if r.qp.pacer.limited {
			r.qp.recordPaced(now, &p)
		}
	}
	r.quantumUsed = 0
	return stopIdle
}

// failUnreadable fails a WQE whose memory can no longer be read, once those before it have
// completed.
func (r *requester) failUnreadable(wqe *sendWQE) stopReason {
	wqe.fault = work.LocalProtection
	r.failIfFaulty()
	return stopIdle
}

// windowTooSmall reports whether to wait for an ACK that was already requested, rather than send
// the small part of wqe that fits the window. That part would need a train and an ACK of its own.
// TCP avoids the silly window syndrome in the same way.
func (r *requester) windowTooSmall(wqe *sendWQE) bool {
	room := r.window.size - r.inFlight()
	return r.sinceAckReq == 0 && room < r.window.size/4 && room < int(wqe.end-r.next.seq)*int(wqe.packetCost)
}

// blocked reports whether wqe must wait for something other than a window: its own fault,
// recovery, a fence, or the limit on outstanding READs and atomics (check_init_depth in
// rxe_req.c).
func (r *requester) blocked(wqe *sendWQE) bool {
	switch {
	case wqe.fault != work.Success, r.recovery.rnrWait, r.recovery.stopAndWait && r.next.seq > r.oldest.seq:
		return true
	case r.nextRdAtomic == 0:
		return false
	case wqe.Flags&work.Fence != 0 && r.next.seq == wqe.first:
		return true
	}
	return wqe.Op.HasResponse() && r.nextRdAtomic >= r.qp.cfg.InitiatorDepth
}

// readEnd returns where the READ request that starts at next ends.
func (r *requester) readEnd(wqe *sendWQE) seq {
	if r.nextRdAtomic < r.rdAtomics.Len() {
		return r.rdAtomics.At(r.nextRdAtomic).end
	}
	packets := 1
	if r.qp.cfg.MaxPayload == 0 {
		packets = max(1, min(r.window.size/2, maxReadRequest)/r.payloadSize)
	}
	return min(wqe.end, r.next.seq+seq(packets))
}

// needsAckReq reports whether the packet of wqe that ends at end sets AckReq. The last packet on
// the queue does, unless nobody waits for it and the peer will send a delayed ACK.
func (r *requester) needsAckReq(wqe *sendWQE, end seq, cost int) bool {
	sinceAckReq := r.sinceAckReq + cost
	switch {
	case wqe.Op.HasResponse(), sinceAckReq >= min(ackReqWithinMessage, r.window.size/2):
		return true
	case end < wqe.end:
		return false
	case end < r.posted.seq && r.queue.At(r.nextWQE+1).fault == work.Success:
		return sinceAckReq >= ackReqBetweenMessages
	}
	awaited := wqe.Flags&(work.Signaled|work.Lazy) == work.Signaled
	return awaited || !r.qp.cfg.LazyAcks || sinceAckReq >= ackReqBetweenMessages
}

// build makes p the request for wqe's PSNs from at to end. It reports whether the payload stays
// unchanged until the batch is sent, and whether it could be read.
func (r *requester) build(p *wire.Packet, wqe *sendWQE, at, end seq) (stable, readable bool) {
	offset := int(at-wqe.first) * r.payloadSize
	length := min(wqe.Len()-offset, int(end-at)*r.payloadSize)
	p.PSN, p.Payload, p.Solicited = r.psn(at), nil, false
	p.Addr, p.RKey, p.Imm = wqe.RemoteAddr+uint64(offset), wqe.RKey, wqe.Imm
	switch wqe.Op {
	case work.Read:
		p.Op, p.Length = wire.ReadRequest, uint32(length)
		return true, true
	case work.FetchAdd:
		p.Op, p.Value, p.Compare = wire.FetchAdd, wqe.Value, 0
		return true, true
	case work.CompareSwap:
		p.Op, p.Value, p.Compare = wire.CompareSwap, wqe.Value, wqe.Compare
		return true, true
	}
	if r.qp.cfg.MaxPayload == 0 {
		p.Op, p.Length = messageOpcodes[wqe.Op][opcodeIndex(at == wqe.first, end == wqe.end)], uint32(wqe.Len())
	} else {
		p.Op, p.Length = messageOpcodes[wqe.Op][opcodeIndex(true, true)], uint32(length)
	}
	// Only the last packet of a SEND, or of a WRITE with immediate data, may set Solicited Event
	// (init_req_packet in rxe_req.c).
	p.Solicited = wqe.Flags&work.Solicited != 0 && end == wqe.end && wqe.Op != work.Write && wqe.Op != work.AtomicWrite
	p.Payload, stable = wqe.Gather(offset, length, r.qp.sched.scratch[:])
	return r.qp.trustsMemory(at < r.unsent) && stable, len(p.Payload) == length
}

// opcodeIndex returns a packet's index in a row of opcodes: Middle, First, Last, Only.
func opcodeIndex(first, last bool) (index int) {
	if first {
		index = 1
	}
	if last {
		index += 2
	}
	return index
}

var messageOpcodes = [...][4]wire.Opcode{
	work.Write:          {wire.WriteMiddle, wire.WriteFirst, wire.WriteLast, wire.WriteOnly},
	work.WriteImm:       {wire.WriteMiddle, wire.WriteFirst, wire.WriteLastImm, wire.WriteOnlyImm},
	work.Send:           {wire.SendMiddle, wire.SendFirst, wire.SendLast, wire.SendOnly},
	work.SendImm:        {wire.SendMiddle, wire.SendFirst, wire.SendLastImm, wire.SendOnlyImm},
	work.SendInvalidate: {wire.SendMiddle, wire.SendFirst, wire.SendLastInvalidate, wire.SendOnlyInvalidate},
	work.AtomicWrite:    {3: wire.AtomicWrite},
}

// transmitted records that the packet at next was sent, and moves next to end.
func (r *requester) transmitted(now mono.Time, wqe *sendWQE, end seq, cost int, ackReq bool) {
	if wqe.Op.HasResponse() {
		if r.nextRdAtomic == r.rdAtomics.Len() {
			r.rdAtomics.Push(rdAtomic{r.next.seq, end})
		}
		r.nextRdAtomic++
	}
	if r.sinceAckReq += cost; ackReq {
		r.sinceAckReq = 0
	}
	if r.oldest.seq == r.unsent {
		r.recovery.waitingSince = now
	}
	if r.next.seq < r.unsent {
		r.qp.Stats.Retransmits += uint64(end - r.next.seq)
	} else {
		r.unsent = end
		if ackReq {
			r.rttSampler.start(now, r.next.seq)
			if path := r.qp.path; path.inFlight+cost >= path.window*7/8 {
				r.windowSampler.start(now, r.next.seq)
			}
		}
	}
	r.next = position{end, r.next.costBefore + int64(cost)}
	if end == wqe.end {
		r.nextWQE++
	}
	r.quantumUsed += cost
	r.qp.path.inFlight += cost
	if r.deadline == mono.Never {
		r.setDeadline(now, r.rto(now))
	}
}

// oldestRequestEnd returns the end of the oldest request packet's PSNs. A READ request takes one
// PSN for each of its responses (update_wqe_psn in rxe_req.c).
func (r *requester) oldestRequestEnd() seq {
	if r.rdAtomics.Len() > 0 && r.rdAtomics.At(0).first <= r.oldest.seq {
		return r.rdAtomics.At(0).end
	}
	return r.oldest.seq + 1
}

// newestWQE returns the WQE of the packet before next. Something must be in flight.
func (r *requester) newestWQE() *sendWQE {
	if r.nextWQE < r.queue.Len() && r.queue.At(r.nextWQE).first < r.next.seq {
		return r.queue.At(r.nextWQE)
	}
	return r.queue.At(r.nextWQE - 1)
}

// fillProbe retransmits only the oldest packet or only the newest, if that is due, and reports
// whether the batch had room. See expire and handleProbeAck.
func (r *requester) fillProbe(out *wire.Batch) bool {
	var wqe *sendWQE
	var at, end seq
	switch rec := &r.recovery; {
	case rec.lossProbeDue:
		wqe, at, end = r.queue.At(0), r.oldest.seq, r.oldestRequestEnd()
		rec.gsoLoss.recordProbe(r.psn(at), r.psn(end))
	case rec.tailProbeDue && !r.newestWQE().Op.HasResponse():
		wqe, at, end = r.newestWQE(), r.next.seq-1, r.next.seq
	default:
		return true
	}
	p := wire.Packet{AckReq: true}
	switch stable, readable := r.build(&p, wqe, at, end); {
	case readable && r.qp.emit(out, &r.qp.path.noGSO, &p, stable):
		r.qp.Stats.Retransmits += uint64(end - at)
		r.rttSampler.recordProbe(wqe.Op)
	case readable && !out.Unreadable():
		return false
	default:
		r.failUnreadable(wqe)
	}
	r.recovery.lossProbeDue, r.recovery.tailProbeDue = false, false
	return true
}
