package iwarp

import (
	"encoding/binary"

	"github.com/verbena-rdma/verbena/internal/crc"
	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/mono"
)

const (
	// reserve is the room that Fill keeps for short frames, so that those always fit.
	reserve = 512
	// MinFill is the least room that Fill needs.
	MinFill = MaxFrame + reserve
)

// An output puts frames in the buffer of one Fill.
//
// Payloads are copied there, in the pass that sums them. So a CRC is of the bytes that are
// really sent, even if their owner is changing them. And a socket that is full holds on to no
// registered memory.
type output struct {
	crc        bool
	maxPayload int
	nextMSN    [queues]uint32
	stats      *Stats

	buf    []byte
	size   int // of the frames that have ended
	length int // of the frame in progress, so far
	sum    uint32
}

// HasData reports whether Fill may have requests or responses.
func (c *Conn) HasData() bool {
	return c.established && !c.failed && (c.fault.any() || c.nudge.due || c.resp.responses.Len() > 0 || c.req.mayFill())
}

// HasOutput reports whether Fill may have anything.
func (c *Conn) HasOutput() bool { return !c.finished && (c.HasData() || c.control.due()) }

// Fill puts whole frames in buf, and returns their size. The owner must send them all, and then call Sent.
func (c *Conn) Fill(now mono.Time, buf []byte) (size int) {
	if c.finished || !c.established && c.control.farewell == Connected {
		return 0
	}
	c.out.buf, c.out.size = buf, 0
	if c.control.greet {
		c.fillGreeting()
	}
	if !c.failed {
		c.fillNudge()
		c.fillData(now)
	}
	switch {
	case !c.failed && c.fault.any() && c.resp.responses.Len() == 0:
		c.fillTerminate()
	case c.extended():
		c.fillControl(now)
	}
	c.out.buf = nil
	return c.out.size
}

// fillData lets requests and responses go first in turn. Except between Verbena ends, a message
// that has begun must end before another does (siw_get_hdr in siw_qp_rx.c).
func (c *Conn) fillData(now mono.Time) {
	room := true
	switch c.resp.goesFirst = !c.resp.goesFirst; {
	case c.extended():
	case c.resp.offset > 0:
		room, c.resp.goesFirst = c.resp.fill(c.resp.responses.Len()-1), false
	case c.req.offset > 0:
		room = c.req.finishMessage()
		c.resp.goesFirst = c.req.offset == 0
	}
	if !room || c.resp.goesFirst && !c.resp.fill(0) || !c.fault.any() && !c.req.fill(now) {
		return
	}
	c.resp.fill(0)
}

// next returns the payload of a message's next frame, when so many bytes are left. It reports
// false if that frame does not fit.
func (o *output) next(left int) (size int, fits bool) {
	size = min(left, o.maxPayload)
	return size, len(o.buf)-o.size >= size+reserve
}

// beginTagged and beginUntagged start a frame of data, for add and then endData.
func (o *output) beginTagged(op opcode, size int, last bool, stag uint32, offset uint64) {
	frame(o.buf[o.size:]).putTagged(op, size, last, stag, offset)
	o.sumHeader(taggedHeader)
}

func (o *output) beginUntagged(op opcode, size int, last bool, ulp uint32, offset int) {
	frame(o.buf[o.size:]).putUntagged(op, size, last, ulp, o.nextMSN[sendQueue], offset)
	o.sumHeader(untaggedHeader)
}

func (o *output) sumHeader(size int) {
	if o.length, o.sum = size, 0; o.crc {
		o.sum = crc.Castagnoli(0, o.buf[o.size:][:size])
	}
}

// add appends to the payload, and reports whether the memory could be read. If not, the frame
// is abandoned.
func (o *output) add(data []byte) (ok bool) {
	dst := o.buf[o.size+o.length:]
	if o.length += len(data); !o.crc {
		return dma.Copy(dst, data)
	}
	o.sum, ok = dma.CopyCastagnoli(o.sum, dst, data)
	return ok
}

func (o *output) endData(payload int) {
	if pad := o.buf[o.size:][o.length:padded(o.length)]; len(pad) > 0 {
		if clear(pad); o.crc {
			o.sum = crc.Castagnoli(o.sum, pad)
		}
		o.length += len(pad)
	}
	o.stats.BytesSent += uint64(payload)
	o.seal()
}

// begin starts a message of one short, untagged frame. The caller fills in the payload that it
// returns, and calls end.
func (o *output) begin(op opcode, size int, ulp uint32) (payload []byte) {
	f, msn := frame(o.buf[o.size:]), &o.nextMSN[formats[op].queue]
	f.putUntagged(op, size, true, ulp, *msn, 0)
	*msn++
	o.length = untaggedHeader + size
	return f[untaggedHeader:o.length]
}

func (o *output) end() {
	o.sumHeader(o.length)
	o.seal()
}

func (o *output) seal() {
	binary.LittleEndian.PutUint32(o.buf[o.size+o.length:], o.sum)
	o.size += o.length + crcSize
	o.stats.FramesSent++
}
