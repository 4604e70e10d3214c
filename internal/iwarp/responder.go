package iwarp

import (
	"math"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/sgl"
)

// A recvWQE is a work queue element taken from the receive queue.
type recvWQE struct {
	valid bool // false while the responder holds no WQE
	id    uint64
	sgl.List
	received int
	fault    work.Status // a local error, reported when a SEND uses the WQE
	status   work.Status // set if this WQE caused the connection to fail
}

// An incomingWrite is the WRITE in progress.
type incomingWrite struct {
	active bool
	length uint32 // of the next WRITE, if a Verbena peer has announced it
	key    uint32
	addr   uint64 // where the next frame must go
	// A frame may end inside an aligned word. That word's first bytes wait here for the
	// rest, so that a program which polls it never sees it half written.
	held  int
	bytes [wordSize - 1]byte
}

const wordSize = 8

// A response is what is owed for one READ or atomic.
type response struct {
	atomic bool
	// A READ's memory, or an atomic's identifier and the value that it found.
	key  uint32
	addr uint64

	length   int
	sinkKey  uint32
	sinkAddr uint64
}

// A responder is the half of a connection that executes the peer's requests.
type responder struct {
	conn     *Conn
	executed uint32 // counts RDMAP messages
	consumed uint32 // counts receives
	wqe      recvWQE
	write    incomingWrite

	responses fifo.Queue[response]
	offset    int // bytes of the oldest that have been sent
	goesFirst bool
}

func (r *responder) receiveWrite(f frame) fault {
	w, key, addr, size := &r.write, f.stag(), f.taggedOffset(), len(f)-taggedHeader
	if w.active && (key != w.key || addr != w.addr) {
		return violation(outOfBounds)
	}
	// The bytes that were held go in front of the payload, in place of the header's end.
	data, start, last := f[taggedHeader-w.held:], addr-uint64(w.held), f.last()
	if w.held > 0 {
		copy(data, w.bytes[:w.held])
	}
	// An empty WRITE needs no valid key (RFC 5041). One whose length was announced is checked to
	// its end, so that a bad one changes no memory. Every frame is checked, because the region
	// may be deregistered meanwhile.
	if len(data) > 0 {
		memory := r.conn.host.Resolve(key, start, max(uint32(len(data)), w.length), work.RemoteWrite)
		if w.held = 0; !last {
			w.held = copy(w.bytes[:], data[len(data)-min(len(data), int((addr+uint64(size))%wordSize)):])
		}
		if memory == nil || !dma.Place(memory, data[:len(data)-w.held]) {
			return denied(invalidSink)
		}
	}
	w.active, w.length, w.key, w.addr = !last, 0, key, addr+uint64(size)
	r.conn.Stats.BytesReceived += uint64(size)
	if r.conn.control.progress = true; last {
		r.executed++
	}
	return fault{}
}

// takeReceive gets a WQE for the message in progress. Without one, it returns a fault, or pauses.
func (r *responder) takeReceive() (ok bool, _ fault) {
	c, wqe := r.conn, &r.wqe
	if wqe.valid {
		return true, fault{}
	}
	id, buffers, status, ok := c.host.NextReceive()
	if !ok && c.extended() { // it had no credit
		return false, violation(noBuffer)
	}
	if !ok {
		c.host.WatchReceives()
		id, buffers, status, ok = c.host.NextReceive() // one may have come before the watch began
	}
	if c.paused = !ok; ok {
		wqe.valid, wqe.id, wqe.fault = true, id, status
		wqe.Set(buffers, &c.sglPool)
		r.consumed++
	}
	return ok, fault{}
}

// sink checks a frame of a SEND against its receive.
func (r *responder) sink(f frame, size int) (*sgl.List, int, fault) {
	wqe := &r.wqe
	switch ok, flaw := r.takeReceive(); {
	case !ok:
		return nil, 0, flaw
	case f.messageOffset() != uint32(wqe.received):
		return nil, 0, violation(wrongOffset)
	case wqe.fault != work.Success:
		wqe.status = wqe.fault
		return nil, 0, fault{localFailure, wqe.status}
	case size > min(wqe.Len(), MaxTransfer)-wqe.received:
		wqe.status = work.LocalLength
		return nil, 0, fault{tooLong, wqe.status}
	}
	return &wqe.List, wqe.received, fault{}
}

func (r *responder) placed(f frame, size int) fault {
	if r.wqe.received += size; !f.last() {
		return fault{}
	}
	op := f.opcode()
	m := work.Message{Op: work.Recv, Len: uint32(r.wqe.received), Solicited: op.solicits()}
	switch {
	case op.carriesImm():
		m.With, m.Imm = work.WithImm, f.ulp()
	case !op.invalidates():
	case r.conn.host.Invalidate(f.ulp()):
		m.With, m.Imm = work.WithInvalidate, f.ulp()
	default:
		r.wqe.status = work.LocalAccess
		return denied(cannotInvalidate)
	}
	r.completeReceive(m)
	return fault{}
}

func (r *responder) receiveImmediate(op opcode, payload []byte) fault {
	if r.wqe.valid {
		return violation(unexpectedOpcode) // inside a SEND
	}
	ok, flaw := r.takeReceive()
	if ok {
		r.completeReceive(work.Message{
			Op: work.RecvWriteImm, With: work.WithImm, Imm: be.Uint32(payload), Len: be.Uint32(payload[4:]), Solicited: op.solicits(),
		})
	}
	return flaw
}

func (r *responder) completeReceive(m work.Message) {
	id := r.wqe.id
	r.wqe.Release(&r.conn.sglPool)
	r.wqe = recvWQE{}
	r.executed++
	r.conn.host.CompleteRecv(id, work.Success, m)
}

func (r *responder) receiveRead(payload []byte) fault {
	length, key, addr := be.Uint32(payload[12:]), be.Uint32(payload[16:]), be.Uint64(payload[20:])
	switch {
	case r.responses.Len() == MaxReads, length > MaxTransfer:
		return violation(invalidRequest)
	case length > 0 && r.conn.host.Resolve(key, addr, length, work.RemoteRead) == nil:
		return denied(invalidSource)
	}
	r.responses.Push(response{key: key, addr: addr, length: int(length), sinkKey: be.Uint32(payload), sinkAddr: be.Uint64(payload[4:])})
	r.executed++
	return fault{}
}

func (r *responder) receiveAtomic(payload []byte) fault {
	operation, id, key, addr := be.Uint32(payload), be.Uint32(payload[4:]), be.Uint32(payload[8:]), be.Uint64(payload[12:])
	value, valueMask, compare, compareMask := be.Uint64(payload[20:]), be.Uint64(payload[28:]), be.Uint64(payload[36:]), be.Uint64(payload[44:])
	adds := operation == atomicFetchAdd && valueMask == 0
	if swaps := operation == atomicCompareSwap && valueMask&compareMask == math.MaxUint64; !adds && !swaps || r.responses.Len() == MaxReads {
		return violation(invalidRequest)
	}
	memory := r.conn.host.Resolve(key, addr, atomicSize, work.RemoteAtomic)
	if memory == nil {
		return denied(invalidSource)
	}
	word := unsafe.Pointer(&memory[0])
	if addr%atomicSize != 0 || uintptr(word)%atomicSize != 0 {
		return violation(invalidRequest)
	}
	res := response{key: id}
	if adds {
		res.addr, res.atomic = dma.FetchAdd((*uint64)(word), value)
	} else {
		res.addr, res.atomic = dma.CompareSwap((*uint64)(word), compare, value)
	}
	if !res.atomic {
		return denied(invalidSource)
	}
	r.responses.Push(res)
	r.executed++
	return fault{}
}

// fill adds responses to the output, until so many are left. It reports false if that is full.
func (r *responder) fill(leave int) (room bool) {
	out := &r.conn.out
	for r.responses.Len() > leave {
		res := r.responses.At(0)
		size, fits := out.next(res.length - r.offset)
		switch {
		case !fits:
			return false
		case res.atomic:
			payload := out.begin(opAtomicResponse, atomicResponseSize, 0)
			be.AppendUint64(be.AppendUint32(payload[:0], res.key), res.addr)
			out.end()
		case !r.fillRead(res, size):
			r.responses, r.offset = fifo.Queue[response]{}, 0
			r.conn.terminate(denied(invalidSource))
			return true
		}
		if r.offset += size; r.offset == res.length {
			r.offset = 0
			r.responses.Drop()
		}
	}
	return true
}

// fillRead adds one frame of a READ response, unless the region has been deregistered or unmapped.
func (r *responder) fillRead(res *response, size int) bool {
	out := &r.conn.out
	out.beginTagged(opReadResponse, size, r.offset+size == res.length, res.sinkKey, res.sinkAddr+uint64(r.offset))
	if size > 0 {
		data := r.conn.host.Resolve(res.key, res.addr+uint64(r.offset), uint32(size), work.RemoteRead)
		if data == nil || !out.add(data) {
			return false
		}
	}
	out.endData(size)
	return true
}
