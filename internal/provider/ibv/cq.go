//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// pollBatch is the most completions that one foreign call takes.
const pollBatch = 64

type completionQueue struct {
	port  *port
	raw   *abi.CQ
	wake  chan<- struct{}
	armed atomic.Bool // the device owes us an event

	mu           sync.Mutex
	poll, notify call
	polled       []abi.WC // C memory
	// held are completions that we took for our own reasons, and Poll has yet to return.
	held   fifo.Queue[work.Completion]
	qps    map[uint32]*queuePair // by serial number
	latest *queuePair            // saves most look-ups
	size   int                   // as asked for; each queue pair's probe needs one more
	closed bool
	life   lifetime

	// Some drivers cannot resize a queue, such as siw and cxgb4. A queue pair that does not
	// fit then uses next, a larger queue that is polled, armed and closed along with this one.
	fixed    bool
	reserved int // the most completions that qps can have waiting here
	next     *completionQueue
}

func (p *port) NewCQ(size int, wake chan<- struct{}) (provider.CQ, error) {
	cq, err := p.newCQ(size, wake)
	if err != nil {
		return nil, err
	}
	return cq, nil
}

func (p *port) newCQ(size int, wake chan<- struct{}) (*completionQueue, error) {
	if err := p.checkCQSize(size + 1); err != nil {
		return nil, err
	}
	channel, vector, err := p.joinEvents()
	if err != nil {
		return nil, err
	}
	raw, err := create(func() *abi.CQ { return verbs.createCQ(p.context, int32(size+1), 0, channel, vector) })
	if err != nil {
		p.leaveEvents()
		return nil, fmt.Errorf("make a queue of %d completions on %v: %w", size, p, explainShortage(err))
	}
	cq := &completionQueue{
		port: p, raw: raw, wake: wake, size: size, polled: cArray[abi.WC](pollBatch), qps: make(map[uint32]*queuePair),
		fixed: p.quirks.slowResize,
	}
	cq.poll = call{p.context.PollCQ, [3]uintptr{address(raw), 0, address(&cq.polled[0])}}
	cq.notify = call{p.context.ReqNotifyCQ, [3]uintptr{address(raw)}}
	p.locked(func() { p.cqs[address(raw)] = cq })
	return cq, nil
}

func (p *port) checkCQSize(size int) error {
	if size > int(p.attr.MaxCQE) {
		return p.lacks(fmt.Sprintf("room for %d completions in one queue, only for %d; "+
			"use lower depths, or share the queue among fewer connections", size, p.attr.MaxCQE))
	}
	return nil
}

func (cq *completionQueue) Poll(done []work.Completion) (n int) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	for ; n < len(done) && cq.held.Len() > 0; n++ {
		done[n] = cq.held.Pop()
	}
	for more := true; more && n < len(done); {
		var taken int
		taken, more = cq.take(done[n:])
		n += taken
	}
	if cq.next != nil {
		n += cq.next.Poll(done[n:])
	}
	return n
}

// take makes one foreign call, and reports whether the device may have more.
func (cq *completionQueue) take(done []work.Completion) (n int, more bool) {
	if cq.closed {
		return 0, false
	}
	asked := min(len(done), pollBatch)
	cq.poll.args[1] = uintptr(asked)
	got := max(int(cq.poll.do()), 0) // a broken queue is reported by an event
	for i := range got {
		wc := &cq.polled[i]
		if serial := tag(wc.ID).serial(); cq.latest == nil || cq.latest.serial != serial {
			cq.latest = cq.qps[serial]
		}
		if cq.latest != nil && cq.latest.complete(cq, wc, &done[n]) {
			n++
		}
	}
	return n, got == asked
}

// drain empties the device's queue into held, which tells queue pairs of their
// failures and their probes. It needs no signal: an armed queue gets an event.
func (cq *completionQueue) drain() {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	cq.drainLocked()
}

func (cq *completionQueue) drainLocked() {
	var batch [pollBatch]work.Completion
	for more := true; more; {
		var n int
		n, more = cq.take(batch[:])
		for _, c := range batch[:n] {
			cq.held.Push(c)
		}
	}
}

func (cq *completionQueue) Arm() {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if !cq.closed && !cq.armed.Swap(true) {
		cq.notify.do()
		cq.drainLocked() // the device tells only of completions that come later
	}
	if cq.held.Len() > 0 {
		cq.signal()
	}
	if cq.next != nil {
		cq.next.Arm()
	}
}

func (cq *completionQueue) signal() {
	select {
	case cq.wake <- struct{}{}:
	default:
	}
}

func (cq *completionQueue) Resize(size int) error {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if err := cq.fit(size + len(cq.qps)); err != nil {
		return err
	}
	cq.size = max(cq.size, size)
	return nil
}

func (cq *completionQueue) fit(size int) error {
	if cq.closed {
		return net.ErrClosed
	}
	if size <= int(cq.raw.Size) {
		return nil
	}
	if err := cq.port.checkCQSize(size); err != nil || cq.fixed {
		return err
	}
	// A resize stalls the queue, so leave room for the probes of queue pairs to come.
	size = min(size+size/8, int(cq.port.attr.MaxCQE))
	err := status(func() int32 { return verbs.resizeCQ(cq.raw, int32(size)) })
	switch {
	case errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.ENOSYS):
		cq.fixed = true
	case err != nil:
		return fmt.Errorf("enlarge a queue to %d completions on %v: %w", size, cq.port, explainShortage(err))
	}
	return nil
}

// add makes room for qp, which may have n completions waiting, and returns the queue
// that it must use: cq, or one that follows it.
func (cq *completionQueue) add(qp *queuePair, n int) (*completionQueue, error) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	if err := cq.fit(cq.size + len(cq.qps) + 1); err != nil {
		return nil, err
	}
	if !cq.fixed || cq.reserved+n <= int(cq.raw.Size) {
		cq.qps[qp.serial] = qp
		cq.reserved += n
		return cq, nil
	}
	if cq.next == nil {
		next, err := cq.port.newCQ(max(n, min(2*int(cq.raw.Size), int(cq.port.attr.MaxCQE)/2)), cq.wake)
		if err != nil {
			return nil, err
		}
		next.fixed, cq.next = true, next
		if cq.armed.Load() {
			next.Arm()
		}
	}
	return cq.next.add(qp, n)
}

// remove keeps what qp has completed, which a driver may discard with it.
func (cq *completionQueue) remove(qp *queuePair, n int) {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	cq.drainLocked()
	delete(cq.qps, qp.serial)
	cq.reserved -= n
	cq.latest = nil
}

func (cq *completionQueue) Close() error {
	cq.mu.Lock()
	if cq.closed {
		cq.mu.Unlock()
		return nil
	}
	if n := len(cq.qps); n > 0 {
		cq.mu.Unlock()
		return fmt.Errorf("close a completion queue: %d queue pairs still use it", n)
	}
	if cq.next != nil {
		if err := cq.next.Close(); err != nil {
			cq.mu.Unlock()
			return err
		}
	}
	cq.closed = true
	cq.mu.Unlock()

	p := cq.port
	p.locked(func() { delete(p.cqs, address(cq.raw)) })
	freeArray(cq.polled)
	err := cq.life.end(func() int32 {
		defer p.leaveEvents()
		return verbs.destroyCQ(cq.raw)
	})
	if err != nil {
		return fmt.Errorf("close a completion queue on %v: %w", p, err)
	}
	return nil
}

// Flowing is false because the device carries the data.
func (*completionQueue) Flowing() bool { return false }
