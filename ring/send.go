package ring

import (
	"context"
	"fmt"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/progress"
)

// outbound is this end's frames. A slot is free, acquired, queued or in flight.
type outbound struct {
	bank
	free            slotSet
	queued          entryQueue // published, and waiting for room at the peer
	inFlight, limit int
	seqs            [maxSlots]uint64 // of the frames in flight

	lastPublish time.Time // when that call ended, if frames go in parts
	streaming   bool      // it began within progress.WakeTime of the one before

	theirs verbena.Remote
	room   slotSet // the peer's slots that may be written

	// Each is one past the number of the latest such frame.
	published, sent, delivered uint64
	landed                     uint64 // counts in place of delivered where a completion means only that TCP has a frame
}

// A Slot is room for one frame. Give it back with Publish or Discard.
type Slot struct {
	ring  *Ring
	index int
	lease uint64
}

var errStaleSlot = invalid("the slot is not held: it was published or discarded already")

// Acquire returns a slot to fill, which still holds an earlier frame's bytes. It waits
// until the peer has room. With DropOldest it does not, and may take the slot of the
// oldest frame that has not left, unless that is the newest; so it waits only if the
// program holds other slots.
//
// If ctx is done already, Acquire makes one attempt.
func (r *Ring) Acquire(ctx context.Context) (Slot, error) {
	if r.cfg.SendSize == 0 {
		return Slot{}, invalid("this end of the ring has no SendSize")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	o := &r.out
	if r.cfg.DropOldest && o.free == 0 || r.isSendingParts() {
		r.pollOnce() // room may have come that saves a frame, or a slot that is still in the cache
	}
	err := r.await(ctx, &r.acquirers, r.canAcquire)
	switch {
	case r.closed:
		return Slot{}, verbena.ErrClosed
	case r.err != nil:
		return Slot{}, r.err
	case err != nil:
		return Slot{}, err
	case o.free == 0:
		o.free.add(o.queued.pop().index)
	}
	index := o.free.take()
	return Slot{r, index, o.lend(index)}, nil
}

func (r *Ring) canAcquire() bool {
	o := &r.out
	if r.cfg.DropOldest {
		return r.closed || o.free != 0 || o.queued.n > 1 // the slot may be discarded, so never the newest's
	}
	return r.closed || o.free != 0 && o.room != 0 && o.queued.n == 0
}

// Bytes returns the slot's SendSize bytes, or nil if it is in a device's memory.
func (s Slot) Bytes() []byte {
	if s.ring == nil {
		return nil
	}
	return s.ring.out.bytes(s.index, s.ring.cfg.SendSize)
}

// Pointer returns the slot's address in a device's memory, or zero if it has Bytes.
func (s Slot) Pointer() uint64 {
	if s.ring == nil {
		return 0
	}
	return s.ring.out.address(s.index)
}

// Publish sends the slot's first n bytes as the next frame, without waiting. The slot
// is then the ring's again, unless n was out of range.
func (s Slot) Publish(n int) error {
	r := s.ring
	switch {
	case r == nil:
		return errStaleSlot
	case n < 0:
		return invalid("a frame cannot have %d bytes", n)
	case n > r.cfg.SendSize:
		return fmt.Errorf("%w: a frame of %d bytes, and SendSize is %d", verbena.ErrTooLarge, n, r.cfg.SendSize)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := s.takeBack(); err != nil {
		return err
	}
	o, e := &r.out, entry{index: s.index, length: n}
	o.streaming = !o.lastPublish.IsZero() && time.Since(o.lastPublish) < progress.WakeTime
	err := r.useBuffer(&o.bank, Buffer.Leaving, e)
	switch {
	case r.closed:
		return verbena.ErrClosed
	case r.err != nil:
		return r.err
	case err != nil:
		o.free.add(s.index)
		r.slotCameBack()
		return err
	}
	e.seq = o.published
	o.published++
	o.queued.push(e)
	if r.transmit(); o.queued.n > 0 {
		r.pollOnce()
	}
	if r.refused {
		return r.awaitEnding(&r.acquirers)
	}
	if r.isSendingParts() {
		o.lastPublish = time.Now()
	}
	r.slotCameBack()
	return nil
}

// Discard gives the slot back unsent.
func (s Slot) Discard() error {
	r := s.ring
	if r == nil {
		return errStaleSlot
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := s.takeBack(); err != nil {
		return err
	}
	r.out.free.add(s.index)
	r.slotCameBack()
	return nil
}

func (s Slot) takeBack() error {
	if s.ring.closed {
		return verbena.ErrClosed
	}
	if !s.ring.out.takeBack(s.index, s.lease) {
		return errStaleSlot
	}
	return nil
}

// slotCameBack tells a waiting Acquire. Only a completion reaches one that is
// polling, and an empty write makes one.
func (r *Ring) slotCameBack() {
	if r.callers.PollingFor(&r.acquirers) && r.canAcquire() && !r.nudged {
		r.nudged = true
		r.stageSend(verbena.Op{Kind: verbena.OpWrite, ID: idNudge})
		r.flush()
	}
	r.leave()
}

// stageFrames sends the queued frames that the peer has room for.
func (r *Ring) stageFrames() {
	o := &r.out
	for o.queued.n > 0 && o.room != 0 && o.inFlight < o.limit {
		e, target := o.queued.pop(), o.room.take()
		o.inFlight++
		o.seqs[e.index] = e.seq
		lazy := e.length <= smallFrame && o.inFlight <= o.limit/2 // one acknowledgement will do for several
		write := verbena.Op{
			Kind: verbena.OpWrite, ID: uint64(e.index), Lazy: lazy,
			Local: o.slice(e.index, e.length), Remote: o.theirs.Slice(slotOffset(target, r.peer.recvSize), e.length),
		}
		if r.immediates && e.seq == o.sent {
			before := r.in.freed
			write.HasImm, write.Imm = true, immediate(target, &r.in.freed)
			r.in.lent |= before &^ r.in.freed
			r.stageSend(write)
		} else {
			write.Lazy = true
			r.stageSend(write)
			r.stageMessage(&message{kind: kindFrame, entry: entry{target, e.length, e.seq}, freed: r.in.handBack()}, lazy)
		}
		o.sent = e.seq + 1
	}
}

// written frees the slot of a frame that has reached the peer.
func (o *outbound) written(index int) {
	o.inFlight--
	o.free.add(index)
	o.delivered = max(o.delivered, o.seqs[index]+1)
}
