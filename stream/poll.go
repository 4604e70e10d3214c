package stream

import (
	"context"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/progress"
)

const (
	sendDepth = dataDepth + grantDepth + 3 // and one each of shutdown, disconnect and its proof
	// Messages other than data need no credit, and receives are replaced in
	// batches. With spares for both, a peer does not find us without one.
	recvDepth   = credits + 4*refillBatch
	refillBatch = 16
)

// receives have no buffers: all they take is the immediate.
var receives = func() (ops [recvDepth]verbena.Op) {
	for i := range ops {
		ops[i].Kind = verbena.OpRecv
	}
	return ops
}()

// A poller collects completions, on whichever goroutine its Group chooses.
type poller struct {
	callers     progress.Group
	changed     progress.WaitList
	waiting     context.Context // ends the wait of whoever is polling
	stopWaiting context.CancelFunc
	completions [32]verbena.Completion
	grants      [grantDepth]verbena.Op
	usedUp      int // receives
}

// initPoller arranges for polling while no call is doing it, so that a peer gets
// its credits back from a program that is busy elsewhere. An idle stream ends
// up with one goroutine asleep in poll, and no timer.
func (c *Conn) initPoller() {
	c.waiting, c.stopWaiting = context.WithCancel(context.Background())
	c.callers.L = &c.mu
	c.callers.Background = progress.Background{
		Delay:  progress.LongDelay,
		Needed: func() bool { return !c.drained && !c.closed },
		Poll:   c.poll,
	}
}

// await returns once ready reports true. Whatever makes it so, other than a
// completion, must call interrupt.
func (c *Conn) await(ready func() bool) {
	_ = c.callers.Await(context.Background(), &c.changed, ready, func() error {
		c.poll()
		return nil
	})
}

func (c *Conn) interrupt() {
	if c.callers.Polling() {
		c.stopWaiting()
	}
}

// poll waits for completions with c.mu released, and reports whether more may be ready.
func (c *Conn) poll() (more bool) {
	c.mu.Unlock()
	n, err := c.rdma.Wait(c.waiting, c.completions[:])
	c.mu.Lock()
	if c.waiting.Err() != nil {
		c.waiting, c.stopWaiting = context.WithCancel(context.Background())
	} else if err != nil {
		c.finish(err)
	}
	for i := 0; i < n && !c.drained; i++ {
		if err := c.complete(&c.completions[i]); err != nil {
			c.failure = err // says more than any that a Post has met since
			c.finish(err)
		}
	}
	if c.usedUp >= refillBatch {
		c.refill()
	}
	c.grant()
	c.changed.Wake()
	return n == len(c.completions)
}

// complete accounts for one completion, and returns what the peer did wrong in it.
func (c *Conn) complete(done *verbena.Completion) error {
	switch sent := message(done.ID); {
	case done.Err != nil: // Wait gives the cause once all are collected
	case done.Kind == verbena.Written:
		c.usedUp++
		return c.hear(message(done.Imm), done.Len)
	case done.Kind == verbena.OpRecv && c.sender != nil:
		c.usedUp++
		return c.hearSend(done)
	case done.Kind == verbena.OpRecv:
		return violation("sent a message that was not a write")
	case done.ID == idPayload:
	case done.ID == idProof:
		c.proof = nil
	case sent.kind() == kindData:
		c.out.confirm(sent.number())
	case sent.kind() == kindCredit:
		c.in.grantsDone++
	}
	return nil
}

func (c *Conn) hear(m message, written int) error {
	switch {
	case m.kind() == kindData:
		return c.in.arrive(m.number(), written)
	case m.kind() == kindCredit:
		return c.out.credit(uint16(m), written)
	case m.kind() != kindControl:
		return violation("sent the message %#08x, of a kind that was not agreed", uint32(m))
	case m == shutdown:
		c.in.finished = true
	case m == disconnect:
		c.in.finished, c.out.peerClosed = true, true
	}
	return nil // rdma-core too ignores other control messages, such as its keep-alive
}

// grant gives the peer the room and the credits that have come free.
func (c *Conn) grant() {
	if c.awaitsDialer || !c.in.owesGrant() || !c.refill() {
		return
	}
	ops := c.grants[:0]
	for c.in.owesGrant() {
		ops = append(ops, c.in.grant())
	}
	c.post(ops...)
}

func (c *Conn) refill() bool {
	n := c.usedUp
	c.usedUp = 0
	return n == 0 || c.post(receives[:n]...)
}

// post reports whether it started ops. If not the connection has ended, though
// what arrived before that is still to be collected.
func (c *Conn) post(ops ...verbena.Op) bool {
	if c.failure != nil || c.closed {
		return false
	}
	if c.sender != nil {
		ops = c.sender.convert(ops)
	}
	if _, err := c.rdma.Post(ops); err != nil {
		c.fail(err)
	}
	return c.failure == nil
}

func (c *Conn) fail(cause error) {
	if c.failure == nil {
		c.failure = cause
	}
	c.rdma.Abort()
}

func (c *Conn) finish(cause error) {
	c.fail(cause)
	c.drained = true
}
