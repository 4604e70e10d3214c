package rc_test

import (
	"bytes"
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func atomicWrite(n int, payload []byte) wire.Packet {
	p := writeOnly(n, payload)
	p.Op = wire.AtomicWrite
	return p
}

func TestDuplicateAtomicWriteIsNotStored(t *testing.T) {
	s := newScript(t, 1<<20, func(cfg *rc.Config) { cfg.Denied = work.RemoteAtomic | work.RemoteRead })
	s.send(atomicWrite(0, []byte("abcdefgh")))
	if p := s.want("it needs only the right to write", wire.ReadResponseOnly, 0); len(p.Payload) != 0 || string(s.Memory[:8]) != "abcdefgh" {
		t.Fatalf("answered %v, and stored %q", &p, s.Memory[:8])
	}
	clear(s.Memory)
	s.send(atomicWrite(0, []byte("abcdefgh")))
	s.want("a duplicate is answered", wire.ReadResponseOnly, 0)
	s.send(fetchAdd(1))
	s.wantSilence("another operation is no duplicate of it")
	for n := 1; n <= 2; n++ {
		s.send(atomicWrite(n, filled(8, 0)))
		s.want("later ones take its resource", wire.ReadResponseOnly, n)
	}
	s.send(atomicWrite(0, []byte("abcdefgh")))
	if s.wantSilence("a stale duplicate is dropped"); s.Memory[0] != 0 {
		t.Error("a duplicate was stored")
	}
}

func TestBadAtomicWriteIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(*wire.Packet)
		denied work.Access
		want   wire.Syndrome
	}{
		"short payload": {func(p *wire.Packet) { p.Payload = p.Payload[:4] }, 0, wire.NAKInvalidRequest},
		"long payload":  {func(p *wire.Packet) { p.Payload = filled(16, 1) }, 0, wire.NAKInvalidRequest},
		"no length":     {func(p *wire.Packet) { p.Length = 0 }, 0, wire.NAKInvalidRequest},
		"misaligned":    {func(p *wire.Packet) { p.Addr += 4 }, 0, wire.NAKInvalidRequest},
		"denied":        {func(*wire.Packet) {}, work.RemoteWrite, wire.NAKInvalidRequest},
		"wrong key":     {func(p *wire.Packet) { p.RKey++ }, 0, wire.NAKRemoteAccess},
		"past the end":  {func(p *wire.Packet) { p.Addr += 4096 }, 0, wire.NAKRemoteAccess},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 1<<20, func(cfg *rc.Config) { cfg.Denied = c.denied })
			p := atomicWrite(0, filled(8, 1))
			c.spoil(&p)
			s.send(p)
			if s.wantAck("it is refused", 0, c.want); bytes.Contains(s.Memory, []byte{1}) {
				t.Error("it was stored")
			}
		})
	}
}

func TestAtomicWriteAwaitsItsResponse(t *testing.T) {
	s := newScript(t, 1<<20, func(cfg *rc.Config) { cfg.InitiatorDepth = 1 })
	s.post(work.AtomicWrite, filled(8, 1), work.Solicited)
	s.post(work.AtomicWrite, filled(8, 2))
	s.post(work.AtomicWrite, filled(4, 3))
	if p := s.want("the first leaves", wire.AtomicWrite, 0); p.Length != 8 || p.Solicited || !bytes.Equal(p.Payload, filled(8, 1)) {
		t.Fatalf("sent %v", &p)
	}
	s.wantSilence("it counts against max_rd_atomic")
	s.waitForOutput()
	s.want("it is repeated", wire.AtomicWrite, 0)
	s.send(data(wire.ReadResponseOnly, 0, nil))
	s.want("the response makes room", wire.AtomicWrite, 1)
	s.send(data(wire.ReadResponseOnly, 1, nil))
	s.wantStatuses("only 8 bytes will do", s.Sends, work.Success, work.Success, work.LocalLength)
}

func TestAtomicWriteTakesNoData(t *testing.T) {
	s, source := newScript(t, 1<<20), filled(8, 1)
	s.post(work.AtomicWrite, source)
	s.want("it leaves", wire.AtomicWrite, 0)
	s.send(data(wire.ReadResponseOnly, 0, filled(8, 2)))
	if s.wantStatuses("the response must be empty", s.Sends, work.BadResponse); source[0] != 1 {
		t.Error("the response changed the source")
	}
}
