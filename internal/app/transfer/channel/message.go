package channel

import (
	"context"
	"encoding/binary"
	"fmt"
)

// A kind is a message's first byte.
type kind byte

const (
	// These are not sealed: to forge one only makes a record fail its check.
	kindRecord kind = iota + 1 // the next slot holds a record of this many bytes
	kindCredit                 // the oldest slot is free again

	kindRing    // where to write records
	kindEnd     // no more records follow
	kindConfirm // everything up to the end marker is stored
	kindAbort   // why the sender gives up
	kindDecline // the sender has no use for more of the stream; only rsh sends it
)

const (
	messageSize = 1024
	maxReason   = messageSize - 1 - tagSize
	// maxMessages is how many an honest peer can have on their way.
	maxMessages = 2*slots + 5
)

var errOutOfTurn = fmt.Errorf("%w: a message came out of turn", ErrForged)

// pump takes messages until the channel ends. It never waits for the reader or
// the writer, so the network works while they are at the disk.
func (c *Channel) pump() {
	for c.Err() == nil {
		if err := c.step(c.ctx); err != nil {
			c.fail(err)
		}
	}
}

func (c *Channel) step(ctx context.Context) error {
	message, err := c.carrier.receive(ctx)
	if err != nil {
		return cutIfEOF(err)
	}
	return c.handle(message)
}

func (c *Channel) handle(message []byte) error {
	if len(message) == 0 {
		return errOutOfTurn
	}
	k, body := kind(message[0]), message[1:]
	if k != kindAbort && c.in.proven == (k == kindRing) {
		return errOutOfTurn
	}
	switch k {
	case kindRecord:
		if len(body) != 4 || c.in.ended {
			return errOutOfTurn
		}
		n := binary.BigEndian.Uint32(body)
		if n == 0 || n > RecordSize || len(c.in.arrived) >= slots {
			return errOutOfTurn
		}
		c.in.announced++
		c.in.arrived <- int(n)
		return nil
	case kindCredit:
		return give(c.out.credits)
	default:
		return c.handleControl(k, body)
	}
}

func (c *Channel) handleControl(k kind, sealed []byte) error {
	var records uint64
	if k == kindEnd {
		records = c.in.announced
	}
	body, err := c.in.openControl(k, records, sealed)
	switch {
	case err != nil:
		return err
	case k == kindRing:
		c.in.proven = true
		return c.carrier.aim(body)
	case k == kindEnd && !c.in.ended:
		c.in.ended = true
		c.takeShares(body)
		close(c.in.arrived)
		return nil
	case k == kindConfirm:
		return give(c.out.confirmed)
	case k == kindDecline:
		return give(c.out.declined)
	case k == kindAbort:
		return &AbortError{string(body)}
	}
	return errOutOfTurn
}

func give(to chan<- struct{}) error {
	select {
	case to <- struct{}{}:
		return nil
	default:
		return errOutOfTurn
	}
}
