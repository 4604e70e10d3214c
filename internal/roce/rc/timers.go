package rc

import (
	"container/heap"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// A timer is a queue pair's place in the heap.
type timer struct {
	at    mono.Time
	index int // -1 outside the heap
}

// A timerHeap orders queue pairs by when to look at them next. Nearly every
// packet moves a deadline later, so that is left until the old one comes.
type timerHeap []*QP

func (h *timerHeap) earliest() mono.Time {
	if len(*h) == 0 {
		return mono.Never
	}
	return (*h)[0].timer.at
}

// advance makes sure that qp is looked at no later than at.
func (h *timerHeap) advance(qp *QP, at mono.Time) {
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
