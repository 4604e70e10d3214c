package rc

import (
	"encoding/binary"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/sgl"
)

// A recvWQE is a work queue element taken from the receive queue.
type recvWQE struct {
	valid bool // false while the responder holds no WQE
	id    uint64
	sgl.List
	fault  work.Status // a local error, reported when a SEND uses the WQE
	status work.Status // set if this WQE caused the queue pair to fail
}

// A responder is the half of a queue pair that executes the peer's requests.
type responder struct {
	qp       *QP
	wqe      recvWQE  // for the message in progress
	expected wire.PSN // of the next request
	msn      uint32   // message sequence number: requests completed

	// The message in progress. Its kind is IsSend or IsWrite, and zero between messages.
	messageKind    wire.Traits
	offset, length uint32
	addr           uint64
	key            uint32

	resources    fifo.Queue[resource] // the latest READs and atomics, oldest first
	nextResource int                  // those before it have nothing to send
	replayPSN    wire.PSN             // of the latest duplicate READ or atomic
	gsoLoss      gsoLossDetector

	requests uint64 // packets received
	early    reorderBuffer
	gap      gap

	pendingAck       wire.Syndrome // the ACK or NAK to send, or zero
	lastWasDuplicate bool          // it may have been a loss probe, so the ACK is sent without GSO
	pendingError     work.Status   // fails the queue pair once the NAK has been sent
}

// receive handles a request, and then the held ones that may follow it.
func (r *responder) receive(now mono.Time, p *wire.Packet) {
	r.requests++
	r.handle(now, p)
	for len(r.early) > 0 && r.early.release(now, r.qp, r.expected, r.handle) {
	}
}

// handle handles a request by its PSN, which is the expected one, a duplicate, or out of sequence
// (check_psn in rxe_resp.c).
func (r *responder) handle(now mono.Time, p *wire.Packet) {
	switch ahead := p.PSN.Sub(r.expected); {
	case r.pendingError != work.Success:
	case ahead == 0:
		if r.lastWasDuplicate = false; r.gap.discarding {
			r.closeGap(now)
		}
		r.execute(now, p)
	case ahead < 0 && p.Op.Has(wire.IsSend|wire.IsWrite):
		r.lastWasDuplicate, r.gap.sawDuplicate = true, r.gap.naks > 0
		// A duplicate SEND or WRITE is acknowledged again and not executed (IBTA C9-105).
		if r.mayAckDuplicate(p) {
			r.queueAck(now, p.AckReq)
		}
	case ahead < 0:
		r.replay(now, p)
	default:
		r.receiveEarly(now, p)
	}
}

func (r *responder) execute(now mono.Time, p *wire.Packet) {
	var done bool
	switch {
	case !r.inSequence(p), r.qp.cfg.Denied != 0 && r.qp.cfg.Denied&requiredAccess(p.Op) != 0:
		r.fatalNAK(wire.NAKInvalidRequest, work.BadResponse)
	case p.Op.Has(wire.IsWrite):
		done = r.executeWrite(p)
	case p.Op.Has(wire.IsSend):
		done = r.executeSend(p)
	default:
		r.executeRdAtomic(p)
	}
	if !done {
		return
	}
	r.expected = r.expected.Add(1)
	if p.Op.Has(wire.Ends) {
		r.messageKind = 0
		r.msn++
	}
	r.pendingAck = 0 // an unsent NAK is now out of date
	r.queueAck(now, p.AckReq)
}

func requiredAccess(op wire.Opcode) work.Access {
	switch {
	case op.Has(wire.IsSend):
		return 0
	case op.Has(wire.IsWrite), op == wire.AtomicWrite:
		return work.RemoteWrite
	case op == wire.ReadRequest:
		return work.RemoteRead
	}
	return work.RemoteAtomic
}

// mayAckDuplicate reports whether a duplicate may be acknowledged. For rxe, recognised by its
// clear MigReq bit, only a duplicate of the newest packet is; rxe retransmits that one with the
// rest. Any other ACK can make rxe complete a READ or an atomic without its data, break a READ in
// progress, or stall a message that it is still retransmitting.
func (r *responder) mayAckDuplicate(p *wire.Packet) bool {
	return p.Migrated || p.PSN.Add(1) == r.expected
}

// inSequence checks that p's opcode may follow the previous one (check_op_seq in rxe_resp.c), and
// that only the last packet of a message is shorter than the MTU.
func (r *responder) inSequence(p *wire.Packet) bool {
	if p.Op.Has(wire.Starts) != (r.messageKind == 0) || r.messageKind != 0 && !p.Op.Has(r.messageKind) {
		return false
	}
	mtu := r.qp.cfg.MTU
	return len(p.Payload) == mtu || len(p.Payload) < mtu && p.Op.Has(wire.Ends)
}

func (r *responder) executeWrite(p *wire.Packet) bool {
	if p.Op.Has(wire.HasImm) && !r.takeReceive() {
		return false
	}
	if p.Op.Has(wire.Starts) {
		r.addr, r.key, r.length, r.offset = p.Addr, p.RKey, p.Length, 0
	}
	size, left, last := uint32(len(p.Payload)), r.length-r.offset, p.Op.Has(wire.Ends)
	if size > left || (size == left) != last {
		r.fatalNAK(wire.NAKInvalidRequest, work.BadResponse)
		return false
	}
	// A WRITE of zero bytes needs no valid key or address (IBTA C9-88). Any other is checked to
	// the end of the message, so that a bad one changes no memory. Every packet is checked,
	// because the region may be deregistered meanwhile.
	if left > 0 {
		memory := r.qp.host.Resolve(r.key, r.addr+uint64(r.offset), left, work.RemoteWrite)
		if memory == nil || !dma.Place(memory, p.Payload) {
			r.fatalNAK(wire.NAKRemoteAccess, work.LocalAccess)
			return false
		}
	}
	r.messageKind, r.offset = wire.IsWrite, r.offset+size
	if p.Op.Has(wire.HasImm) {
		r.completeReceive(work.RecvWriteImm, p)
	}
	return true
}

func (r *responder) executeSend(p *wire.Packet) bool {
	if p.Op.Has(wire.Starts) {
		if !r.takeReceive() {
			return false
		}
		r.offset = 0
	}
	wqe := &r.wqe
	switch {
	case wqe.fault != work.Success:
		wqe.status = wqe.fault
		r.fatalNAK(wire.NAKRemoteOperation, wqe.status)
	case len(p.Payload) > min(wqe.Len(), MaxTransfer)-int(r.offset):
		wqe.status = work.LocalLength
		r.fatalNAK(wire.NAKInvalidRequest, wqe.status)
	case p.Op.Has(wire.HasInvalidate) && !r.qp.host.Invalidate(p.Imm):
		wqe.status = work.LocalAccess
		r.fatalNAK(wire.NAKRemoteAccess, wqe.status)
	case !wqe.Scatter(int(r.offset), p.Payload):
		wqe.status = work.LocalProtection
		r.fatalNAK(wire.NAKRemoteOperation, wqe.status)
	default:
		r.messageKind, r.offset = wire.IsSend, r.offset+uint32(len(p.Payload))
		if p.Op.Has(wire.Ends) {
			r.completeReceive(work.Recv, p)
		}
		return true
	}
	return false
}

// takeReceive gets a receive WQE for the message, and reports whether there is one. If none is
// posted, it queues an RNR NAK (check_resource in rxe_resp.c).
func (r *responder) takeReceive() bool {
	if r.wqe.valid {
		return true
	}
	id, buffers, fault, ok := r.qp.host.NextReceive()
	if !ok {
		r.nak(wire.RNR(r.qp.cfg.RNRDelayCode))
		return false
	}
	r.wqe.valid, r.wqe.id, r.wqe.fault = true, id, fault
	r.wqe.Set(buffers, &r.qp.sglPool)
	return true
}

func (r *responder) completeReceive(op work.Opcode, last *wire.Packet) {
	m := work.Message{Op: op, Len: r.offset, Solicited: last.Solicited}
	switch {
	case last.Op.Has(wire.HasImm):
		m.With, m.Imm = work.WithImm, last.Imm
	case last.Op.Has(wire.HasInvalidate):
		m.With, m.Imm = work.WithInvalidate, last.Imm
	}
	id := r.wqe.id
	r.wqe.Release(&r.qp.sglPool)
	r.wqe = recvWQE{}
	r.qp.host.CompleteRecv(id, work.Success, m)
}

// queueAck schedules an ACK for everything executed so far: at once if the packet had AckReq, and
// otherwise within ackDelay. A pending NAK is kept, as it acknowledges the same packets.
func (r *responder) queueAck(now mono.Time, ackReq bool) {
	if r.pendingAck == 0 {
		r.pendingAck = wire.Acked
	}
	if ackReq {
		r.qp.sched.wakeControl(r.qp)
	} else {
		r.qp.sched.delayAck(now, r.qp)
	}
}

// nak queues a NAK for the expected PSN, if the connection has such.
func (r *responder) nak(syndrome wire.Syndrome) {
	if r.qp.cfg.Unreliable {
		return
	}
	r.pendingAck = syndrome
	r.startDiscarding()
	r.qp.sched.wakeControl(r.qp)
}

// fatalNAK queues a NAK, after which the queue pair fails with status (do_class_ac_error in
// rxe_resp.c).
func (r *responder) fatalNAK(syndrome wire.Syndrome, status work.Status) {
	r.nak(syndrome)
	r.pendingError = status
}

// fillAck adds the pending ACK or NAK to out, and reports whether the batch had room. It waits
// until all READ and atomic responses have been sent, because a requester takes an ACK that
// overtakes them as a sign of their loss (check_psn in rxe_comp.c).
func (r *responder) fillAck(out *wire.Batch, flow *wire.Flow) bool {
	if r.pendingAck == 0 || r.nextResource < r.resources.Len() {
		return true
	}
	p := wire.Packet{Op: wire.Ack, PSN: r.expected, Syndrome: r.pendingAck, MSN: r.msn}
	if r.pendingAck == wire.Acked {
		p.PSN = r.expected.Add(-1)
	}
	if r.lastWasDuplicate {
		flow = &r.qp.path.noGSO
	}
	if !r.qp.emit(out, flow, &p, true) {
		return false
	}
	r.pendingAck = 0
	if r.pendingError != work.Success {
		r.qp.fail(r.pendingError)
	}
	return true
}

const atomicSize = 8

// A resource is a responder resource: the record of one accepted READ or atomic. It is kept after
// its response was sent, so that a duplicate request can be answered.
type resource struct {
	psn      wire.PSN
	op       wire.Opcode
	atomic   bool // it is answered with original; an atomic write is answered like an empty READ
	addr     uint64
	key      uint32
	length   int
	original uint64 // the value that an atomic found
	msn      uint32

	// Indexes of response packets. Those from next to end are still to be sent, first gets the
	// opcode First, and those before unsent have been sent at least once.
	first, next, end, unsent int
}

func (r *responder) executeRdAtomic(p *wire.Packet) {
	cfg := &r.qp.cfg
	// The oldest resource is reused once its whole response has been sent. Before that, a further
	// request means that the peer has exceeded the agreed limit.
	if r.resources.Len() >= cfg.ResponderResources && r.resources.Len() > 0 {
		if oldest := r.resources.At(0); oldest.unsent == packetsFor(oldest.length, cfg.MTU) {
			r.resources.Drop()
			r.nextResource = max(0, r.nextResource-1)
		}
	}
	if r.resources.Len() >= cfg.ResponderResources {
		r.fatalNAK(wire.NAKInvalidRequest, work.BadResponse)
		return
	}
	res := resource{psn: p.PSN, op: p.Op, addr: p.Addr, key: p.RKey, msn: r.msn + 1}
	if p.Op == wire.ReadRequest && !r.admitRead(&res, p) || p.Op != wire.ReadRequest && !r.runAtomic(&res, p) {
		return
	}
	res.end = packetsFor(res.length, cfg.MTU)
	r.resources.Push(res)
	r.expected = r.expected.Add(res.end)
	r.msn++
	r.pendingAck = 0 // the response acknowledges all before it
	r.qp.sched.wakeResponder(r.qp)
}

func (r *responder) admitRead(res *resource, p *wire.Packet) bool {
	switch maxPayload := r.qp.cfg.MaxPayload; {
	case p.Length > MaxTransfer:
		r.fatalNAK(wire.NAKInvalidRequest, work.BadResponse)
	case p.Length > 0 && r.qp.host.Resolve(p.RKey, p.Addr, p.Length, work.RemoteRead) == nil:
		r.fatalNAK(wire.NAKRemoteAccess, work.LocalAccess)
	case maxPayload != 0 && int(p.Length) > maxPayload:
		r.fatalNAK(wire.NAKRemoteOperation, work.LocalLength)
	default:
		res.length = int(p.Length)
		return true
	}
	return false
}

func (r *responder) runAtomic(res *resource, p *wire.Packet) bool {
	if p.Op == wire.AtomicWrite && (p.Length != atomicSize || len(p.Payload) != atomicSize) { // IBTA oA19-28
		r.fatalNAK(wire.NAKInvalidRequest, work.BadResponse)
		return false
	}
	memory := r.qp.host.Resolve(p.RKey, p.Addr, atomicSize, requiredAccess(p.Op))
	if memory == nil {
		r.fatalNAK(wire.NAKRemoteAccess, work.LocalAccess)
		return false
	}
	if p.Addr%atomicSize != 0 || uintptr(unsafe.Pointer(&memory[0]))%atomicSize != 0 {
		r.fatalNAK(wire.NAKInvalidRequest, work.BadResponse)
		return false
	}
	word := (*uint64)(unsafe.Pointer(&memory[0]))
	var ok bool
	switch p.Op {
	case wire.FetchAdd:
		res.original, ok = dma.FetchAdd(word, p.Value)
	case wire.CompareSwap:
		res.original, ok = dma.CompareSwap(word, p.Compare, p.Value)
	default:
		ok = dma.Store(word, binary.NativeEndian.Uint64(p.Payload))
	}
	if res.atomic = p.Op != wire.AtomicWrite; !ok {
		r.fatalNAK(wire.NAKRemoteAccess, work.LocalAccess)
	}
	return ok
}

// replay answers a duplicate READ or atomic (duplicate_request in rxe_resp.c). A READ is executed
// again, perhaps from its middle. An atomic gets its saved result: executing it again would add
// twice when only the response was lost, and an atomic write would undo later stores. A duplicate
// that matches no resource is stale, and is dropped.
func (r *responder) replay(now mono.Time, p *wire.Packet) {
	mtu := r.qp.cfg.MTU
	for i := range r.resources.Len() {
		res := r.resources.At(i)
		packet := p.PSN.Sub(res.psn)
		if packet < 0 || packet >= packetsFor(res.length, mtu) || res.op != p.Op {
			continue
		}
		end := 1
		if p.Op == wire.ReadRequest {
			offset := packet * mtu
			if p.RKey != res.key || p.Addr != res.addr+uint64(offset) || int64(p.Length) > int64(res.length-offset) {
				return
			}
			end = packet + packetsFor(int(p.Length), mtu)
		}
		if res.next < res.end { // keep the packets that are already due
			packet, end = min(packet, res.next), max(end, res.end)
		}
		res.next, res.end, res.first = packet, end, 0
		// A duplicate READ is a request of its own, so its response starts with First. But rxe,
		// recognised by its clear MigReq bit, fails on a First in the middle of a READ (check_ack
		// in rxe_comp.c), so it gets the original opcodes.
		if p.Migrated {
			res.first = packet
		}
		r.recordReplay(now, p.PSN, res)
		r.nextResource = min(r.nextResource, i)
		r.qp.sched.wakeResponder(r.qp)
		return
	}
}

// recordReplay tells the GSO loss detector each time that the peer starts to retransmit. A
// duplicate with a higher PSN than the one before belongs to the same retransmission.
func (r *responder) recordReplay(now mono.Time, at wire.PSN, res *resource) {
	if !r.lastWasDuplicate || at.Sub(r.replayPSN) <= 0 {
		maxGain := 1
		if res.end == 1 { // all one-packet responses are resent without GSO
			maxGain = r.expected.Sub(at) + 1
		}
		r.gsoLoss.recordLoss(now, at, maxGain, r.qp.path)
	}
	r.replayPSN, r.lastWasDuplicate = at, true
}

var readResponseOpcodes = [4]wire.Opcode{
	wire.ReadResponseMiddle, wire.ReadResponseFirst, wire.ReadResponseLast, wire.ReadResponseOnly,
}

// fill adds READ and atomic responses to out, up to one quantum.
func (r *responder) fill(now mono.Time, out *wire.Batch) stopReason {
	if r.qp.yieldsToRequester() {
		return stopQuantum
	}
	r.qp.meterRate(now)
	p := wire.Packet{Syndrome: wire.Acked}
	for used := 0; r.nextResource < r.resources.Len(); {
		res := r.resources.At(r.nextResource)
		switch {
		case res.next == res.end:
			r.nextResource++
			continue
		case used >= quantum:
			return stopQuantum
		case r.qp.pacer.limited && r.qp.mustWait(now):
			return stopIdle
		}
		resend := res.next < res.unsent
		flow := r.qp.path.flow(now)
		if resend && res.end == 1 { // it may answer a loss probe, so it must not depend on GSO
			flow = &r.qp.path.noGSO
		}
		switch built := r.buildResponse(&p, res); {
		case built && r.qp.emit(out, flow, &p, r.qp.trustsMemory(resend)):
		case built && !out.Unreadable():
			return stopBatchFull
		case resend:
			// This may be a late duplicate of a READ that succeeded, whose region has since been
			// deregistered. So the queue pair does not fail, and only a peer that still waits for
			// the READ acts on the NAK.
			if !r.qp.emit(out, &r.qp.path.noGSO, &wire.Packet{Op: wire.Ack, PSN: p.PSN, Syndrome: wire.NAKRemoteAccess}, true) {
				return stopBatchFull
			}
			res.next = res.end
			continue
		default:
			r.nextResource, r.expected = r.resources.Len(), p.PSN
			r.fatalNAK(wire.NAKRemoteAccess, work.LocalAccess)
			return stopIdle
		}
		if r.qp.pacer.limited {
			r.qp.recordPaced(now, &p)
		}
		res.next++
		res.unsent = max(res.unsent, res.next)
		used += max(minPacketCost, len(p.Payload))
	}
	if r.pendingAck != 0 {
		r.qp.sched.wakeControl(r.qp)
	}
	return stopIdle
}

// buildResponse makes p the next packet of res. It returns false if the region has been
// deregistered.
func (r *responder) buildResponse(p *wire.Packet, res *resource) bool {
	p.PSN, p.MSN, p.Payload = res.psn.Add(res.next), res.msn, nil
	if res.atomic {
		p.Op, p.Value = wire.AtomicAck, res.original
		return true
	}
	p.Op = readResponseOpcodes[opcodeIndex(res.next == res.first, res.next == res.end-1)]
	offset := res.next * r.qp.cfg.MTU
	size := min(res.length-offset, r.qp.cfg.MTU)
	if size > 0 {
		p.Payload = r.qp.host.Resolve(res.key, res.addr+uint64(offset), uint32(size), work.RemoteRead)
	}
	return len(p.Payload) == size
}
