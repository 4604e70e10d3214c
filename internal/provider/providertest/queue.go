package providertest

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A queue is a completion queue and the channel that it signals on.
type queue struct {
	provider.CQ
	t    *testing.T
	wake chan struct{}
}

func (r rig) newQueue(device provider.Device, size int) *queue {
	r.Helper()
	wake := make(chan struct{}, 1)
	cq, err := device.NewCQ(size, wake)
	must(r.T, err)
	r.Cleanup(func() { must(r.T, cq.Close()) })
	return &queue{cq, r.T, wake}
}

// next sleeps until there is a completion, so a lost signal fails every test.
func (q *queue) next() work.Completion {
	q.t.Helper()
	var done [1]work.Completion
	for q.Poll(done[:]) == 0 {
		q.Arm()
		q.wantSignal()
	}
	return done[0]
}

func (q *queue) wantSignal() {
	q.t.Helper()
	select {
	case <-q.wake:
	case <-time.After(patience):
		q.t.Fatal("an armed completion queue gave no signal")
	}
}

// want takes the next completion, and compares the fields that verbs defines for it.
func (q *queue) want(want work.Completion) {
	q.t.Helper()
	got := q.next()
	switch {
	case got.Status != work.Success:
		got = work.Completion{ID: got.ID, QP: got.QP, Status: got.Status}
	case got.Op != work.Recv && got.Op != work.RecvWriteImm:
		got = work.Completion{ID: got.ID, QP: got.QP}
	case got.With == 0:
		got.Imm = 0
	}
	if got != want {
		q.t.Fatalf("got completion %+v, want %+v", got, want)
	}
}

func (q *queue) wantEmpty() {
	q.t.Helper()
	time.Sleep(moment)
	var done [1]work.Completion
	if q.Poll(done[:]) != 0 {
		q.t.Fatalf("got completion %+v, want none", done[0])
	}
}
