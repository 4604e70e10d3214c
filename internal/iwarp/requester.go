package iwarp

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/sgl"
)

// anySTag stands where a key is needed but opens nothing: for empty messages, and as the sink of
// our READs, whose responses come in order. Some cards take 0 for a privileged key.
const anySTag = 1

// A peer that is idle gets the first quarter of a large batch ahead, and works on it while the rest is
// framed. Otherwise the two ends would take turns, with all requests at one of them.
const minHeadStart, headStartShare = 32 << 10, 4

// A sendWQE is a work queue element of the send queue.
type sendWQE struct {
	work.Request
	sgl.List
	status   work.Status // other than Success if it is to fail in its turn
	answered bool        // a READ or an atomic has its result
	end      uint32      // how many messages were sent, once all of its own were
}

// A fetch is a READ or an atomic that awaits its response.
type fetch struct {
	end uint32 // how many messages were sent, with this one
	wqe uint32 // how many WQEs came before its own
}

// A requester is the half of a connection that sends the program's requests.
type requester struct {
	conn    *Conn
	queue   fifo.Queue[sendWQE]
	retired uint32 // WQEs that have left the queue
	next    int    // the WQEs before this one have been sent
	offset  int    // and so have this many of its bytes
	waiting bool   // it cannot be sent until the peer answers

	sent, acked uint32 // count RDMAP messages

	fetches  fifo.Queue[fetch]
	received int // bytes of the oldest one's response

	credits, creditsUsed uint32    // count the peer's receives
	starvedAt            mono.Time // since when the next WQE has lacked a credit, or zero
}

// ahead reports whether the counter a is past b.
func ahead(a, b uint32) bool { return int32(a-b) > 0 }

func (r *requester) post(request *work.Request, buffers []work.Buffer, fault work.Status) {
	c, wqe := r.conn, r.queue.Add()
	wqe.Request, wqe.status = *request, fault
	wqe.Set(buffers, &c.sglPool)
	switch op := wqe.Op; {
	case fault != work.Success:
	case wqe.Len() > MaxTransfer, op.IsAtomic() && wqe.Len() != atomicSize:
		wqe.status = work.LocalLength
	case !c.extended() && (op.IsAtomic() || op == work.WriteImm || op == work.SendImm || op == work.Read && c.cfg.Reads == 0):
		wqe.status = work.RemoteInvalidRequest
	}
}

func (r *requester) mayFill() bool { return r.next < r.queue.Len() && !r.waiting }

// fill adds requests to the output. It reports false if that is full.
func (r *requester) fill(now mono.Time) (room bool) {
	c, peerIdle := r.conn, r.next == 0
	for room = true; room && r.next < r.queue.Len() && !r.waiting; {
		if peerIdle && c.out.size >= minHeadStart && headStartShare*r.next >= r.queue.Len() {
			break
		}
		wqe := r.queue.At(r.next)
		if r.waiting = wqe.status != work.Success || r.offset == 0 && !r.mayStart(now, wqe); !r.waiting {
			room = r.fillFrame(wqe)
		}
	}
	r.retire()
	return room && !c.failed
}

// finishMessage is fill for the message in progress alone.
func (r *requester) finishMessage() (room bool) {
	for room = true; room && r.offset > 0 && r.queue.At(r.next).status == work.Success; {
		room = r.fillFrame(r.queue.At(r.next))
	}
	return room
}

func (r *requester) mayStart(now mono.Time, wqe *sendWQE) bool {
	switch c := r.conn; {
	case wqe.Flags&work.Fence != 0 && r.fetches.Len() > 0:
		return false
	case wqe.Op.Fetches():
		return r.fetches.Len() < c.cfg.Reads
	case wqe.Op == work.Write, !c.extended(), ahead(r.credits, r.creditsUsed):
		r.starvedAt = 0
		return true
	case r.starvedAt == 0:
		r.starvedAt = now
		c.Stats.NotReady++
	}
	return false
}

// NotReadyFor returns for how long the oldest request has waited for the peer to post a receive,
// or for a dialer to speak first.
func (c *Conn) NotReadyFor(now mono.Time) time.Duration {
	switch r := &c.req; {
	case c.failed:
	case !c.established:
		return now.Sub(c.keepalive.heardAt)
	case r.starvedAt != 0 && r.next == 0:
		return now.Sub(r.starvedAt)
	}
	return 0
}

// fillFrame adds wqe's next frame, and reports whether there was room.
func (r *requester) fillFrame(wqe *sendWQE) bool {
	c, left := r.conn, wqe.Len()-r.offset
	if wqe.Op.Fetches() {
		left = 0
	}
	size, fits := c.out.next(left)
	last := size == left
	switch {
	case !fits:
		return false
	case wqe.Op.Fetches():
		r.fillFetch(wqe)
		r.finish(wqe)
		return true
	case wqe.Op.IsSend():
		c.out.beginUntagged(sendOpcode(wqe), size, last, wqe.ulp(), r.offset)
	default:
		if r.offset == 0 && !last && c.extended() {
			c.fillWriteLength(wqe.Len())
		}
		c.out.beginTagged(opWrite, size, last, wqe.RKey, wqe.RemoteAddr+uint64(r.offset))
	}
	for at, end := r.offset, r.offset+size; at < end; {
		data := wqe.SegmentFrom(at)
		data = data[:min(len(data), end-at)]
		if at += len(data); !c.out.add(data) {
			wqe.status = work.LocalProtection
			return true
		}
	}
	c.out.endData(size)
	if r.offset += size; last {
		r.finish(wqe)
	}
	return true
}

func sendOpcode(wqe *sendWQE) opcode {
	plain, solicited := opSend, opSendSolicited
	switch wqe.Op {
	case work.SendImm:
		plain, solicited = opSendImm, opSendImmSolicited
	case work.SendInvalidate:
		plain, solicited = opSendInvalidate, opSendSolicitedInvalidate
	case work.WriteImm:
		plain, solicited = opImmediate, opImmediateSolicited
	}
	if wqe.Flags&work.Solicited != 0 {
		return solicited
	}
	return plain
}

func (wqe *sendWQE) ulp() uint32 {
	if wqe.Op == work.Send {
		return 0
	}
	return wqe.Imm
}

// finish follows the last frame of wqe's data.
func (r *requester) finish(wqe *sendWQE) {
	c := r.conn
	switch r.sent++; {
	case wqe.Op == work.WriteImm:
		payload := c.out.begin(sendOpcode(wqe), immediateSize, 0)
		be.PutUint64(payload, uint64(wqe.Imm)<<32|uint64(wqe.Len()))
		c.out.end()
		r.sent++
		r.creditsUsed++
	case wqe.Op.IsSend():
		c.out.nextMSN[sendQueue]++
		r.creditsUsed++
	}
	wqe.end, r.offset = r.sent, 0
	r.next++
	if c.extended() && wqe.Flags&(work.Signaled|work.Lazy) == work.Signaled && !wqe.Op.Fetches() {
		c.control.wantAck = true
	}
}

func (r *requester) fillFetch(wqe *sendWQE) {
	out := &r.conn.out
	r.fetches.Push(fetch{end: r.sent + 1, wqe: r.retired + uint32(r.next)})
	if wqe.Op == work.Read {
		b := be.AppendUint64(be.AppendUint32(out.begin(opReadRequest, readRequestSize, 0)[:0], anySTag), 0)
		be.AppendUint64(be.AppendUint32(be.AppendUint32(b, uint32(wqe.Len())), wqe.RKey), wqe.RemoteAddr)
		out.end()
		return
	}
	// The masks make these InfiniBand's atomics: one field of 64 bits, and all of it compared.
	operation, valueMask := uint32(atomicFetchAdd), uint64(0)
	if wqe.Op == work.CompareSwap {
		operation, valueMask = atomicCompareSwap, math.MaxUint64
	}
	b := out.begin(opAtomicRequest, atomicRequestSize, 0)[:0]
	b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, operation), r.sent+1), wqe.RKey)
	for _, word := range [...]uint64{wqe.RemoteAddr, wqe.Value, valueMask, wqe.Compare, math.MaxUint64} {
		b = be.AppendUint64(b, word)
	}
	out.end()
}

// Sent says that the socket has taken all of the last Fill. With a peer that is not Verbena, that
// completes its sends and writes, and is a sign of life.
//
// An empty READ is the standard way to learn that they have landed. But siw answers one that has
// had to queue from the memory of an earlier request, or ends the connection
// (siw_qp_sq_proc_tx in siw_qp_tx.c).
func (c *Conn) Sent(now mono.Time) {
	if !c.extended() && !c.failed {
		c.keepalive.recordHeard(now)
		c.req.acked = c.req.sent
		c.req.retire()
	}
}

// acknowledge takes the news that so many messages have been executed.
func (r *requester) acknowledge(messages uint32) {
	if ahead(messages, r.acked) {
		r.acked = messages
	}
	r.waiting = false
	r.retire()
}

// retire completes the oldest requests, as far as they are over.
func (r *requester) retire() {
	c := r.conn
	for ; r.next > 0; r.next-- {
		wqe := r.queue.At(0)
		if ahead(wqe.end, r.acked) || wqe.Op.Fetches() && !wqe.answered {
			return
		}
		if wqe.Flags&work.Signaled != 0 {
			c.host.CompleteSend(wqe.ID, work.Success, wqe.Op, uint32(wqe.Len()))
		}
		wqe.Release(&c.sglPool)
		r.queue.Drop()
		r.retired++
	}
	if r.queue.Len() > 0 && r.queue.At(0).status != work.Success {
		c.fail(r.queue.At(0).status)
	}
}

// failOldest fails the connection, and gives status to the oldest request if there is one.
func (r *requester) failOldest(status work.Status) {
	if r.queue.Len() > 0 {
		r.queue.At(0).status = status
	}
	r.conn.fail(status)
}

// fetching returns the WQE that the next response is for.
func (r *requester) fetching() *sendWQE { return r.queue.At(int(r.fetches.At(0).wqe - r.retired)) }

// sink checks a frame of a READ response against the READ, so no key of ours is involved.
func (r *requester) sink(f frame, size int) (*sgl.List, int, fault) {
	if r.fetches.Len() == 0 || r.fetching().Op != work.Read {
		return nil, 0, violation(unexpectedOpcode)
	}
	list := &r.fetching().List
	left := list.Len() - r.received
	if size > left || f.last() && size < left || size > 0 && (f.stag() != anySTag || f.taggedOffset() != uint64(r.received)) {
		return nil, 0, violation(outOfBounds)
	}
	return list, r.received, fault{}
}

func (r *requester) placed(f frame, size int) {
	if r.received += size; f.last() {
		r.endFetch()
	}
}

func (r *requester) receiveAtomicResponse(payload []byte) fault {
	if r.fetches.Len() == 0 || !r.fetching().Op.IsAtomic() || be.Uint32(payload) != r.fetches.At(0).end {
		return violation(unexpectedOpcode)
	}
	original := payload[4:]
	binary.NativeEndian.PutUint64(original, be.Uint64(original))
	if wqe := r.fetching(); !wqe.Scatter(0, original) {
		wqe.status = unusableBuffer.status
		return unusableBuffer
	}
	r.endFetch()
	return fault{}
}

// endFetch also acknowledges all before the oldest fetch, as the peer executes in order.
func (r *requester) endFetch() {
	r.fetching().answered, r.received = true, 0
	r.acknowledge(r.fetches.Pop().end)
}
