package rc_test

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// The bounds that internal/roce/PROTOCOL.md states.
const (
	holdTime            = time.Millisecond
	held, heldPerSocket = 8, 256
)

func TestSwappedRequestsAreExecutedInOrder(t *testing.T) {
	s := newScript(t, wide)
	payload := []byte{3}
	s.send(writeOnly(2, payload))
	payload[0] = 9 // the socket reuses its buffer
	s.send(writeOnly(1, []byte{2}))
	s.send(writeOnly(1, []byte{2}))
	s.wait(holdTime - 1)
	if s.wantSilence("they are held"); s.Memory[0] != 0 {
		t.Fatal("a packet beyond the gap was executed")
	}
	s.send(writeOnly(0, []byte{1}))
	if s.wantAck("the late one releases them", 2, wire.Acked); s.Memory[0] != 3 {
		t.Errorf("memory holds %d, want the last write's 3", s.Memory[0])
	}
	s.wait(time.Minute)
	s.wantSilence("no NAK follows")
}

func TestSwappedResponsesAreNotALoss(t *testing.T) {
	s, buf := newScript(t, wide), make([]byte, 2*mtu)
	s.post(work.Read, buf)
	s.post(work.Write, nil)
	s.drain()
	s.ack(2, wire.Acked)
	s.send(data(wire.ReadResponseLast, 1, filled(mtu, 2)))
	s.wantStatuses("the first response is late", s.Sends)
	s.send(data(wire.ReadResponseFirst, 0, filled(mtu, 1)))
	s.wantStatuses("it has come", s.Sends, work.Success, work.Success)
	s.wait(time.Minute)
	if s.wantSilence("nothing is asked for again"); !bytes.Equal(buf, slices.Concat(filled(mtu, 1), filled(mtu, 2))) {
		t.Error("the responses landed in the wrong places")
	}
}

func TestHoldingIsBoundedInCountAndTime(t *testing.T) {
	s := newScript(t, wide)
	for n := range held {
		s.send(writeOnly(1+n, nil))
	}
	s.wantSilence("so many are held")
	s.send(writeOnly(1+held, nil))
	s.wantAck("one more is a loss", 0, wire.NAKSequence)
	s.send(writeOnly(0, nil))
	s.wantAck("and the held ones are gone", 0, wire.Acked)

	s.send(writeOnly(2, nil))
	s.wait(holdTime / 2)
	s.send(writeOnly(3, nil))
	if took := s.waitForOutput(); took != holdTime/2 {
		t.Errorf("the first was held for %v", holdTime/2+took)
	}
	s.wantAck("a long wait is a loss too", 1, wire.NAKSequence)
}

func TestHoldingIsBoundedForASocket(t *testing.T) {
	s, addr := newScript(t, wide), netip.MustParseAddrPort("[2001:db8::2]:4791")
	var others []*rc.QP
	for number := range uint32(heldPerSocket) {
		path := rc.NewPath(wire.NewFlow(wire.RoCE, addr, addr, 64), wide)
		qp := rc.NewQP(100+number, sim.NewHost(0), &s.sched, path, rc.Config{RemotePSN: psn(0), MTU: mtu, Timeout: timeout})
		qp.Receive(s.now, new(writeOnly(1, nil)))
		others = append(others, qp)
	}
	s.wantSilence("each holds one")
	s.send(writeOnly(1, nil))
	s.wantAck("there is no room for another", 0, wire.NAKSequence)

	others[0].Fail(new(wire.Batch))
	for _, n := range []int{0, 2, 1} {
		s.send(writeOnly(n, nil))
	}
	s.wantAck("a queue pair that ends gives its room back", 2, wire.Acked)
}

func TestAHeldRequestMayFindNoReceive(t *testing.T) {
	s := newScript(t, wide)
	s.postRecv(8)
	for _, n := range []int{2, 1, 0} {
		s.send(data(wire.SendOnly, n, nil))
	}
	s.wantAck("only the first has one", 1, wire.RNR(12))
	s.wait(time.Minute)
	s.wantSilence("the last is discarded")
}

func TestAPathThatOnlyLosesPacketsGetsItsNAKsAtOnce(t *testing.T) {
	s, next := newScript(t, wide), 0
	lose := func() (waited time.Duration) {
		s.send(writeOnly(next+1, nil))
		waited = s.waitForOutput()
		s.wantAck("a loss", next, wire.NAKSequence)
		s.send(writeOnly(next, nil))
		s.wantAck("its repair", next, wire.Acked)
		next++
		return waited
	}
	var waited time.Duration
	for range 10 * 255 {
		waited += lose()
	}
	if want := (8 + 9) * holdTime; waited != want {
		t.Errorf("NAKs waited for %v in all, want %v: for the first 8 gaps, and then for one in 255", waited, want)
	}
	s.send(writeOnly(next+1, nil))
	s.send(writeOnly(next, nil))
	s.wantAck("the next gap is waited for, and is a swap", next+1, wire.Acked)
	if next += 2; lose() != holdTime {
		t.Error("a swap did not bring holding back")
	}
	for range 7 {
		s.send(writeOnly(next+1, nil))
		s.wait(holdTime - 1)
		s.send(writeOnly(next, nil))
		s.wantAck("a loss probe closes the gap", next+1, wire.Acked)
		next += 2
	}
	if lose() != 0 {
		t.Error("loss probes passed for swaps")
	}
}

func TestSwapsCostLittleGoodput(t *testing.T) {
	link := sim.Link{Delay: 5 * time.Millisecond, Rate: 100e6, Queue: 256 << 10, Swap: 0.01}
	for _, op := range []work.Opcode{work.Write, work.Read} {
		if got := goodput(t, link, op, 1024, time.Second); got < 0.85 {
			t.Errorf("opcode %d: goodput is %.2f of the link", op, got)
		}
	}
}
