package iwarp

import (
	"encoding/binary"

	"github.com/verbena-rdma/verbena/internal/crc"
	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/sgl"
)

const (
	// From minPlacement bytes on, a payload is summed and copied in one pass.
	minPlacement = 512
	// From minDirect bytes on, a payload is worth a read into two buffers, to save its copy.
	minDirect = 32 << 10
)

// A placement is a frame whose payload goes to its destination before its CRC is known. That
// is safe for a SEND or a READ response, as nobody may look at its buffer before it completes.
// A WRITE's memory may be polled at any word, so it waits for the CRC, and is stored in order.
type placement struct {
	active       bool
	header       [untaggedHeader]byte
	list         sgl.List
	offset, left int // of the payload that is still to come
	size         int
	sum          uint32
}

// Receive takes the next bytes of the stream, and may change them. It returns how many it is
// done with. The owner gives it the rest again, with more behind them.
func (c *Conn) Receive(now mono.Time, data []byte) (used int) {
	for c.paused = false; c.takesInput(); {
		rest, n := data[used:], 0
		if c.placement.active {
			n = c.place(rest)
		} else if len(rest) >= lengthSize {
			n = c.receiveFrame(rest)
		}
		if used += n; n == 0 && c.takesInput() {
			c.midFrame = c.placement.active || len(rest) > 0 && !c.paused
			c.keepalive.recordHeard(now)
			c.scheduleAck(now)
			return used
		}
	}
	c.keepalive.recordHeard(now) // the responses before a Terminate may take long
	return len(data)
}

func (c *Conn) takesInput() bool { return !c.failed && !c.fault.any() && c.PeerEnding == Connected }

// Paused reports whether input waits for a receive to be posted. Only a peer that is not
// Verbena can cause that. The standard would end the connection.
func (c *Conn) Paused() bool { return c.paused }

// MidMessage reports whether the stream would be cut short if it ended here.
func (c *Conn) MidMessage() bool {
	return c.midFrame || c.resp.wqe.valid || c.resp.write.active || c.req.received > 0
}

// receiveFrame handles the frame at the start of data, and returns how many bytes it took.
func (c *Conn) receiveFrame(data []byte) int {
	f := frame(data)
	length := f.length()
	if length >= minPlacement && len(data) >= untaggedHeader && f.opcode() != opWrite {
		if n := c.startPlacement(f); n > 0 || c.paused {
			return n
		}
	}
	end := padded(length)
	if len(data) < end+crcSize {
		return 0
	}
	var flaw fault
	if c.cfg.CRC && crc.Castagnoli(0, data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		flaw = c.badCRC()
	} else if flaw = c.checkHeader(f); !flaw.any() {
		flaw = c.execute(f[:length])
	}
	if c.paused {
		return 0
	}
	c.endFrame(f, flaw)
	return end + crcSize
}

func (c *Conn) badCRC() fault {
	c.Stats.BadCRCs++
	return violation(BadCRC)
}

func (c *Conn) endFrame(f frame, flaw fault) {
	c.Stats.FramesReceived++
	c.badStart = c.badStart || !c.established && flaw.any()
	if c.established = true; flaw.any() {
		c.terminate(flaw)
	} else if format := &formats[f.opcode()]; format.header == untaggedHeader && f.last() {
		c.expectedMSN[format.queue]++
	}
}

// checkHeader checks what holds for all frames of an opcode. Four bytes of f are enough for
// a frame that is too short for its header.
func (c *Conn) checkHeader(f frame) fault {
	op, length := f.opcode(), f.length()
	switch format := &formats[op]; {
	case length < taggedHeader || length < format.header:
		return violation(invalidRequest)
	case f[2]&ddpVersionMask != ddpVersion:
		return violation(wrongDDP)
	case f[3]&rdmapMask != rdmapVersion:
		return violation(wrongRDMAP)
	case format.header == 0, op > opTerminate && !c.extended(), (f[2]&ddpTagged != 0) != (format.header == taggedHeader):
		return violation(unexpectedOpcode)
	case format.header == taggedHeader, op == opTerminate: // which ends the connection in any case
	case f.queueNumber() != uint32(format.queue):
		return violation(wrongQueue)
	case f.msn() != c.expectedMSN[format.queue]:
		return violation(wrongMSN)
	case format.payload != 0 && (length != untaggedHeader+format.payload || !f.last() || f.messageOffset() != 0):
		return violation(invalidRequest)
	}
	return fault{}
}

// execute handles a whole frame, whose CRC and header are good.
func (c *Conn) execute(f frame) fault {
	op := f.opcode()
	payload := f[formats[op].header:]
	switch op {
	case opWrite:
		return c.resp.receiveWrite(f)
	case opControl:
		return c.receiveControl(f.ulp(), payload)
	case opReadRequest:
		return c.resp.receiveRead(payload)
	case opAtomicRequest:
		return c.resp.receiveAtomic(payload)
	case opAtomicResponse:
		return c.req.receiveAtomicResponse(payload)
	case opImmediate, opImmediateSolicited:
		return c.resp.receiveImmediate(op, payload)
	case opTerminate:
		return c.receiveTerminate(payload)
	}
	list, offset, flaw := c.sink(f, len(payload))
	switch {
	case list == nil:
		return flaw
	case !list.Scatter(offset, payload):
		return c.blameBuffer(f)
	}
	return c.placed(f, len(payload))
}

// sink returns where the payload of a SEND or a READ response goes, or else nil.
func (c *Conn) sink(f frame, size int) (list *sgl.List, offset int, flaw fault) {
	if f.opcode() == opReadResponse {
		return c.req.sink(f, size)
	}
	return c.resp.sink(f, size)
}

// placed accounts for a payload that is in its sink, and whose CRC is good.
func (c *Conn) placed(f frame, size int) fault {
	c.Stats.BytesReceived += uint64(size)
	if f.opcode() == opReadResponse {
		c.req.placed(f, size)
		return fault{}
	}
	return c.resp.placed(f, size)
}

// blameBuffer is for a sink whose memory has vanished.
func (c *Conn) blameBuffer(f frame) fault {
	if f.opcode() == opReadResponse {
		c.req.fetching().status = unusableBuffer.status
	} else {
		c.resp.wqe.status = unusableBuffer.status
	}
	return unusableBuffer
}

// startPlacement takes f's header if its payload can be placed, and returns the header's size.
// A header that seems wrong may only be damaged, so its frame waits for the CRC.
func (c *Conn) startPlacement(f frame) int {
	op := f.opcode()
	if op != opReadResponse && !op.isSend() || c.checkHeader(f).any() {
		return 0
	}
	header := formats[op].header
	size := f.length() - header
	list, offset, _ := c.sink(f, size)
	if list == nil {
		return 0
	}
	c.placement = placement{true, [untaggedHeader]byte(f), *list, offset, size, size, crc.Castagnoli(0, f[:header])}
	return header
}

// place continues a placement, and returns how many bytes it took.
func (c *Conn) place(data []byte) int {
	p := &c.placement
	if p.left > 0 {
		dst := p.list.SegmentFrom(p.offset)
		n := min(len(data), len(dst), p.left)
		var ok bool
		if c.cfg.CRC {
			p.sum, ok = dma.CopyCastagnoli(p.sum, dst, data[:n])
		} else {
			ok = dma.Copy(dst, data[:n])
		}
		c.advance(n, ok)
		return n
	}
	pad := -p.size & 3
	if len(data) < pad+crcSize {
		return 0
	}
	f := frame(p.header[:])
	if p.active, p.list = false, (sgl.List{}); c.cfg.CRC && crc.Castagnoli(p.sum, data[:pad]) != binary.LittleEndian.Uint32(data[pad:]) {
		c.endFrame(f, c.badCRC())
	} else {
		c.endFrame(f, c.placed(f, p.size))
	}
	return pad + crcSize
}

func (c *Conn) advance(n int, ok bool) {
	p := &c.placement
	if p.offset, p.left = p.offset+n, p.left-n; !ok {
		c.terminate(c.blameBuffer(p.header[:]))
	}
	c.control.progress = c.control.progress || n > 0
}

// Destination returns the memory that the next bytes of the stream belong in, or nil. The owner
// may read straight into it, and then calls Placed. It is good until any other call.
func (c *Conn) Destination() []byte {
	p := &c.placement
	if !p.active || p.left == 0 || p.size < minDirect {
		return nil
	}
	dst := p.list.SegmentFrom(p.offset)
	if dst = dst[:min(len(dst), p.left)]; len(dst) < min(p.left, minDirect/2) {
		return nil // a short segment, with more to come
	}
	return dst
}

// Placed takes the start of a Destination that the owner has filled. Receive follows.
func (c *Conn) Placed(data []byte) {
	ok := true
	if p := &c.placement; c.cfg.CRC {
		p.sum, ok = dma.Castagnoli(p.sum, data)
	}
	c.advance(len(data), ok)
}
