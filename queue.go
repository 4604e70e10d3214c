package verbena

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/progress"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A Queue collects the completions of many connections, so that one goroutine
// can serve them all: see [Config.Queue]. Each connection's last completion has
// the kind [Ended]. The zero value is ready to use, and needs no closing.
type Queue struct {
	// mu also guards the state of the queue's connections. A connection with no
	// Config.Queue has a Queue to itself.
	mu      sync.Mutex
	sizing  sync.Mutex  // held, before mu, while a source is made or enlarged
	wanted  atomic.Bool // by a caller with work to post
	sources []*source
	results fifo.Queue[result]
	direct  []Completion // the room that is left in the slice of the caller that is polling
	failed  []*Conn      // seen to have failed, and not yet ended
	batch   batch
	polled  [32]work.Completion

	signal  chan struct{} // from armed sources
	callers progress.Group
	waiters progress.WaitList // for results
	spin    progress.Spinner
}

// A source is a Queue's completion queue on one device.
type source struct {
	device   provider.Device
	cq       provider.CQ
	conns    map[uint32]*Conn // by queue pair number
	latest   *Conn            // saves most look-ups
	latestQP uint32
	size     int // guarded by Queue.sizing
	needed   int
}

// A result is a completion that the program has not collected.
type result struct {
	Completion
	pooled bool // it holds a slot of the receive pool
	slot   int
}

// lockToPost tells a waiter, which takes the lock again as soon as it has let go, to make way.
func (q *Queue) lockToPost() {
	if !q.mu.TryLock() {
		q.wanted.Store(true)
		q.mu.Lock()
		q.wanted.Store(false)
	}
}

// Poll moves completions into done and returns how many, without blocking.
func (q *Queue) Poll(done []Completion) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.poll(done)
}

// Wait is like Poll, but waits for at least one completion or for ctx.
func (q *Queue) Wait(ctx context.Context, done []Completion) (int, error) {
	var never error
	return q.wait(ctx, done, &never)
}

func (q *Queue) poll(done []Completion) int {
	if q.results.Len() == 0 {
		if n := q.progress(done); n > 0 {
			return n + q.take(done[n:])
		}
	}
	return q.take(done)
}

// wait returns results, or *ended once that is set and there are none.
func (q *Queue) wait(ctx context.Context, done []Completion, ended *error) (int, error) {
	if len(done) == 0 {
		return 0, fmt.Errorf("%w: Wait needs room for at least one completion", ErrInvalid)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	n, err := q.awaitInto(ctx, &q.waiters, done, func() bool { return q.results.Len() > 0 || *ended != nil })
	if err != nil {
		return 0, err
	}
	if n += q.take(done[n:]); n > 0 {
		return n, nil
	}
	return 0, *ended
}

func (q *Queue) take(done []Completion) int {
	n := min(len(done), q.results.Len())
	for i := range n {
		r := q.results.At(0)
		done[i] = r.Completion
		pooled, slot := r.pooled, r.slot
		q.results.Drop() // first, as releasing a slot may add results
		if c := done[i].Conn; pooled {
			c.releaseInboxSlot(slot)
		} else {
			c.collected(done[i].Kind)
		}
	}
	return n
}

// report adds a completion, and returns it for the caller to fill in. It goes straight into
// the slice of a caller that is polling, unless that is full or earlier results are queued.
func (q *Queue) report(c *Conn, kind Kind, id uint64, err error) (done *Completion) {
	if len(q.direct) > 0 && q.results.Len() == 0 {
		done, q.direct = &q.direct[0], q.direct[1:]
		c.collected(kind)
	} else {
		done = &q.results.Add().Completion
	}
	done.Conn, done.Kind, done.ID, done.Err = c, kind, id, err
	done.HasImm, done.Imm, done.Len = false, 0, 0
	return done
}

// progress takes in everything that the providers have completed. It returns how many
// completions it put in done, which may be nil, and queues the rest.
func (q *Queue) progress(done []Completion) int {
	q.direct = done
	if q.collect(); len(q.failed) > 0 {
		q.endFailed()
	}
	n := len(done) - len(q.direct)
	q.direct = nil
	if q.results.Len() > 0 {
		q.waiters.Wake()
	}
	return n
}

func (q *Queue) collect() {
	for _, s := range q.sources {
		for n := len(q.polled); n == len(q.polled); {
			n = s.cq.Poll(q.polled[:])
			for i := range n {
				q.dispatch(s, &q.polled[i])
			}
		}
	}
}

func (q *Queue) dispatch(s *source, wc *work.Completion) {
	if s.latest == nil || s.latestQP != wc.QP {
		s.latest, s.latestQP = s.conns[wc.QP], wc.QP
	}
	c := s.latest
	switch {
	case c == nil: // flushed from a connection that has ended
		return
	case wc.ID != recvID:
		c.completeSends(wc)
	case wc.Status == work.Success:
		// A shared Queue can show this before Accept returns, and the program may answer it.
		if c.phase == handshaking {
			c.phase = established
		}
		c.finishRecv(wc, nil)
	}
	if wc.Status != work.Success && (len(q.failed) == 0 || q.failed[len(q.failed)-1] != c) {
		q.failed = append(q.failed, c)
	}
}

// endFailed is apart from collect because ending a connection collects too.
func (q *Queue) endFailed() {
	for len(q.failed) > 0 {
		c := q.failed[0]
		q.failed = slices.Delete(q.failed, 0, 1)
		if c.err == nil {
			c.end(c.qp.Err())
		}
	}
}

// join gives c its queue pair, completing on this queue. It does not hold q.mu while the
// device works, which on a card would stall the queue's other connections.
func (q *Queue) join(c *Conn, pd provider.PD) error {
	sendDepth, recvDepth := c.depths()
	s, err := q.reserve(c.device, sendDepth+recvDepth)
	if err != nil {
		return err
	}
	qp, err := pd.NewQP(provider.QPConfig{
		SendCQ: s.cq, RecvCQ: s.cq, SendDepth: sendDepth, RecvDepth: recvDepth,
		MaxSegments: min(maxSlices, c.limits.MaxSegments), OnFailure: c.onFailure,
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.unreserve(s, sendDepth+recvDepth)
		return err
	}
	c.qp, s.conns[qp.Number()], s.latest = qp, c, nil
	if q.callers.Sleepers() > 0 {
		s.cq.Arm()
	}
	return nil
}

// leave forgets a connection whose queue pair is closed.
func (q *Queue) leave(c *Conn) {
	// Its number may be given out again, so nothing of it may stay behind.
	s := q.sourceOn(c.device)
	delete(s.conns, c.qp.Number())
	s.latest = nil
	q.collect()
	sendDepth, recvDepth := c.depths()
	q.unreserve(s, sendDepth+recvDepth)
	if c.cfg.Queue != nil {
		q.report(c, Ended, 0, c.err)
	}
	q.waiters.Wake()
}

// depths returns the sizes of the provider's queues, with room for the mailboxes.
func (c *Conn) depths() (send, recv int) {
	return c.cfg.SendDepth + outboxSlots, max(c.cfg.RecvDepth, inboxSlots)
}

func (q *Queue) sourceOn(device provider.Device) *source {
	for _, s := range q.sources {
		if s.device == device {
			return s
		}
	}
	return nil
}

// reserve makes room for n more completions from device.
func (q *Queue) reserve(device provider.Device, n int) (*source, error) {
	q.sizing.Lock()
	defer q.sizing.Unlock()
	q.mu.Lock()
	q.init()
	s, needed := q.sourceOn(device), n
	if s != nil {
		s.needed += n // which also keeps it open
		needed = s.needed
	}
	q.mu.Unlock()

	if s == nil {
		cq, err := device.NewCQ(n, q.signal)
		if err != nil {
			return nil, err
		}
		s = &source{device: device, cq: cq, conns: make(map[uint32]*Conn), size: n, needed: n}
		q.mu.Lock()
		defer q.mu.Unlock()
		q.sources = append(q.sources, s)
		return s, nil
	}
	if err := s.fit(needed); err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.unreserve(s, n)
		return nil, err
	}
	return s, nil
}

func (s *source) fit(needed int) error {
	if needed <= s.size {
		return nil
	}
	size := needed * 3 / 2
	if s.cq.Resize(size) != nil { // near a limit there may still be room for what is needed
		size = needed
		if err := s.cq.Resize(size); err != nil {
			return err
		}
	}
	s.size = size
	return nil
}

func (q *Queue) unreserve(s *source, n int) {
	if s.needed -= n; s.needed == 0 {
		_ = s.cq.Close()
		q.sources = slices.DeleteFunc(q.sources, func(other *source) bool { return other == s })
	}
}

var errSharedQueue = fmt.Errorf("%w: this connection's completions go to Config.Queue; collect them there", ErrInvalid)

// Poll moves completions into done and returns how many, without blocking. Once
// the connection has ended and all are collected, it returns the reason.
func (c *Conn) Poll(done []Completion) (int, error) {
	if c.cfg.Queue != nil {
		return 0, errSharedQueue
	}
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := q.poll(done); n > 0 || q.results.Len() > 0 {
		return n, nil
	}
	return 0, c.err
}

// Wait is like Poll, but waits for at least one completion or for ctx. It spins
// briefly and then sleeps. Cancelling it leaves the operations in flight.
func (c *Conn) Wait(ctx context.Context, done []Completion) (int, error) {
	if c.cfg.Queue != nil {
		return 0, errSharedQueue
	}
	return c.queue.wait(ctx, done, &c.err)
}

// completeSends accounts for a completion from the send queue, and for the unsignaled sends
// before it. A send that fails or is flushed always gives a completion, so all those before
// the first such completion have succeeded. The connection's end reports the rest.
func (c *Conn) completeSends(wc *work.Completion) {
	if c.sendFailed {
		return
	}
	n := int(wc.ID - c.sendsDone)
	if wc.Status != work.Success {
		c.sendFailed = true
		n--
		for i := range n {
			if c.sends.ops.At(i).signaled { // the device reports out of order, so nothing is known
				return
			}
		}
	}
	c.sendsDone += uint64(n)
	c.finishSends(n, nil)
}

// finishSends ends the n oldest sends, with err if they failed.
func (c *Conn) finishSends(n int, err error) {
	held := 0
	for range n {
		f := c.sends.ops.At(0)
		held += int(f.slices)
		switch f.owner {
		case ownedByPost:
			if done := c.queue.report(c, f.kind, f.id, err); err == nil {
				done.Len = int(f.length)
			}
		case ownedByOutbox:
			c.outbox.put(int(f.id))
			if err != nil {
				c.unconfirmed++
			}
		}
		c.sends.ops.Drop()
	}
	c.sends.release(held)
	c.waiters.Wake()
}

// finishRecv ends the oldest receive, with wc if it succeeded and err if not.
func (c *Conn) finishRecv(wc *work.Completion, err error) {
	switch f := c.recvs.pop(); {
	case f.owner == ownedByPost:
		if done := c.queue.report(c, OpRecv, f.id, err); err == nil {
			done.setReceived(wc)
		}
	case err == nil:
		c.deliver(int(f.id), wc)
	}
}

func (done *Completion) setReceived(wc *work.Completion) {
	done.Kind, done.Len = OpRecv, int(wc.Len)
	if wc.Op == work.RecvWriteImm {
		done.Kind = Written
	}
	if wc.With&work.WithImm != 0 {
		done.HasImm, done.Imm = true, wc.Imm
	}
}

// collected frees the room that a posted operation took, now that the program has it.
func (c *Conn) collected(kind Kind) {
	switch kind {
	case OpRecv, Written:
		c.userRecvs--
	case Ended:
	default:
		c.userSends--
	}
}
