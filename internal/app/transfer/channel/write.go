package channel

import (
	"encoding/binary"
	"errors"
)

var errFinished = errors.New("the stream is already finished")

// outbound is this end's stream. Record n is built in slot n%slots of our ring,
// and written to the same slot of the peer's.
type outbound struct {
	*sealer
	ring []byte

	// A slot is reused only when both are free. A credit alone might be forged, and
	// then new plain text would lie in a buffer that is still being sent.
	written, credits    chan struct{} // a token for each free slot: ours, and the peer's
	confirmed, declined chan struct{}

	limiter
	recordSize int
	record     []byte // the one being built, or nil
	finished   bool
}

func (o *outbound) init() {
	o.written, o.credits = make(chan struct{}, slots), make(chan struct{}, slots)
	o.confirmed, o.declined = make(chan struct{}, 1), make(chan struct{}, 1)
	o.recordSize = RecordSize
	for range slots {
		o.written <- struct{}{}
		o.credits <- struct{}{}
	}
}

func (s *sealer) slotOffset() int { return int(s.records%slots) * slotSize }

// Buffer returns registered memory for the stream's next bytes: what is left of
// the current record, and never none. Commit says how much of it was filled.
func (c *Channel) Buffer() ([]byte, error) {
	o := &c.out
	if o.finished {
		return nil, errFinished
	}
	if o.record == nil {
		if _, err := take(c, o.credits); err != nil {
			return nil, err
		}
		if _, err := take(c, o.written); err != nil {
			return nil, err
		}
		o.record = o.ring[o.slotOffset():][:0:o.recordSize]
	}
	return o.record[len(o.record):o.recordSize], c.Err()
}

// Commit adds the first n bytes of the last Buffer to the stream. It sends the
// record if that is full.
func (c *Channel) Commit(n int) error {
	o := &c.out
	if o.record = o.record[:len(o.record)+n]; len(o.record) < o.recordSize {
		return nil
	}
	return c.Flush()
}

// Write adds p to the stream. The last of it waits for more, or for Flush.
func (c *Channel) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var buf []byte
		if buf, err = c.Buffer(); err == nil {
			n := copy(buf, p[written:])
			written += n
			err = c.Commit(n)
		}
	}
	return written, err
}

// Flush sends what has been written, without waiting for it to arrive.
func (c *Channel) Flush() error {
	o := &c.out
	n := len(o.record)
	if n == 0 {
		return nil
	}
	o.record = nil
	o.wait(n, c.Done())
	offset := o.slotOffset()
	o.seal(o.ring[offset:][:n+tagSize])
	return c.transmit(offset, n)
}

// transmit sends a sealed record that holds n bytes.
func (c *Channel) transmit(offset, n int) error {
	message := binary.BigEndian.AppendUint32([]byte{byte(kindRecord)}, uint32(n))
	return c.settle(c.carrier.sendRecord(c.ctx, offset, n+tagSize, message))
}

// Declined gets a value if the peer calls Decline.
func (c *Channel) Declined() <-chan struct{} { return c.out.declined }

// Finish ends the stream, and waits for the peer's Confirm.
func (c *Channel) Finish() error {
	o := &c.out
	if o.finished {
		return errFinished
	}
	o.finished = true
	if err := c.Flush(); err != nil {
		return err
	}
	// If this fails, so does the wait. But the peer may confirm and leave before send returns.
	_ = c.settle(c.carrier.send(c.ctx, o.sealControl(kindEnd, o.records, c.listShares())))
	_, err := take(c, o.confirmed)
	return err
}
