package rc_test

import (
	"bytes"
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func newUnreliableScript(t *testing.T) *script {
	return newScript(t, 2*mtu, func(cfg *rc.Config) { cfg.Unreliable = true })
}

func (s *script) sendUnreliable(packets ...wire.Packet) {
	for _, p := range packets {
		p.Op = p.Op.Unreliable()
		s.send(p)
	}
}

func TestUnreliableRequestsNeedNoAck(t *testing.T) {
	s := newUnreliableScript(t)
	s.OnLocal = func(*work.Request) (work.Status, bool) { return work.Success, true }
	s.post(work.SendImm, filled(2*mtu+1, 1))
	s.post(work.BindWindow, nil)
	s.post(work.WriteImm, nil)
	// The opcodes are those of Linux's ib_pack.h.
	for n, op := range []wire.Opcode{0x20, 0x21, 0x23, 0x2b} {
		if p := s.want("no window holds it back", op, n); p.AckReq {
			t.Errorf("%v asks for an ACK", &p)
		}
	}
	s.wantStatuses("sent is complete", s.Sends, work.Success, work.Success, work.Success)
	s.qp.Ping()
	s.wait(2 * timeout)
	s.wantSilence("nothing is repeated or probed")
}

func TestUnreliableMessageLongerThanABatch(t *testing.T) {
	const packets = 5000
	s := newUnreliableScript(t)
	s.post(work.Write, filled(packets*mtu, 1))
	if sent := s.drain(); len(sent) != packets || sent[packets-1].PSN != psn(packets-1) {
		t.Errorf("sent %d packets", len(sent))
	}
	s.wantStatuses("once", s.Sends, work.Success)
}

func newWindowedUnreliableScript(t *testing.T, packets int) *script {
	const packetCost = 512
	return newScript(t, packets*packetCost, func(cfg *rc.Config) { cfg.Unreliable, cfg.LazyAcks = true, true })
}

func TestUnreliableBurstWaitsForAVerbenaPeer(t *testing.T) {
	const window = 8
	s := newWindowedUnreliableScript(t, window)
	s.post(work.Write, filled(30*mtu, 1))
	wantSent := func(why string, first, count int) {
		t.Helper()
		if sent := s.drain(); len(sent) != count || count > 0 && sent[0].PSN != psn(first) {
			t.Fatalf("%s: sent %v, want %d from %d", why, sent, count, first)
		}
	}
	wantSent("one window", 0, window)
	s.ack(2, wire.Acked)
	wantSent("as many as were acknowledged", window, 3)
	s.ack(2, wire.Acked)
	s.ack(25, wire.Acked)
	wantSent("a duplicate, or an ACK of what was never sent", 0, 0)
	s.waitForOutput()
	wantSent("after silence it goes on with an eighth, and resends nothing", window+3, 1)
	s.ack(window+3, wire.Acked)
	wantSent("the peer is back", window+4, window)
	s.wait(2 * timeout)
	s.wantStatuses("a silent peer fails nothing", s.Sends, work.Success)
}

func TestUnreliablePacketsOfAVerbenaPeerAreAcknowledged(t *testing.T) {
	s := newWindowedUnreliableScript(t, 8)
	s.sendUnreliable(data(wire.SendOnly, 5, filled(8, 1)))
	s.wantAck("it has left the socket, though it came after a gap and found no receive", 5, wire.Acked)
}

func TestUnreliableGapDropsOneMessage(t *testing.T) {
	s := newUnreliableScript(t)
	buf := s.postRecv(3 * mtu)
	s.sendUnreliable(data(wire.SendFirst, 0, filled(mtu, 1)), data(wire.SendLast, 2, filled(8, 1)))
	s.sendUnreliable(data(wire.SendMiddle, 4, filled(mtu, 2)), data(wire.SendLast, 5, filled(8, 2)))
	s.sendUnreliable(data(wire.SendFirst, 6, filled(mtu, 3)))
	s.wantStatuses("each has lost a packet", s.Receives)
	s.sendUnreliable(data(wire.SendFirst, 100, filled(mtu, 4)), data(wire.SendLast, 101, filled(8, 4)))
	s.wantStatuses("the receive is used again", s.Receives, work.Success)
	if !bytes.Equal(buf[:s.Receives[0].Len], filled(mtu+8, 4)) {
		t.Errorf("received %v", buf[:s.Receives[0].Len])
	}
	s.qp.Overflowed(s.now, &wire.Packet{Op: wire.SendOnly.Unreliable()})
	s.wait(timeout)
	s.wantSilence("there are no ACKs or NAKs")
}

func TestUnreliableFaultsOfThePeerAreDropped(t *testing.T) {
	s := newUnreliableScript(t)
	wrongKey := writeOnly(1, filled(8, 1))
	wrongKey.RKey++
	s.sendUnreliable(data(wire.SendOnly, 0, filled(8, 1)), wrongKey) // the first finds no receive
	s.postRecv(8)
	s.sendUnreliable(data(wire.SendOnly, 2, filled(9, 1)))
	s.send(writeOnly(3, filled(8, 1))) // of the other service
	if s.wantSilence("none is answered"); s.Memory[0] != 0 || s.qp.Failed() {
		t.Fatalf("memory starts with %d, and failed is %v", s.Memory[0], s.qp.Failed())
	}
	s.sendUnreliable(writeOnly(3, filled(8, 2)), data(wire.SendOnly, 4, filled(8, 2)))
	if s.wantStatuses("it carries on", s.Receives, work.Success); s.Memory[0] != 2 {
		t.Error("the write was lost")
	}
}

func TestReliableConnectionIgnoresUnreliablePackets(t *testing.T) {
	s := newScript(t, 1<<20)
	s.sendUnreliable(writeOnly(0, filled(8, 1)))
	if s.wantSilence("it is of the other service"); s.Memory[0] != 0 {
		t.Error("it was executed")
	}
}
