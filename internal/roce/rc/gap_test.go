package rc_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

func slowRetries(cfg *rc.Config) { cfg.SlowRetries = true }

func (s *script) sendWrites(numbers ...int) {
	for _, n := range numbers {
		s.send(writeOnly(n, nil))
	}
}

func (s *script) sendOverflowed(p wire.Packet) {
	s.qp.Congested(s.now, &p, congestion.Overflowing)
	s.send(p)
}

func TestAGapGetsOneNAK(t *testing.T) {
	s := newScript(t, wide)
	s.send(writeOnly(1, []byte{1}))
	s.wait(holdTime)
	s.wantAck("a gap is reported", 0, wire.NAKSequence)
	s.sendWrites(2, 4, 3)
	s.wait(time.Minute)
	s.wantSilence("the same gap is reported only once, even after a swap")
	if s.Memory[0] != 0 {
		t.Fatal("a packet beyond the gap was executed")
	}
	s.send(writeOnly(0, []byte{3}))
	s.wantAck("the missing packet is taken", 0, wire.Acked)
	s.send(writeOnly(2, []byte{2}))
	s.wait(holdTime)
	s.wantAck("a new gap is reported", 1, wire.NAKSequence)
}

func TestALostRetransmissionGetsAnotherNAK(t *testing.T) {
	for name, retransmission := range map[string][]int{
		"only its first packet is lost": {1},
		"many of its packets are lost":  {20},
		"it starts before the lost one": {-1, 38},
	} {
		s := newScript(t, wide)
		s.sendWrites(1, 2, 3, 4, 5, 6, 7, 8, 9, 40)
		s.wantAck(name, 0, wire.NAKSequence)
		s.sendWrites(retransmission...)
		s.wantAck(name, 0, wire.NAKSequence)
		s.sendWrites(40, 1)
		s.wantSilence("a third would spend the peer's retries on a queue that is still full")
	}
}

func TestASilentPeerWithASlowTimerGetsAFewMoreNAKs(t *testing.T) {
	s := newScript(t, wide, slowRetries)
	s.sendWrites(1)
	s.wait(holdTime)
	s.wantAck("the gap", 0, wire.NAKSequence)
	for n := 2; n < 100; n++ {
		s.wait(time.Millisecond)
		s.sendWrites(n)
	}
	s.wantSilence("it is still sending")
	for range 3 {
		if took := s.waitForOutput(); took < 5*time.Millisecond || took > 50*time.Millisecond {
			t.Errorf("a NAK after %v", took)
		}
		s.wantAck("it has stopped", 0, wire.NAKSequence)
	}
	s.wait(time.Minute)
	s.wantSilence("it keeps the rest of its retries")
}

func TestANAKWaitsForAnOverflowToEnd(t *testing.T) {
	const step = 100 * time.Microsecond
	s := newScript(t, wide, slowRetries)
	for n := 1; n < 100; n++ {
		s.sendOverflowed(writeOnly(n, nil))
		s.wait(step)
	}
	s.wantSilence("the retransmission would be dropped")
	s.wait(2 * step)
	s.wantAck("now there is room", 0, wire.NAKSequence)

	s = newScript(t, wide, slowRetries)
	for n := 1; n < 520; n++ {
		s.sendOverflowed(writeOnly(n, nil))
		s.wait(step)
	}
	s.wantAck("another sender may keep the socket full for ever", 0, wire.NAKSequence)
}

func TestSilenceAfterAnOverflowGetsANAK(t *testing.T) {
	s := newScript(t, wide, slowRetries)
	s.sendOverflowed(writeOnly(0, nil))
	for n := 1; n < 10; n++ {
		s.wantAck("there is no gap", n-1, wire.Acked)
		s.wait(500 * time.Microsecond)
		s.sendWrites(n)
	}
	s.wantAck("", 9, wire.Acked)
	s.wait(2 * time.Millisecond)
	s.wantAck("the last packets may have been dropped", 10, wire.NAKSequence)
	s.wait(time.Minute)
	s.wantSilence("or there were none")
}

func TestTheNAKForATailDoesNotReplaceAnAck(t *testing.T) {
	s := newScript(t, wide, slowRetries)
	s.sendOverflowed(writeOnly(0, nil))
	for range 3 { // in which the socket takes nothing
		s.now = s.now.Add(time.Millisecond)
		s.sched.Expire(s.now)
	}
	s.wantAck("a requester may discard a NAK for a PSN that it has not sent", 0, wire.Acked)
}

func TestASwapAfterAnRNRIsNoLoss(t *testing.T) {
	s := newScript(t, wide, slowRetries)
	for _, n := range []int{0, 2, 1} {
		s.send(data(wire.SendOnly, n, nil))
	}
	s.wait(time.Second)
	if got := s.drain(); len(got) != 1 || !got[0].Syndrome.IsRNR() {
		t.Errorf("got %+v, want only the RNR NAK", got)
	}
}

func TestACongestedSocketSendsBoundedBurstsOfCNPs(t *testing.T) {
	params, addr := congestion.Sockets(), netip.MustParseAddrPort("[2001:db8::2]:4791")
	s, path := newScript(t, wide), rc.NewPath(wire.NewFlow(wire.RoCE, addr, addr, 64), wide)
	cnps := func(queuePairs int, dcqcn *congestion.Params, p wire.Packet) int {
		s.wait(200 * time.Microsecond)
		for number := range uint32(queuePairs) {
			qp := rc.NewQP(100+number, sim.NewHost(0), &s.sched, path, rc.Config{MTU: mtu, DCQCN: dcqcn, Timeout: timeout})
			qp.Congested(s.now, &p, congestion.Backlogged)
			s.collect()
			qp.Congested(s.now, &p, congestion.Backlogged)
		}
		return len(s.drain())
	}
	fromCard := wire.Packet{Op: wire.WriteOnly, Migrated: true}
	for name, test := range map[string]struct{ got, want int }{
		"a card":         {cnps(1, &params, fromCard), 4},
		"many":           {cnps(100, &params, fromCard), 16},
		"rxe":            {cnps(1, &params, wire.Packet{Op: wire.WriteOnly}), 0},
		"with DCQCN off": {cnps(1, nil, fromCard), 0},
		"a response":     {cnps(1, &params, wire.Packet{Op: wire.ReadResponseOnly, Migrated: true}), 0},
	} {
		if test.got != test.want {
			t.Errorf("%s: %d CNPs, want %d", name, test.got, test.want)
		}
	}
}
