package transport

import (
	"context"
	"io"
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/controller"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/progress"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A queue is one connection. One goroutine runs it and never waits for a disk: a
// command that might is executed on a goroutine of its own, which then hands back its slot.
type queue struct {
	ctx      context.Context
	hangUp   context.CancelCauseFunc
	endpoint provider.Endpoint
	request  wire.QueueRequest
	commands *controller.Queue

	memory        []byte
	limits        provider.Limits
	pool, slotted provider.MR // the two parts of memory
	cq            provider.CQ
	qp            provider.QP
	owned         []io.Closer
	wake          chan struct{}
	failed        <-chan struct{}

	slots       []slot
	free        chunkSet
	waiting     fifo.Queue[*slot] // for chunks, in order, so that small commands cannot starve a large one
	executing   int
	answered    fifo.Queue[*slot] // their responses wait for postResponses
	unconfirmed int               // responses that are posted, and not known to have arrived
	finished    chan *slot
	sends       []provider.SendRequest
	receives    []provider.RecvRequest

	timer   *time.Timer
	untimed bool
	spin    progress.Spinner
}

// run returns why the connection ended, or nil if it was hung up.
func (q *queue) run() error {
	q.timer = time.NewTimer(q.commands.Patience())
	defer q.timer.Stop()
	var done [64]work.Completion
	for {
		n, err := q.await(done[:])
		for i := 0; i < n && err == nil; i++ {
			err = q.complete(&done[i])
		}
		for len(q.finished) > 0 {
			q.executed(<-q.finished)
		}
		if err != nil || q.ctx.Err() != nil {
			return err
		}
		q.placeWaiting()
		q.postResponses()
		if err := q.post(); err != nil {
			return err
		}
		if err := q.checkTimer(); err != nil {
			return err
		}
	}
}

// await returns completions, or none if there may be something else to do.
func (q *queue) await(done []work.Completion) (n int, err error) {
	ready := func() bool {
		n = q.cq.Poll(done)
		return n > 0 || len(q.finished) > 0
	}
	// Commands need the processor more than a spin does. Giving way lets all the
	// quick ones finish, where a sleep would end with the first and post it alone.
	if q.executing > len(q.finished) {
		runtime.Gosched()
	}
	if ready() || q.executing == 0 && q.spin.Until(ready) {
		return n, nil
	}
	q.cq.Arm()
	select {
	case <-q.wake:
	case s := <-q.finished:
		q.executed(s)
	case <-q.timer.C:
		err = q.timeOut()
	case <-q.failed:
		err = q.qp.Err()
	case <-q.ctx.Done():
	}
	return 0, err
}

// checkTimer keeps a host that never connects, and never lets the queue rest, from staying.
func (q *queue) checkTimer() error {
	if q.commands.Connected() {
		return nil
	}
	select {
	case <-q.timer.C:
		return q.timeOut()
	default:
		return nil
	}
}

func (q *queue) timeOut() error {
	err := q.commands.Expired()
	q.restartTimer()
	return err
}

func (q *queue) restartTimer() {
	if q.untimed || !q.commands.Connected() {
		return
	}
	if patience := q.commands.Patience(); patience > 0 {
		q.timer.Reset(patience)
	} else {
		q.timer.Stop()
		q.untimed = q.request.ID != 0
	}
}

// post hands the device what this turn has made, the receives first. The depths leave room for all of it.
func (q *queue) post() (err error) {
	if len(q.receives) > 0 {
		_, err = q.qp.PostRecv(q.receives)
	}
	if len(q.sends) > 0 && err == nil {
		_, err = q.qp.PostSend(q.sends)
	}
	q.receives, q.sends = q.receives[:0], q.sends[:0]
	return err
}
