package ring

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/verbena-rdma/verbena"
)

// maxFreedDelay is how long a freed slot waits for a message to carry it. Without a limit, a sender
// could wait for ever for room that a receiver has, while that waits on another ring. It is
// long, since its timer wakes a thread beside those that carry frames.
const maxFreedDelay = 20 * time.Millisecond

// inbound is the peer's frames. A slot is lent, ready, held by the program or freed.
// The peer writes only to those that are lent, which is why no frame is ever torn.
type inbound struct {
	bank
	remote verbena.Remote
	lent   slotSet // to the peer
	ready  entryQueue
	freed  slotSet // and the peer has not been told
	hurry  bool    // one of those has waited long, or is large and best used again while it is in the cache

	// Setting a timer may wake a thread, so this one keeps itself going while frames flow.
	timer    *time.Timer // runs returnFreed
	timerSet bool
	released bool // since it last ran

	// Each is one past the number of the latest such frame.
	arrived, received uint64
}

// handBack lends the peer all freed slots, and returns them for a message.
func (in *inbound) handBack() slotSet {
	freed := in.freed
	in.lent, in.freed, in.hurry = in.lent|freed, 0, false
	return freed
}

// A Frame is what the peer published, where it landed. Give it back with Release.
type Frame struct {
	ring           *Ring
	entry          entry
	dropped, lease uint64
}

var errStaleFrame = invalid("the frame is not held: it was released already")

// Recv waits for the next frame. The program may hold several, and release them in
// any order.
//
// If ctx is done already, Recv makes one attempt.
func (r *Ring) Recv(ctx context.Context) (Frame, error) {
	if r.cfg.RecvSize == 0 {
		return Frame{}, invalid("this end of the ring has no RecvSize")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	in := &r.in
	err := r.await(ctx, &r.receivers, func() bool { return r.closed || in.ready.n > 0 })
	if r.closed {
		return Frame{}, verbena.ErrClosed
	} else if err != nil {
		return Frame{}, err
	}
	e := in.ready.pop()
	frame := Frame{ring: r, entry: e, dropped: e.seq - in.received, lease: in.lend(e.index)}
	in.received = e.seq + 1
	if err := r.useBuffer(&in.bank, Buffer.Arrived, e); err != nil {
		err = fmt.Errorf("receive frame %d: %w", e.seq, err)
		// Going on would lose a frame silently, and so would an io.EOF that came first.
		r.fail(err)
		in.ready.n, r.err = 0, err
		return Frame{}, err
	}
	return frame, nil
}

// Bytes returns the frame, or nil if it is in a device's memory. The program may change
// it, and must not use it after Release.
func (f Frame) Bytes() []byte {
	if f.ring == nil {
		return nil
	}
	return f.ring.in.bytes(f.entry.index, f.entry.length)
}

// Pointer returns the frame's address in a device's memory, or zero if it has Bytes.
func (f Frame) Pointer() uint64 {
	if f.ring == nil {
		return 0
	}
	return f.ring.in.address(f.entry.index)
}

// Len returns the frame's size in bytes.
func (f Frame) Len() int { return f.entry.length }

// Seq returns the frame's number. The peer's first has 0, and dropped frames count.
func (f Frame) Seq() uint64 { return f.entry.seq }

// Dropped returns how many frames were dropped between the one before and this.
func (f Frame) Dropped() uint64 { return f.dropped }

// Release lets the peer use the frame's slot again. It fails only if the frame was
// released before, or this end has closed the ring.
func (f Frame) Release() error {
	r := f.ring
	if r == nil {
		return errStaleFrame
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return verbena.ErrClosed
	}
	if !r.in.takeBack(f.entry.index, f.lease) {
		return errStaleFrame
	}
	r.in.freed.add(f.entry.index)
	r.in.hurry = r.in.hurry || f.entry.length > smallFrame
	r.transmit()
	if r.in.freed != 0 {
		r.in.released = true
		r.in.setTimer()
	}
	return nil
}

func (in *inbound) setTimer() {
	if !in.timerSet {
		in.timerSet = true
		in.timer.Reset(maxFreedDelay)
	}
}

// returnFreed hands back the freed slots that no later call has.
func (r *Ring) returnFreed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return
	}
	in := &r.in
	if in.freed != 0 {
		in.hurry = true
		if r.transmit(); in.freed != 0 { // too many messages are unconfirmed
			r.pollOnce()
			r.leave()
		}
	}
	if in.timerSet = false; in.released || in.freed != 0 {
		in.released = false
		in.setTimer()
	}
}

// stageFreed tells the peer of freed slots once they are as many as it has left. Until
// then they wait for a reply to carry them, which saves a packet, or for maxFreedDelay.
func (r *Ring) stageFreed() {
	in := &r.in
	if r.peer.dropOldest && in.lent|in.freed == 0 && in.ready.n > 1 {
		in.freed.add(in.ready.pop().index)
	}
	if in.freed != 0 && (in.hurry || in.freed.len() >= in.lent.len()) && r.messagesInFlight() < maxFreedMessages {
		r.stageMessage(&message{kind: kindFreed, freed: in.handBack()}, r.messagesInFlight() < maxFreedMessages/2)
	}
}

func (r *Ring) handleReceived(c *verbena.Completion) {
	var m message
	var ok bool
	if c.Kind == verbena.Written {
		m, ok = parseImmediate(c.Imm, c.Len, r.in.arrived)
	} else {
		m, ok = parseMessage(r.received(c.ID).Bytes()[:c.Len])
	}
	r.stageReceive(c.ID)
	if !ok || !r.handleMessage(&m) {
		r.fail(fmt.Errorf("%w: the peer broke the ring's protocol", verbena.ErrProtocol))
	}
}

// handleMessage reports whether an honest peer could have sent m.
func (r *Ring) handleMessage(m *message) bool {
	in, o := &r.in, &r.out
	if r.heard == (m.kind == kindGreeting) || m.freed&(o.room|^allSlots(r.peer.slots)) != 0 {
		return false
	}
	o.room |= m.freed
	switch m.kind {
	case kindGreeting:
		r.heard, o.theirs = true, m.slots
		r.proof.aim(m.entry)
		if !r.greeted {
			r.greet()
		}
		return m.slots.Len >= uint64(slotOffset(r.peer.slots, r.peer.recvSize))
	case kindFrame:
		inOrder := m.seq == in.arrived || r.peer.dropOldest && m.seq > in.arrived
		if !in.lent.has(m.index) || uint(m.length) > uint(r.peer.sendSize) || !inOrder {
			return false
		}
		in.lent.remove(m.index)
		in.ready.push(m.entry)
		in.arrived = m.seq + 1
	case kindFreed:
		return m.freed != 0
	case kindEnd:
		o.delivered, o.landed = max(o.delivered, m.seq), max(o.landed, m.seq) // it may leave before it acknowledges them
		r.end(io.EOF)
	default:
		return false
	}
	return true
}
