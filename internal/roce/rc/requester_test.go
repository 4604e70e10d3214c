package rc_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestAMessageIsCutAtTheMTU(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.WriteImm, filled(2*mtu+3, 1))
	first, middle, last := s.want("", wire.WriteFirst, 0), s.want("", wire.WriteMiddle, 1), s.want("", wire.WriteLastImm, 2)
	if first.Length != 2*mtu+3 || len(first.Payload) != mtu || len(middle.Payload) != mtu || len(last.Payload) != 3 {
		t.Errorf("got %v, %v, %v", &first, &middle, &last)
	}
	if first.AckReq || middle.AckReq || !last.AckReq {
		t.Error("only the last packet should ask for an ACK")
	}
	s.ack(1, wire.Acked)
	s.wantStatuses("part of it is acknowledged", s.Sends)
	s.ack(3, wire.Acked)
	s.wantStatuses("an ACK for something never sent is ignored", s.Sends)
	s.ack(2, wire.Acked)
	s.ack(2, wire.Acked)
	s.wantStatuses("it completes once", s.Sends, work.Success)
	s.wait(time.Minute)
	s.wantSilence("no timer is left")
}

func TestAFullWindowSetsAckReq(t *testing.T) {
	s := newScript(t, 2048) // four of the smallest packets
	s.post(work.Write, filled(100*mtu, 1))
	sent := s.drain()
	if len(sent) != 4 || !sent[3].AckReq {
		t.Fatalf("sent %d packets, want 4, the last asking for an ACK", len(sent))
	}
	s.ack(1, wire.Acked)
	if sent = s.drain(); len(sent) != 2 || !sent[1].AckReq {
		t.Fatalf("sent %d packets for 2 acknowledged", len(sent))
	}
}

func TestLazyWorkSetsAckReqOnlyWithoutLazyAcks(t *testing.T) {
	for _, lazyAcks := range []bool{false, true} {
		s := newScript(t, wide, func(c *rc.Config) { c.LazyAcks = lazyAcks })
		s.post(work.Send, []byte{1}, work.Lazy)
		if p := s.want("", wire.SendOnly, 0); p.AckReq == lazyAcks {
			t.Errorf("with LazyAcks %v, AckReq = %v", lazyAcks, p.AckReq)
		}
	}
}

func TestANAKAcknowledgesAndGoesBack(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.Send, []byte{1})
	s.post(work.Send, filled(2*mtu+1, 2))
	s.drain()
	s.ack(2, wire.NAKSequence)
	s.wantStatuses("what came before it", s.Sends, work.Success)
	s.want("it resumes inside the message", wire.SendMiddle, 2)
	s.want("", wire.SendLast, 3)
	s.ack(2, wire.NAKSequence)
	s.wantSilence("a copy of the NAK changes nothing")
	if got := s.qp.Stats.Retransmits; got != 2 {
		t.Errorf("Retransmits = %d, want 2", got)
	}
	s.wait(time.Millisecond)
	s.ack(2, wire.NAKSequence)
	s.want("a round trip later, it means that the retransmission was lost", wire.SendMiddle, 2)
}

func TestATimeoutSendsALossProbeFirst(t *testing.T) {
	start := func() *script {
		s := newScript(t, wide)
		s.post(work.Write, filled(4*mtu, 1))
		s.drain()
		s.waitForOutput()
		if p := s.want("the oldest", wire.WriteFirst, 0); !p.AckReq {
			t.Error("the probe does not ask for an ACK")
		}
		s.wantSilence("and no more")
		return s
	}
	s := start()
	s.ack(3, wire.Acked)
	s.wantSilence("the peer was only slow")

	s = start()
	s.ack(0, wire.Acked)
	s.want("that may be the original's ACK, so the newest packet asks", wire.WriteLast, 3)
	s.wantSilence("and the others wait for the answer")
	s.ack(1, wire.NAKSequence)
	s.want("only the probe arrived", wire.WriteMiddle, 1)

	s = start()
	s.ack(2, wire.Acked)
	s.wantSilence("the rest may be on its way")
	s.waitForOutput()
	s.want("but it was lost", wire.WriteLast, 3)
}

func TestALateAckIsNotALoss(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.Write, filled(4*mtu, 1))
	s.drain()
	first := s.waitForOutput()
	s.want("the loss probe", wire.WriteFirst, 0)
	s.ack(0, wire.Acked)
	s.want("the tail probe", wire.WriteLast, 3)
	if second := s.waitForOutput(); second < 2*first {
		t.Errorf("timeouts after %v and %v: the backoff was reset", first, second)
	}
}

func TestTimeoutsDoNotCountAsRoundTrips(t *testing.T) {
	s := newScript(t, wide)
	s.qp.StartKeepalive(s.now, false, nil)
	_, before := s.qp.PathActivity()
	s.post(work.Write, filled(4*mtu, 1))
	s.wait(time.Second)
	s.ack(1, wire.Acked)
	s.ack(3, wire.Acked)
	if _, after := s.qp.PathActivity(); after != before {
		t.Errorf("the round trip went from %v to %v", before, after)
	}
}

func TestAShortLossyPathNeedsNoTailProbe(t *testing.T) {
	s := newScript(t, wide, func(c *rc.Config) { c.RTT = 100 * time.Microsecond })
	s.post(work.Write, filled(4*mtu, 1))
	s.drain()
	s.ack(0, wire.NAKSequence)
	s.drain()
	s.waitForOutput()
	s.want("the loss probe", wire.WriteFirst, 0)
	s.ack(0, wire.Acked)
	s.want("the rest was lost too", wire.WriteMiddle, 1)
}

func TestUselessResponsesPostponeTheTimeout(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.Read, make([]byte, 100*mtu))
	s.drain()
	s.send(data(wire.ReadResponseMiddle, 1, filled(mtu, 1)))
	s.waitForOutput()
	s.want("the first response was lost", wire.ReadRequest, 0)
	for n := 2; n < 99; n++ {
		s.wait(time.Millisecond)
		s.send(data(wire.ReadResponseMiddle, n, filled(mtu, 1)))
	}
	s.wantSilence("the new responses wait behind the old")
	s.waitForOutput()
	s.want("until those end", wire.ReadRequest, 0)
}

func TestLostAtomicsAreNotProbedOneByOne(t *testing.T) {
	s := newScript(t, wide, func(c *rc.Config) { c.InitiatorDepth = 3 })
	for range 3 {
		s.post(work.FetchAdd, make([]byte, 8))
	}
	s.drain()
	s.waitForOutput()
	s.want("the probe", wire.FetchAdd, 0)
	s.send(wire.Packet{Op: wire.AtomicAck, PSN: psn(0)})
	s.waitForOutput()
	s.want("then all the rest", wire.FetchAdd, 1)
	s.want("", wire.FetchAdd, 2)
}

func TestSilenceFailsAndFlushesInOrder(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.Send, nil)
	s.post(work.Read, make([]byte, 8))
	s.postRecv(8)
	s.wait(timeout - time.Millisecond)
	s.wantStatuses("before the timeout", s.Sends)
	if n := len(s.drain()); n > 40 {
		t.Errorf("sent %d packets to a silent peer", n)
	}
	s.wait(timeout / 8)
	s.post(work.Send, nil)
	s.wantStatuses("after it", s.Sends, work.RetryExceeded, work.Flushed, work.Flushed)
	s.wantStatuses("receives too", s.Receives, work.Flushed)
}

func TestBeingStoppedIsNotThePeersFault(t *testing.T) {
	s := newScript(t, wide)
	s.qp.StartKeepalive(s.now, false, nil)
	s.post(work.Send, nil)
	s.drain()
	s.now = s.now.Add(3 * timeout)
	s.sched.Expire(s.now)
	s.ack(0, wire.Acked)
	s.wantStatuses("after a long pause", s.Sends, work.Success)
}

func TestAnIdlePeerIsProbed(t *testing.T) {
	s := newScript(t, wide)
	s.qp.StartKeepalive(s.now, false, nil)
	for range 10 {
		if idle := s.waitForOutput(); idle < timeout/5 || idle > timeout/2 {
			t.Fatalf("probed after %v", idle)
		}
		if p := s.want("a probe", wire.WriteOnly, -1); p.Length != 0 || !p.AckReq {
			t.Fatalf("the probe is %v", &p)
		}
		s.ack(-1, wire.Acked)
	}
	s.wait(timeout - time.Millisecond)
	if len(s.Failures) != 0 {
		t.Fatal("it failed early")
	}
	s.wait(timeout / 8)
	if !slices.Equal(s.Failures, []work.Status{work.RetryExceeded}) {
		t.Fatalf("failures = %v", s.Failures)
	}
}

func TestRNRWaitsAndRetriesWithOnePacket(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.Send, nil)
	s.post(work.Send, nil)
	s.drain()
	for s.now.Sub(0) < time.Hour+3*timeout {
		s.ack(0, wire.RNR(14))
		if took := s.waitForOutput(); took < 1280*time.Microsecond || took > 100*time.Millisecond {
			t.Fatalf("waited %v for a delay of 1.28 ms", took)
		}
		s.want("the retry", wire.SendOnly, 0)
		s.wantSilence("the rest waits")
	}
	s.ack(0, wire.Acked)
	s.want("a slow receiver is not a dead one", wire.SendOnly, 1)
}

func TestRNRRetriesRunOut(t *testing.T) {
	s := newScript(t, wide, func(c *rc.Config) { c.RNRRetries = 2 })
	s.post(work.Send, nil)
	for range 3 {
		s.waitForOutput()
		s.want("a try", wire.SendOnly, 0)
		s.ack(0, wire.RNR(1))
	}
	s.wantStatuses("after two retries", s.Sends, work.RNRRetryExceeded)
}

func TestEachFatalNAKHasItsStatus(t *testing.T) {
	for syndrome, status := range map[wire.Syndrome]work.Status{
		wire.NAKInvalidRequest:  work.RemoteInvalidRequest,
		wire.NAKRemoteAccess:    work.RemoteAccess,
		wire.NAKRemoteOperation: work.RemoteOperation,
	} {
		s := newScript(t, wide)
		for range 3 {
			s.post(work.Write, []byte{1})
		}
		s.drain()
		s.ack(1, syndrome)
		s.wantStatuses(status.String(), s.Sends, work.Success, status, work.Flushed)
	}
}

func TestALocalFaultCompletesInOrder(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.Send, nil, work.Lazy)
	s.qp.PostSend(&work.Request{Op: work.Send}, nil, work.LocalProtection)
	s.post(work.Send, nil)
	s.want("what precedes it is sent", wire.SendOnly, 0)
	s.wantSilence("nothing after it is")
	s.ack(0, wire.Acked)
	s.wantStatuses("", s.Sends, work.Success, work.LocalProtection, work.Flushed)
}

func TestAReadIsRetransmittedWithinItsRequest(t *testing.T) {
	s := newScript(t, 4096) // requests of four packets, two at a time
	buf := make([]byte, 12*mtu)
	s.post(work.Read, buf)
	s.want("a large READ is split", wire.ReadRequest, 0)
	s.wantSilence("to fit the window")
	s.send(data(wire.ReadResponseFirst, 0, filled(mtu, 1)))
	s.send(data(wire.ReadResponseMiddle, 2, filled(mtu, 3)))
	s.wait(holdTime)
	p := s.want("a gap", wire.ReadRequest, 1)
	if p.Addr != sim.Base+mtu || p.Length != 7*mtu {
		t.Errorf("asked for %v, want the rest of the first request", &p)
	}
	s.send(data(wire.ReadResponseMiddle, 3, filled(mtu, 4)))
	s.wantSilence("the same gap again")
	s.send(data(wire.ReadResponseMiddle, 1, filled(mtu, 2))) // as rxe resumes
	if want := slices.Concat(filled(mtu, 1), filled(mtu, 2), filled(mtu, 0)); !bytes.HasPrefix(buf, want) {
		t.Error("the responses landed in the wrong places")
	}
}

func TestAnAckPastAnAtomicMeansItsResponseWasLost(t *testing.T) {
	s := newScript(t, wide)
	s.post(work.FetchAdd, make([]byte, 8))
	s.post(work.Write, nil)
	s.drain()
	s.ack(1, wire.Acked)
	s.wantStatuses("nothing can complete", s.Sends)
	s.wait(holdTime)
	s.want("it is asked again", wire.FetchAdd, 0)
}

func TestReadLimitAndFence(t *testing.T) {
	s := newScript(t, wide)
	for range 3 {
		s.post(work.Read, make([]byte, 4))
	}
	s.post(work.Send, nil, work.Fence)
	s.want("", wire.ReadRequest, 0)
	s.want("", wire.ReadRequest, 1)
	s.wantSilence("the peer takes two")
	s.send(data(wire.ReadResponseOnly, 0, filled(4, 1)))
	s.want("one is answered", wire.ReadRequest, 2)
	s.send(data(wire.ReadResponseOnly, 1, filled(4, 1)))
	s.wantSilence("the fence waits for all")
	s.send(data(wire.ReadResponseOnly, 2, filled(4, 1)))
	s.want("", wire.SendOnly, 3)
}

func TestABadResponseTouchesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		op       work.Opcode
		response wire.Packet
	}{
		"too long":           {work.Read, data(wire.ReadResponseOnly, 0, filled(12, 1))},
		"too short":          {work.Read, data(wire.ReadResponseOnly, 0, filled(4, 1))},
		"data for a WRITE":   {work.Write, data(wire.ReadResponseOnly, 0, filled(8, 1))},
		"result for a READ":  {work.Read, wire.Packet{Op: wire.AtomicAck, PSN: psn(0), Value: 1}},
		"data for an atomic": {work.FetchAdd, data(wire.ReadResponseOnly, 0, filled(8, 1))},
	} {
		s := newScript(t, wide)
		buf := make([]byte, 8)
		s.post(test.op, buf)
		s.drain()
		s.send(test.response)
		s.wantStatuses(name, s.Sends, work.BadResponse)
		if slices.Max(buf) != 0 {
			t.Errorf("%s: the buffer was touched", name)
		}
	}
}

func TestASmallMaxPayloadCutsWritesIntoMessages(t *testing.T) {
	s := newScript(t, wide, func(c *rc.Config) { c.MTU, c.MaxPayload = 4096, mtu })
	s.post(work.Write, filled(mtu+1, 1))
	s.post(work.Read, make([]byte, mtu+1))
	s.post(work.Send, filled(mtu+1, 1))
	for n, op := range []wire.Opcode{wire.WriteOnly, wire.WriteOnly, wire.ReadRequest, wire.ReadRequest} {
		offset, length := uint64(n%2*mtu), uint32([]int{mtu, 1}[n%2])
		if p := s.want("a piece", op, n); p.Addr != sim.Base+offset || p.Length != length {
			t.Errorf("piece %d is %v", n, &p)
		}
	}
	s.send(data(wire.ReadResponseOnly, 2, filled(mtu, 1)))
	s.send(data(wire.ReadResponseOnly, 3, []byte{1}))
	s.wantStatuses("a SEND cannot be cut", s.Sends, work.Success, work.Success, work.LocalLength)
}

func TestResentPayloadIsCopiedWithItsICRC(t *testing.T) {
	const mtu = 4096 // small payloads are always copied
	s, memory := newScript(t, wide, func(cfg *rc.Config) { cfg.MTU = mtu }), filled(2*mtu, 1)
	s.post(work.Write, memory)
	s.drain()
	s.ack(1, wire.NAKSequence)
	s.post(work.Write, memory[:mtu])
	var batch wire.Batch
	s.sched.Fill(s.now, &batch)
	clear(memory) // before the socket takes the batch
	s.take(&batch)
	for _, p := range []wire.Packet{s.want("the resent one", wire.WriteLast, 1), s.want("and a new one", wire.WriteOnly, 2)} {
		if !bytes.Equal(p.Payload, filled(mtu, 1)) {
			t.Errorf("the payload of %v has changed since it was summed", &p)
		}
	}
}
