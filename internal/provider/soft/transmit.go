package soft

import (
	"errors"
	"fmt"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// maxBatches bounds one turn's output, which no window does for a card's large READ.
const maxBatches = 16

// transmit sends what the scheduler has ready, and returns the time after that.
func (e *engine) transmit(now mono.Time) mono.Time {
	if !e.backlog.empty() {
		e.sendBacklog()
	}
	for i := 0; i < maxBatches && e.sched.HasOutput() && !e.backlog.holdsBatch(); i++ {
		e.sched.Fill(now, &e.out)
		if !e.out.Empty() {
			e.flush()
			e.backlog.markBatch()
			now = mono.Now()
		}
	}
	return now
}

// flush sends e.out, and keeps in the backlog what the socket has no room for. What
// the system refuses for any other reason is lost, and recovered like any loss.
func (e *engine) flush() {
	if e.out.Empty() {
		return
	}
	var oversize []wire.Train
	if e.running() {
		trains, done := e.out.Trains(), 0
		if e.backlog.empty() {
			done, oversize = e.send(trains)
		}
		for i := done; i < len(trains); i++ {
			if !e.backlog.add(&trains[i]) {
				e.stats.SendErrors++
			}
		}
	}
	e.out.Reset()
	e.stopOversize(oversize)
}

// sendBacklog sends as much of the backlog as the socket takes.
func (e *engine) sendBacklog() {
	for full := false; !full && !e.backlog.empty(); {
		trains := e.backlog.oldest()
		done, oversize := e.send(trains)
		full = done < len(trains)
		e.staged = e.backlog.drop(done, e.staged)
		e.stopOversize(oversize)
	}
}

func (e *engine) stopOversize(trains []wire.Train) {
	for _, t := range trains {
		if qp := e.qps[t.Owner]; qp != nil {
			qp.notify(fmt.Errorf("%w: the route to %s no longer carries the %d-byte packets of RDMA MTU %d; "+
				"restore the link's MTU, or connect again", provider.ErrTooLarge, qp.route.remote.Addr(), t.Stride, qp.info.MTU))
			qp.overgrown = true
			qp.stop(e, nil)
		}
	}
}

// send returns how many trains it is done with, which is fewer than all only if the
// socket is full, and those of them that were too large for their link.
func (e *engine) send(trains []wire.Train) (done int, oversize []wire.Train) {
	e.trains = e.trains[:0]
	for i := range trains {
		t := &trains[i]
		e.trains = append(e.trains, udp.Train{
			Parts: t.Parts, Stride: t.Stride, Src: t.Flow.Src.Addr(), Dst: t.Flow.Dst, TOS: t.Flow.TrafficClass,
		})
	}
	for done < len(trains) {
		n, err := e.socket.Send(e.trains[done:])
		if e.port.taps.any.Load() {
			for j := range n {
				e.port.taps.showTrain(&trains[done+j])
			}
		}
		if done += n; err == nil || errors.Is(err, udp.ErrFull) {
			break
		}
		e.stats.SendErrors++
		if errors.Is(err, udp.ErrNoGSO) {
			trains[done].Flow.MaxSegments = 1
		} else if errors.Is(err, udp.ErrTooBig) {
			oversize = append(oversize, trains[done])
		}
		done++
	}
	return done, oversize
}
