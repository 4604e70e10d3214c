package rc

import (
	"container/heap"
	"time"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// ackDelay is how long the ACK for a packet without AckReq may be delayed, so that one ACK covers
// several packets.
const ackDelay = 250 * time.Microsecond

// runQueues is the set of queues that a queue pair is waiting in, so that it joins each only once.
type runQueues uint8

const (
	inRequesters runQueues = 1 << iota
	inPriority
	inResponders
	inControl
	inDelayedAcks
	inCNPs
)

// A Scheduler decides which of its queue pairs transmits next, and keeps their timers. It serves
// paths round-robin, and likewise the requesters of each path, one quantum at a time. The zero
// value is ready to use.
type Scheduler struct {
	priority    fifo.Queue[*QP]   // have a single packet to send, and go ahead of their path's requesters
	paths       fifo.Queue[*Path] // have requesters waiting, and perhaps room in their window
	responders  fifo.Queue[*QP]   // have READ or atomic responses to send
	control     fifo.Queue[*QP]   // have an ACK, a NAK or a probe to send
	delayedAcks fifo.Queue[*QP]   // have an ACK to send by ackDeadline
	ackDeadline mono.Time
	cnps        fifo.Queue[*QP] // have a CNP to send
	bursts      int             // of CNPs, in the interval that ends at burstsUntil
	burstsUntil mono.Time
	timers      timerHeap
	held        heldPool

	scratch [wire.MaxMTU]byte
}

func (qp *QP) enqueue(list *fifo.Queue[*QP], which runQueues) {
	if qp.queued&which == 0 {
		qp.queued |= which
		list.Push(qp)
	}
}

func dequeue(list *fifo.Queue[*QP], which runQueues) *QP {
	qp := list.Pop()
	qp.queued &^= which
	return qp
}

func (s *Scheduler) wakeResponder(qp *QP) { qp.enqueue(&s.responders, inResponders) }
func (s *Scheduler) wakeControl(qp *QP)   { qp.enqueue(&s.control, inControl) }

func (s *Scheduler) delayAck(now mono.Time, qp *QP) {
	if s.delayedAcks.Len() == 0 {
		s.ackDeadline = now.Add(ackDelay)
	}
	qp.enqueue(&s.delayedAcks, inDelayedAcks)
}

func (s *Scheduler) wakeRequester(qp *QP) {
	switch r := &qp.req; {
	case qp.queued&(inRequesters|inPriority) != 0:
	case qp.path.requesters.Len() > 0 && r.posted.seq == r.oldest.seq+1:
		qp.enqueue(&s.priority, inPriority)
	default:
		s.joinPath(qp)
	}
}

func (s *Scheduler) joinPath(qp *QP) {
	qp.enqueue(&qp.path.requesters, inRequesters)
	s.wakePath(qp.path)
}

func (s *Scheduler) wakePath(path *Path) {
	if !path.scheduled && path.requesters.Len() > 0 {
		path.scheduled = true
		s.paths.Push(path)
	}
}

// release returns bytes that are no longer in flight to a path's window.
func (s *Scheduler) release(path *Path, bytes int) {
	path.inFlight -= bytes
	s.wakePath(path)
}

// HasData reports whether requests or responses may be waiting for Fill.
func (s *Scheduler) HasData() bool { return s.priority.Len()+s.paths.Len()+s.responders.Len() > 0 }

// HasOutput reports whether anything may be waiting for Fill.
func (s *Scheduler) HasOutput() bool { return s.HasData() || s.control.Len()+s.cnps.Len() > 0 }

// Fill adds packets to out until it is full or nothing more may be sent. ACKs go last, so that
// they do not delay the data that the peer's program is waiting for.
func (s *Scheduler) Fill(now mono.Time, out *wire.Batch) {
	s.FillCNPs(out)
	for room := true; room && s.HasData(); {
		room = s.fillPriority(now, out) && s.fillResponder(now, out) && s.fillPath(now, out)
	}
	for s.control.Len() > 0 {
		qp := *s.control.At(0)
		if !qp.failed && !qp.fillControl(now, out) {
			return
		}
		dequeue(&s.control, inControl)
	}
}

func (qp *QP) fillControl(now mono.Time, out *wire.Batch) (room bool) {
	if !qp.req.fillProbe(out) {
		return false
	}
	return qp.failed || qp.fillKeepalive(out) && qp.resp.fillAck(out, qp.path.flow(now))
}

// fillPriority sends the requests that are a queue pair's only outstanding packet. They may exceed
// the path's window by an eighth, so a small message does not wait behind bulk transfers.
func (s *Scheduler) fillPriority(now mono.Time, out *wire.Batch) (room bool) {
	for s.priority.Len() > 0 {
		qp := dequeue(&s.priority, inPriority)
		if qp.failed {
			continue
		}
		result := stopPathFull
		if qp.req.posted.seq == qp.req.oldest.seq+1 { // unless more was posted since
			result = qp.req.fill(now, out, qp.path.window+qp.path.window/8)
		}
		if result != stopIdle {
			s.joinPath(qp)
		}
		if result == stopBatchFull {
			return false
		}
	}
	return true
}

func (s *Scheduler) fillResponder(now mono.Time, out *wire.Batch) (room bool) {
	if s.responders.Len() == 0 {
		return true
	}
	qp := dequeue(&s.responders, inResponders)
	if qp.failed {
		return true
	}
	result := qp.resp.fill(now, out)
	if result != stopIdle {
		s.wakeResponder(qp)
	}
	return result != stopBatchFull
}

func (s *Scheduler) fillPath(now mono.Time, out *wire.Batch) (room bool) {
	if s.paths.Len() == 0 {
		return true
	}
	path := s.paths.Pop()
	qp, result := *path.requesters.At(0), stopIdle
	if !qp.failed {
		result = qp.req.fill(now, out, path.window)
	}
	path.scheduled = false // not earlier: a queue pair that fails in fill calls wakePath
	switch result {
	case stopPathFull:
		return true // the queue pair stays first, and release wakes the path
	case stopQuantum:
		path.requesters.Push(path.requesters.Pop())
	case stopIdle:
		dequeue(&path.requesters, inRequesters)
	}
	s.wakePath(path)
	return result != stopBatchFull
}

// FlushAcks makes all delayed ACKs due, so that the next Fill sends them.
func (s *Scheduler) FlushAcks() {
	for s.delayedAcks.Len() > 0 {
		if qp := dequeue(&s.delayedAcks, inDelayedAcks); qp.resp.pendingAck != 0 {
			s.wakeControl(qp)
		}
	}
}

// Deadline returns when Expire must next be called. It may be early.
func (s *Scheduler) Deadline() mono.Time {
	if s.delayedAcks.Len() > 0 {
		return min(s.ackDeadline, s.timers.earliest())
	}
	return s.timers.earliest()
}

// Expire runs the timers that are due.
func (s *Scheduler) Expire(now mono.Time) {
	if s.delayedAcks.Len() > 0 && now >= s.ackDeadline {
		s.FlushAcks()
	}
	for s.timers.earliest() <= now {
		qp := s.timers[0]
		if qp.expire(now); !qp.failed {
			s.timers.set(qp, qp.deadline())
		}
	}
}

// Move transfers a queue pair that has received nothing yet to another scheduler and path, where
// it retransmits its requests. The caller must have exclusive use of both schedulers.
func (qp *QP) Move(now mono.Time, s *Scheduler, path *Path) {
	old := qp.sched
	qp.req.rewind()
	qp.resp.early.discard(qp)
	old.timers.remove(qp)
	for _, list := range []*fifo.Queue[*QP]{&old.priority, &old.control} {
		remove(list, qp)
	}
	// fillPath expects every scheduled path to have a requester.
	if remove(&qp.path.requesters, qp); qp.path.scheduled && qp.path.requesters.Len() == 0 {
		remove(&old.paths, qp.path)
		qp.path.scheduled = false
	}
	qp.queued, qp.sched, qp.path = 0, s, path
	qp.req.connect()
	qp.req.recovery = recovery{waitingSince: now}
	if qp.req.queue.Len() > 0 {
		qp.req.restart()
	}
}

func remove[T comparable](list *fifo.Queue[T], unwanted T) {
	for range list.Len() {
		if v := list.Pop(); v != unwanted {
			list.Push(v)
		}
	}
}

// A timer is a queue pair's place in the heap.
type timer struct {
	at    mono.Time
	index int // -1 outside the heap
}

// A timerHeap orders queue pairs by deadline. Nearly every packet postpones a deadline, so the
// heap is not updated for that: the timer fires early, and Expire sets it again.
type timerHeap []*QP

func (h *timerHeap) earliest() mono.Time {
	if len(*h) == 0 {
		return mono.Never
	}
	return (*h)[0].timer.at
}

// setNoLater makes qp's timer fire no later than at.
func (h *timerHeap) setNoLater(qp *QP, at mono.Time) {
	if qp.timer.index < 0 || at < qp.timer.at {
		h.set(qp, at)
	}
}

func (h *timerHeap) set(qp *QP, at mono.Time) {
	qp.timer.at = at
	if qp.timer.index < 0 {
		heap.Push(h, qp)
	} else {
		heap.Fix(h, qp.timer.index)
	}
}

func (h *timerHeap) remove(qp *QP) {
	if qp.timer.index >= 0 {
		heap.Remove(h, qp.timer.index)
	}
}

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].timer.at < (*h)[j].timer.at }

func (h *timerHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].timer.index, s[j].timer.index = i, j
}

func (h *timerHeap) Push(x any) {
	qp, _ := x.(*QP)
	qp.timer.index = len(*h)
	*h = append(*h, qp)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	qp := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	qp.timer.index = -1
	return qp
}
