package rc_test

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestLocalOperationWaitsItsTurnAndTakesNoPSN(t *testing.T) {
	s, ran := newScript(t, 1<<20), 0
	s.OnLocal = func(*work.Request) (work.Status, bool) { ran++; return work.Success, true }
	s.post(work.BindWindow, nil)
	s.post(work.Send, filled(8, 1))
	s.post(work.LocalInvalidate, nil)
	s.post(work.BindWindow, nil)
	s.post(work.Send, filled(8, 2))
	if p := s.want("the first bind ran at once", wire.SendOnly, 0); !p.AckReq || ran != 1 {
		t.Fatalf("sent %v, and ran %d operations", &p, ran)
	}
	s.wantSilence("the second send is behind the invalidation")
	s.ack(0, wire.Acked)
	s.want("the PSNs have no gap", wire.SendOnly, 1)
	s.ack(0, wire.Acked)
	s.wantStatuses("a duplicate ACK completes nothing more", s.Sends, make([]work.Status, 4)...)
	s.ack(1, wire.NAKSequence)
	s.want("a repeat has the same PSN", wire.SendOnly, 1)
	s.ack(1, wire.Acked)
	if s.wantStatuses("all complete", s.Sends, make([]work.Status, 5)...); ran != 3 {
		t.Errorf("ran %d operations, want each of 3 once", ran)
	}
}

func TestUnfinishedLocalOperationHoldsTheQueue(t *testing.T) {
	s, ran := newScript(t, 1<<20), 0
	s.OnLocal = func(*work.Request) (work.Status, bool) { ran++; return work.Success, false }
	s.post(work.LocalInvalidate, nil)
	s.post(work.Send, filled(8, 1))
	s.wait(2 * timeout)
	s.wantSilence("the host has not finished")
	s.wantStatuses("nor does it time out", s.Sends)
	s.qp.FinishLocal()
	if s.want("now it has", wire.SendOnly, 0); ran != 1 {
		t.Errorf("it ran %d times", ran)
	}

	s.ack(0, wire.Acked)
	s.post(work.LocalInvalidate, nil)
	s.qp.Fail(&s.batch)
	s.qp.FinishLocal()
	s.wantStatuses("a flush ends it once", s.Sends, work.Success, work.Success, work.Flushed)
}

func TestFailedLocalOperationFailsTheQueuePair(t *testing.T) {
	s := newScript(t, 1<<20)
	s.OnLocal = func(*work.Request) (work.Status, bool) { return work.WindowBind, true }
	s.post(work.Send, filled(8, 1))
	s.post(work.BindWindow, nil)
	s.post(work.Send, filled(8, 2))
	s.want("the first send leaves", wire.SendOnly, 0)
	s.ack(0, wire.Acked)
	s.wantSilence("the second never does")
	s.wantStatuses("in order", s.Sends, work.Success, work.WindowBind, work.Flushed)
}

func TestKeyInvalidatedWithinAWrite(t *testing.T) {
	s := newScript(t, 1<<20)
	first := writeOnly(0, filled(mtu, 1))
	first.Op, first.Length, first.AckReq = wire.WriteFirst, 2*mtu, false
	s.send(first)
	s.Invalidate(first.RKey)
	s.send(data(wire.WriteLast, 1, filled(mtu, 2)))
	if s.wantAck("each packet is checked", 1, wire.NAKRemoteAccess); s.Memory[mtu] != 0 {
		t.Error("the last packet was written")
	}
}
