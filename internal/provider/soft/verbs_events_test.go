package soft

import (
	"errors"
	"testing"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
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
	b.cq.Notify(true)
	deliver(0, 0)
	deliver(work.Solicited, 1)
	deliver(work.Solicited, 1)
	b.cq.Notify(false)
	b.cq.Notify(true) // does not narrow it
	deliver(0, 2)

	b.cq.Notify(true)
	b.receive(qb, 3, nil)
	b.must(qb.Modify(Attr{State: Error}, SetState))
	b.cq.Notify(false) // not for what is queued already
	if b.want(3, work.Flushed); len(b.cqEvents) != 3 {
		t.Errorf("%d events after a failure, want 3", len(b.cqEvents))
	}
}

func TestSharedReceiveQueue(t *testing.T) {
	a, b := twoPrograms(t)
	// Its keys are of its own domain, not of the queue pairs'.
	srq, err := b.pd.NewSRQ(SRQConfig{Depth: 4, MaxSegments: 1, OnEvent: func(e Event) { b.events <- e }})
	b.must(err)
	b.pd = b.device.NewDomain()
	qa, qb, ua, ub := a.newQP(RC, nil), b.newQP(RC, srq), a.newDatagramQP(nil), b.newDatagramQP(srq)
	a.connect(qa, b.addr, qb.Number())
	b.connect(qb, a.addr, qa.Number())
	for id := range uint64(4) {
		b.receive(srq, id, b.at(0, 4096))
	}
	if _, err := srq.PostRecv([]provider.RecvRequest{{}}); !errors.Is(err, provider.ErrQueueFull) {
		t.Errorf("a fifth receive: %v", err)
	}
	if _, err := qb.PostRecv([]provider.RecvRequest{{}}); !errors.Is(err, ErrInvalid) {
		t.Errorf("a receive on the queue pair: %v", err)
	}
	if srq.Resize(3) == nil || srq.SetLimit(5) == nil {
		t.Error("took a depth below its contents, or a limit above its depth")
	}
	b.must(srq.SetLimit(3))

	a.send(qa, signaled(9, work.Send, a.at(0, 3000)))
	if got := b.want(0, work.Success); got.QP != qb.Number() || got.Len != 3000 {
		t.Errorf("received %+v", got)
	}
	b.wantNothing()
	a.send(ua, a.datagram(9, b.addr, ub.Number(), 8))
	if got := b.want(1, work.Success); got.QP != ub.Number() || got.Len != wire.GRHSize+8 {
		t.Errorf("received %+v", got)
	}
	b.wantEvent(LimitReached)
	if srq.Limit() != 0 {
		t.Error("the limit is still set")
	}

	// A queue pair's failure leaves the others their receives.
	b.must(qb.Modify(Attr{State: Error}, SetState))
	b.wantEvent(LastReceive)
	a.send(ua, a.datagram(9, b.addr, ub.Number(), 8))
	b.want(2, work.Success)
	b.wantNothing()
}

func TestLifetimeOutlastsTheSockets(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	exchange(a, b, qa, qb)
	qa.Close()
	if sent := a.device.Lifetime().PacketsSent; sent < 11 {
		t.Errorf("%d packets in all", sent)
	}
}

func TestAnsweringAWriteHandsTheEngineOver(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	handedOver := func(qp *QP) bool { return qp.reliable.Load().engine.Load().driven.Load() == 0 }
	a.send(qa, b.on(0, signaled(1, work.Write, a.at(8, 8))))
	if a.want(1, work.Success); handedOver(qa) {
		t.Error("a plain write handed over")
	}
	b.send(qb, a.on(0, signaled(2, work.Write, b.at(8, 8))))
	if b.want(2, work.Success); !handedOver(qb) {
		t.Error("a program that may now watch its memory still counts as running the engine")
	}
}
