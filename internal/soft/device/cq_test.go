package device

import (
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestCompletionEvents(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	deliver := func(flags work.Flags, events int) {
		t.Helper()
		s := signaled(1, work.Send, a.at(0, 3000))
		s.Flags |= flags
		b.receive(qb, 2, b.at(0, 3000))
		a.send(qa, s)
		b.want(2, work.Success)
		a.want(1, work.Success)
		if len(b.cqEvents) != events {
			t.Fatalf("%d events so far, want %d", len(b.cqEvents), events)
		}
	}
	deliver(work.Solicited, 0)
	b.cq.Arm(NextSolicited)
	deliver(0, 0)
	deliver(work.Solicited, 1)
	deliver(work.Solicited, 1)
	b.cq.Arm(NextCompletion)
	b.cq.Arm(NextSolicited) // does not narrow it
	deliver(0, 2)

	b.cq.Arm(NextSolicited)
	b.receive(qb, 3, nil)
	b.must(qb.Modify(Attr{State: Error}, SetState))
	b.cq.Arm(NextCompletion) // not for what is queued already
	if b.want(3, work.Flushed); len(b.cqEvents) != 3 {
		t.Errorf("%d events after a failure, want 3", len(b.cqEvents))
	}
}

func TestAnsweringAWriteHandsTheShardOver(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	handedOver := func(qp *QP) bool {
		takeover := reflect.ValueOf(qp.rc.Load().shard.Load()).Elem().FieldByName("takeover").Elem()
		return (*atomic.Int64)(takeover.FieldByName("polledAt").Addr().UnsafePointer()).Load() == 0
	}
	a.send(qa, b.on(0, signaled(1, work.Write, a.at(8, 8))))
	if a.want(1, work.Success); handedOver(qa) {
		t.Error("a plain write handed over")
	}
	b.send(qb, a.on(0, signaled(2, work.Write, b.at(8, 8))))
	if b.want(2, work.Success); !handedOver(qb) {
		t.Error("a program that may now watch its memory still counts as polling")
	}
}

func TestTriggers(t *testing.T) {
	plain, marked, failed := work.Completion{}, work.Completion{Solicited: true}, work.Completion{Status: work.Flushed}
	for name, c := range map[string]struct {
		trigger Trigger
		queued  bool // before it is armed
		added   []work.Completion
		polled  bool // the caller that adds them is polling
		events  int
	}{
		"NotEmpty, empty":         {trigger: NotEmpty},
		"NotEmpty, queued":        {trigger: NotEmpty, queued: true, events: 1},
		"NotEmpty, added":         {trigger: NotEmpty, added: []work.Completion{plain, plain}, events: 1},
		"NotEmpty, being taken":   {trigger: NotEmpty, added: []work.Completion{plain}, polled: true},
		"NextSolicited, queued":   {trigger: NextSolicited, queued: true},
		"NextSolicited, plain":    {trigger: NextSolicited, added: []work.Completion{plain}},
		"NextSolicited, marked":   {trigger: NextSolicited, added: []work.Completion{plain, marked, marked}, events: 1},
		"NextSolicited, failed":   {trigger: NextSolicited, added: []work.Completion{failed}, events: 1},
		"NextCompletion, queued":  {trigger: NextCompletion, queued: true},
		"NextCompletion, added":   {trigger: NextCompletion, added: []work.Completion{plain, plain}, events: 1},
		"NextCompletion, polling": {trigger: NextCompletion, added: []work.Completion{plain}, polled: true, events: 1},
	} {
		events := 0
		cq := NewCQ(func() { events++ })
		if c.queued {
			cq.add(marked)
		}
		cq.Arm(c.trigger)
		if bypass := (*shardCQ)(cq).CanBypass(); bypass != (c.trigger == NotEmpty && !c.queued) {
			t.Errorf("%s: a poll may bypass the queue: %v", name, bypass)
		}
		for i := range c.added {
			(*shardCQ)(cq).Add(c.added[i:i+1], c.polled)
		}
		if events != c.events {
			t.Errorf("%s: %d events, want %d", name, events, c.events)
		}
	}
}

func TestNotEmptyIsRaisedForWhatAPollLeaves(t *testing.T) {
	for room, want := range map[int]int{1: 1, 2: 0} {
		events := 0
		cq := NewCQ(func() { events++ })
		cq.Arm(NotEmpty)
		(*shardCQ)(cq).Add(make([]work.Completion, 2), true)
		if n := cq.Poll(make([]work.Completion, room)); n != room || events != want {
			t.Errorf("a poll with room for %d of 2 took %d, and raised %d events", room, n, events)
		}
	}
}

func TestCompletionsKeepTheirOrderWhenAPollHasTooLittleRoom(t *testing.T) {
	const depth = 8
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	for round := range uint64(70) {
		var sends []provider.SendRequest
		first, room := round*depth, make([]work.Completion, 1+round%(depth-1))
		for id := first; id < first+depth; id++ {
			b.receive(qb, id, nil)
			sends = append(sends, signaled(id, work.Send, nil))
		}
		b.cq.Poll(nil) // keeps the background goroutine away, so that the next poll receives
		a.send(qa, sends...)
		for _, p := range []*program{b, a} {
			next := first
			p.eventually("every completion", func() bool {
				for _, done := range room[:p.cq.PollAndHandOver(room)] {
					if done.ID != next || done.Status != work.Success {
						t.Fatalf("work %d ended with %q, want %d", done.ID, done.Status, next)
					}
					next++
				}
				return next == first+depth
			})
		}
	}
}

func TestResetRemovesItsCompletions(t *testing.T) {
	a, _ := twoPrograms(t)
	reset, other := a.newQP(RC, nil), a.newQP(RC, nil)
	for id, qp := range []*QP{reset, other} {
		a.receive(qp, uint64(id), a.at(0, 8))
		qp.Fail()
	}
	a.must(reset.Modify(Attr{State: Reset}, SetState))
	a.want(1, work.Flushed)
	a.wantNothing()
}
