package channel

import (
	"errors"
	"io"
)

// readAhead is how many opened records may wait for the reader.
const readAhead = 2

// inbound is the peer's stream. Records pass from the pump to the opener, and from
// there to the reader, so that the network, the cipher and the disk work at once.
type inbound struct {
	*sealer
	ring    []byte
	arrived chan int    // each record's length; closed by the end marker
	opened  chan []byte // each record's content; closed once ending is set
	ending  error

	// The pump's.
	announced     uint64
	proven, ended bool

	// The reader's.
	unread []byte
	err    error
}

func (i *inbound) init() { i.arrived, i.opened = make(chan int, slots), make(chan []byte, readAhead) }

// Next returns the stream's next bytes, at least one and at most limit. They are
// valid until the next read. It returns [io.EOF] only at the peer's end marker.
func (c *Channel) Next(limit int) ([]byte, error) {
	i := &c.in
	if len(i.unread) == 0 && i.err == nil {
		if i.unread = <-i.opened; i.unread == nil {
			i.err = i.ending
		}
		if errors.Is(i.err, ErrForged) {
			c.Abort(i.err)
		}
	}
	next := i.unread[:min(limit, len(i.unread))]
	i.unread = i.unread[len(next):]
	return next, i.err
}

// Read is like Next, with a copy.
func (c *Channel) Read(p []byte) (int, error) {
	next, err := c.Next(len(p))
	return copy(p, next), err
}

// openRecords returns how the stream ended.
func (c *Channel) openRecords() error {
	i := &c.in
	var buffers [readAhead + 2][]byte // also the reader's, and the one being opened
	for {
		n, err := take(c, i.arrived)
		if err != nil {
			return err
		} else if n == 0 {
			return io.EOF
		}
		// Whoever sees the packets can write to the ring at any time, also between a
		// record's check and its use. So only a copy is checked.
		record := &buffers[i.records%uint64(len(buffers))]
		*record = append((*record)[:0], i.ring[i.slotOffset():][:n+tagSize]...)
		_ = c.carrier.send(c.ctx, []byte{byte(kindCredit)}) // the pump reports a failure
		content, err := i.open(*record)
		if err != nil {
			return err
		}
		select {
		case i.opened <- content:
		case <-c.closed:
			return c.Err()
		}
	}
}

// Decline tells the peer that this end has no use for more, ahead of anything that waits to be
// read there. The stream goes on. Call it at most once.
func (c *Channel) Decline() { _ = c.carrier.send(c.ctx, c.out.sealControl(kindDecline, 0, nil)) }

// Confirm tells the peer that its whole stream is stored. Call it after io.EOF.
func (c *Channel) Confirm() error {
	if !errors.Is(c.in.err, io.EOF) {
		return errors.New("the stream cannot be confirmed before its end")
	}
	if err := c.Err(); err != nil {
		return err
	}
	// send also reports a peer that got the message and left at once, which is no failure.
	_ = c.carrier.send(c.ctx, c.out.sealControl(kindConfirm, 0, nil))
	return nil
}
