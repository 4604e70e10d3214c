package rc_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const wide = 1 << 20

func TestADuplicateIsAcknowledgedAndNotExecuted(t *testing.T) {
	s := newScript(t, wide)
	for n := range 3 {
		s.send(writeOnly(n, []byte{byte(n + 1)}))
	}
	s.wantAck("one ACK covers a burst, across the wrap", 2, wire.Acked)
	duplicate := writeOnly(0, []byte{1})
	duplicate.Migrated = true
	s.send(duplicate)
	s.wantAck("a duplicate gets the newest PSN", 2, wire.Acked)
	s.send(writeOnly(0, []byte{1}))
	s.wantSilence("but not from rxe, whose MigReq bit is clear")
	s.send(writeOnly(2, []byte{9}))
	s.wantAck("until it retransmits the newest packet", 2, wire.Acked)
	if s.Memory[0] != 3 {
		t.Fatalf("memory holds %d, want the third write's 3", s.Memory[0])
	}
}

func TestAProbeTouchesNothing(t *testing.T) {
	s := newScript(t, wide)
	s.send(rc.Probe(7, psn(0), filled(mtu, 1)))
	s.wantAck("a probe is answered before any request", -1, wire.Acked)
	s.send(writeOnly(0, []byte{5}))
	s.wantAck("and uses no PSN", 0, wire.Acked)
}

func TestAPacketWithoutAckReqGetsADelayedAck(t *testing.T) {
	s := newScript(t, wide)
	p := writeOnly(0, []byte{1})
	p.AckReq = false
	s.send(p)
	s.wantSilence("it waits for company")
	if took := s.waitForOutput(); took >= time.Millisecond {
		t.Errorf("it took %v, which a retransmit timer could beat", took)
	}
	s.wantAck("but not for ever", 0, wire.Acked)
}

func TestAnAckIsSentAfterData(t *testing.T) {
	s := newScript(t, wide)
	s.send(writeOnly(0, []byte{1}))
	s.post(work.Send, []byte{2})
	s.want("our own SEND goes first", wire.SendOnly, 0)
	s.wantAck("then the ACK", 0, wire.Acked)
}

func TestNoReceiveGivesRNR(t *testing.T) {
	s := newScript(t, wide)
	s.send(data(wire.SendOnly, 0, []byte("hi")))
	s.send(data(wire.SendOnly, 1, []byte("ho")))
	s.wantAck("the delay is coded", 0, wire.RNR(12))
	s.wantSilence("what follows is not a gap")

	buf := s.postRecv(8)
	s.send(data(wire.SendOnly, 0, []byte("hi")))
	s.wantAck("the retransmission is executed", 0, wire.Acked)
	if len(s.Receives) != 1 || string(buf[:s.Receives[0].Len]) != "hi" {
		t.Fatalf("received %v in %q", s.Receives, buf)
	}

	p := writeOnly(1, []byte{9})
	p.Op = wire.WriteOnlyImm
	s.send(p)
	s.wantAck("an immediate needs a receive too", 1, wire.RNR(12))
	if s.Memory[0] != 0 {
		t.Fatal("the refused WRITE was executed")
	}
}

func TestSendWithInvalidateRevokesTheKey(t *testing.T) {
	s := newScript(t, wide)
	s.postRecv(8)
	p := data(wire.SendOnlyInvalidate, 0, nil)
	p.Imm = sim.Key
	s.send(p)
	s.wantAck("it is taken", 0, wire.Acked)
	if c := s.Receives[0]; c.With != work.WithInvalidate || c.Imm != sim.Key {
		t.Errorf("completion = %+v, want the key", c)
	}
	s.send(writeOnly(1, []byte{1}))
	s.wantAck("the key is dead", 1, wire.NAKRemoteAccess)
}

func TestEmptyOperationsCheckNoKey(t *testing.T) {
	s := newScript(t, wide)
	s.send(wire.Packet{Op: wire.WriteOnly, PSN: psn(0), AckReq: true, RKey: 1})
	s.wantAck("an empty WRITE", 0, wire.Acked)
	s.send(wire.Packet{Op: wire.ReadRequest, PSN: psn(1), RKey: 1})
	s.want("an empty READ", wire.ReadResponseOnly, 1)
}

func TestAReadIsServedAgainFromItsMiddle(t *testing.T) {
	for name, test := range map[string]struct {
		migrated bool
		resumes  wire.Opcode
	}{"for a card": {true, wire.ReadResponseFirst}, "for rxe": {false, wire.ReadResponseMiddle}} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, wide)
			copy(s.Memory[mtu:], filled(mtu, 7))
			s.send(readRequest(0, 0, 2*mtu+5))
			s.send(writeOnly(3, nil))
			s.want("a READ uses a PSN for each packet", wire.ReadResponseFirst, 0)
			s.want("", wire.ReadResponseMiddle, 1)
			s.want("", wire.ReadResponseLast, 2)
			s.wantAck("a later ACK waits behind the responses", 3, wire.Acked)

			again := readRequest(1, mtu, mtu+5)
			again.Migrated = test.migrated
			s.send(again)
			if p := s.want("the duplicate", test.resumes, 1); !bytes.Equal(p.Payload, filled(mtu, 7)) {
				t.Errorf("it resumed with the wrong bytes")
			}
			if p := s.want("", wire.ReadResponseLast, 2); len(p.Payload) != 5 {
				t.Errorf("the last packet has %d bytes, want 5", len(p.Payload))
			}
			s.send(readRequest(1, mtu, 3*mtu))
			s.wantSilence("a duplicate may not reach past the original")
		})
	}
}

func TestADuplicateAtomicGetsItsSavedResult(t *testing.T) {
	s := newScript(t, wide)
	binary.NativeEndian.PutUint64(s.Memory, 40)
	s.send(fetchAdd(2))
	s.send(wire.Packet{Op: wire.CompareSwap, PSN: psn(1), Addr: sim.Base, RKey: sim.Key, Compare: 41, Value: 9})
	s.drain()
	s.send(fetchAdd(2))
	if p := s.want("the duplicate", wire.AtomicAck, 0); p.Value != 40 {
		t.Errorf("the duplicate returned %d, want 40", p.Value)
	}
	if got := binary.NativeEndian.Uint64(s.Memory); got != 42 {
		t.Errorf("memory holds %d, want 42: one add and no swap", got)
	}
}

func TestClosingARegionCutsOffItsTransfers(t *testing.T) {
	s := newScript(t, wide)
	s.send(wire.Packet{Op: wire.WriteFirst, PSN: psn(0), Addr: sim.Base, RKey: sim.Key, Length: mtu + 1, Payload: filled(mtu, 1)})
	s.Access = 0
	s.send(data(wire.WriteLast, 1, []byte{1}))
	s.wantAck("a WRITE under way", 1, wire.NAKRemoteAccess)
	if s.Memory[mtu] != 0 {
		t.Error("it wrote to the closed region")
	}

	s = newScript(t, wide)
	s.send(readRequest(0, 0, 8))
	s.Access = 0
	s.wantAck("a READ that was accepted", 0, wire.NAKRemoteAccess)
}

func TestBadRequestsTouchNothingAndFailTheQueuePair(t *testing.T) {
	with := func(p wire.Packet, change func(*wire.Packet)) []wire.Packet {
		change(&p)
		return []wire.Packet{p}
	}
	write := writeOnly(0, filled(8, 1))
	for name, test := range map[string]struct {
		packets []wire.Packet
		deny    work.Access
		want    wire.Syndrome
	}{
		"wrong key":       {with(write, func(p *wire.Packet) { p.RKey++ }), 0, wire.NAKRemoteAccess},
		"before the base": {with(write, func(p *wire.Packet) { p.Addr-- }), 0, wire.NAKRemoteAccess},
		"address wraps":   {with(write, func(p *wire.Packet) { p.Addr = math.MaxUint64 - 3 }), 0, wire.NAKRemoteAccess},
		"ends past the region": {with(write, func(p *wire.Packet) {
			p.Op, p.Length, p.Payload = wire.WriteFirst, 4097, filled(mtu, 1)
		}), 0, wire.NAKRemoteAccess},
		"no right to write":    {[]wire.Packet{write}, work.RemoteWrite, wire.NAKRemoteAccess},
		"no right to read":     {[]wire.Packet{readRequest(0, 0, 8)}, work.RemoteRead, wire.NAKRemoteAccess},
		"no right to add":      {[]wire.Packet{fetchAdd(1)}, work.RemoteAtomic, wire.NAKRemoteAccess},
		"unknown invalidation": {[]wire.Packet{data(wire.SendOnlyInvalidate, 0, nil)}, 0, wire.NAKRemoteAccess},
		"more than it said":    {with(write, func(p *wire.Packet) { p.Length = 4 }), 0, wire.NAKInvalidRequest},
		"less than it said":    {with(write, func(p *wire.Packet) { p.Length = 12 }), 0, wire.NAKInvalidRequest},
		"above the MTU":        {[]wire.Packet{writeOnly(0, filled(mtu+4, 1))}, 0, wire.NAKInvalidRequest},
		"short First":          {with(write, func(p *wire.Packet) { p.Op, p.Length = wire.WriteFirst, 512 }), 0, wire.NAKInvalidRequest},
		"Last without First":   {[]wire.Packet{data(wire.WriteLast, 0, filled(8, 1))}, 0, wire.NAKInvalidRequest},
		"WRITE inside a SEND":  {[]wire.Packet{data(wire.SendFirst, 0, filled(mtu, 1)), data(wire.WriteLast, 1, []byte{1})}, 0, wire.NAKInvalidRequest},
		"SEND too long":        {[]wire.Packet{data(wire.SendFirst, 0, filled(mtu, 1)), data(wire.SendLast, 1, []byte{1})}, 0, wire.NAKInvalidRequest},
		"unaligned atomic":     {with(fetchAdd(1), func(p *wire.Packet) { p.Addr += 4 }), 0, wire.NAKInvalidRequest},
		"huge READ":            {[]wire.Packet{readRequest(0, 0, rc.MaxTransfer+1)}, 0, wire.NAKInvalidRequest},
		"too many READs":       {[]wire.Packet{readRequest(0, 0, 8), readRequest(1, 0, 8), readRequest(2, 0, 8)}, 0, wire.NAKInvalidRequest},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, wide)
			s.Access &^= test.deny
			s.postRecv(mtu)
			s.postRecv(mtu)
			for _, p := range test.packets {
				s.send(p)
			}
			output := s.drain()
			s.output = output[len(output)-1:]
			s.wantAck("the last word", len(test.packets)-1, test.want)
			if slices.Max(s.Memory) != 0 {
				t.Error("memory was touched")
			}
			if len(s.Failures) != 1 || len(s.Receives) != 2 || s.Receives[0].Status == work.Success || s.Receives[1].Status != work.Flushed {
				t.Errorf("failures %v and receives %v, want one failure and both receives ended", s.Failures, s.Receives)
			}
			s.send(write)
			s.wantSilence("a failed queue pair ignores packets")
		})
	}
}

func TestFailSendsThePendingAck(t *testing.T) {
	s := newScript(t, wide)
	s.postRecv(8)
	s.send(data(wire.SendOnly, 0, nil))
	var batch wire.Batch
	s.qp.Fail(&batch)
	s.take(&batch)
	s.wantAck("the message was delivered", 0, wire.Acked)
	s.wantSilence("and that is all")
}

func TestADuplicateReadOfAClosedRegionIsNotFatal(t *testing.T) {
	s := newScript(t, wide)
	s.send(readRequest(0, 0, 8))
	s.want("", wire.ReadResponseOnly, 0)
	s.Access = 0
	s.send(readRequest(0, 0, 8))
	s.wantAck("it is refused", 0, wire.NAKRemoteAccess)
	s.send(writeOnly(1, nil))
	s.wantAck("but the connection goes on", 1, wire.Acked)
}
