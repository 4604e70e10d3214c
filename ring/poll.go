package ring

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/progress"
)

// smallFrame fits the soft provider's least window, and so leaves with its post. Beside
// a larger frame, one more packet costs nothing.
const smallFrame = 32 << 10

// A poller collects completions, on whichever goroutine its Group chooses.
type poller struct {
	callers progress.Group
	// All on one list wait for the same thing.
	acquirers, receivers, closers progress.WaitList
	done                          [16]verbena.Completion
}

func (r *Ring) initPoller() {
	r.callers.L = &r.mu
	r.callers.Background = progress.Background{
		Delay: progress.ShortDelay, Needed: r.needsPolling, Poll: r.pollInBackground, NonBlocking: r.cfg.BusyPoll,
	}
}

// await makes progress until ready reports true, the ring ends or ctx does. The caller
// holds r.mu, which is released in between.
func (r *Ring) await(ctx context.Context, list *progress.WaitList, ready func() bool) error {
	err := r.callers.Await(ctx, list, func() bool { return ready() || r.err != nil }, func() error { return r.poll(ctx) })
	r.leave()
	if err == nil && !ready() {
		return r.err
	}
	return err
}

// awaitEnding returns why the ring ended, for a caller that knows its connection has.
func (r *Ring) awaitEnding(list *progress.WaitList) error {
	return r.await(context.Background(), list, func() bool { return false })
}

// poll waits for completions with r.mu released, and handles them. It returns an error only for ctx.
func (r *Ring) poll(ctx context.Context) error {
	r.mu.Unlock()
	n, err := r.collect(ctx)
	r.mu.Lock()
	if err != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	r.handle(r.done[:n], err)
	return nil
}

func (r *Ring) collect(ctx context.Context) (int, error) {
	if !r.cfg.BusyPoll {
		return r.conn.Wait(ctx, r.done[:])
	}
	for {
		if n, err := r.conn.Poll(r.done[:]); n > 0 || err != nil {
			return n, err
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
	}
}

// pollOnce handles the completions that are there, unless another goroutine is polling.
func (r *Ring) pollOnce() {
	if !r.callers.Polling() {
		r.pollNow()
	}
}

func (r *Ring) pollNow() {
	n, err := r.conn.Poll(r.done[:])
	r.handle(r.done[:n], err)
}

// pollInBackground does not block under BusyPoll, whose callers must never have to sleep.
func (r *Ring) pollInBackground() (again bool) {
	if r.cfg.BusyPoll {
		r.pollNow()
		return r.isSendingParts()
	}
	return r.poll(context.Background()) == nil
}

// wakeSleepers wakes one on each list, which wakes the next as it leaves.
func (r *Ring) wakeSleepers() {
	r.acquirers.WakeOne()
	r.receivers.WakeOne()
	r.closers.WakeOne()
}

// leave makes sure that somebody goes on with what a caller leaves undone.
func (r *Ring) leave() {
	r.wakeSleepers()
	if o := &r.out; o.queued.n > 0 || !r.greeted || o.inFlight == 1 && !o.streaming && r.isSendingParts() {
		r.callers.TakeOverNow()
	} else { // a program that streams, or keeps several frames in flight, is about to come back
		r.callers.TakeOverLater()
	}
}

func (r *Ring) needsPolling() bool {
	return r.err == nil && (r.out.queued.n > 0 || !r.greeted || r.peer.dropOldest || r.isSendingParts())
}

// isSendingParts reports whether the rest of a frame may wait for an acknowledgement,
// which the soft provider is slow to see while nobody waits on the connection.
func (r *Ring) isSendingParts() bool {
	return r.soft && r.out.inFlight > 0 && r.cfg.SendSize > smallFrame
}

// handle takes the result of a Poll or Wait.
func (r *Ring) handle(done []verbena.Completion, err error) {
	for i := range done {
		switch c := &done[i]; {
		case c.Err != nil || r.err != nil: // what succeeded may lie behind a failure
		case c.Kind == verbena.OpRecv || c.Kind == verbena.Written:
			r.handleReceived(c)
		case c.ID == idMessage:
			r.messagesDone++
		case c.ID == idNudge:
			r.nudged = false
		case c.ID == idProof:
			r.out.landed = r.out.delivered
		default:
			r.out.written(int(c.ID))
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		r.end(errCut)
	case errors.Is(err, verbena.ErrAccess): // Linux takes a dead process's keys before it says goodbye
		r.end(fmt.Errorf("%w, or slots are out of reach: %w", errCut, err))
	case errors.Is(err, verbena.ErrProtocol) && r.greeted && !r.soft: // and a message then finds its receive's key gone
		r.end(fmt.Errorf("%w, or its device failed: %w", errCut, err))
	case err != nil:
		r.end(err)
	}
	r.transmit()
	r.wakeSleepers()
}

// transmit posts whatever is due.
func (r *Ring) transmit() {
	if r.greeted && !r.saidEnd {
		r.stageFrames()
		r.stageFreed()
	}
	r.flush()
}

func (r *Ring) flush() {
	if !r.hasSends || r.err != nil || r.refused {
		return
	}
	if err := r.post(); err != nil {
		if r.refused = true; r.conn.Err() == nil && !r.closed {
			r.fail(err)
		}
	}
}
