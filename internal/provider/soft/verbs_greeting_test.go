package soft

import (
	"net"
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// whileStopped runs f while p's engines answer nothing.
func (p *program) whileStopped(f func()) {
	for _, port := range p.device.sockets.ports {
		port.engines[0].mu.Lock()
		defer port.engines[0].mu.Unlock()
	}
	f()
}

// takeRoCE keeps UDP 4791 from p, as another process would.
func (p *program) takeRoCE() {
	conn, err := net.ListenPacket("udp4", netip.AddrPortFrom(p.addr, wire.Port).String())
	p.must(err)
	p.Cleanup(func() { conn.Close() })
}

func TestDatagramsArriveAfterALateGreeting(t *testing.T) {
	needManyLoopbacks(t)
	t.Parallel()
	a, b := newProgram(t, ownLoopback(t)), newProgram(t, ownLoopback(t))
	b.takeRoCE()
	qa, qb := a.newDatagramQP(nil), b.newDatagramQP(nil)
	s := a.datagram(1, b.addr, qb.Number(), 8)
	s.Flags = 0
	b.whileStopped(func() { a.send(qa, s) })
	b.receive(qb, 2, b.at(0, 100))
	b.eventually("a datagram", func() bool {
		a.send(qa, s)
		return b.cq.Poll(make([]work.Completion, 1)) == 1
	})
}

func TestAConnectionWorksAfterALateGreeting(t *testing.T) {
	needManyLoopbacks(t)
	t.Parallel()
	for _, name := range []string{"it sends first", "it only receives", "it cannot have UDP 4791", "both are late"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			late, other := newProgram(t, ownLoopback(t)), newProgram(t, ownLoopback(t))
			ql, qo := late.newQP(RC, nil), other.newQP(RC, nil)
			if name == "it cannot have UDP 4791" {
				late.takeRoCE()
			}
			other.whileStopped(func() { late.must(ql.Modify(late.rtr(other.addr, qo.Number()), toRTR)) })
			if name == "both are late" {
				late.whileStopped(func() { other.connect(qo, late.addr, ql.Number()) })
			} else {
				other.connect(qo, late.addr, ql.Number())
			}
			if name == "it only receives" {
				exchange(other, late, qo, ql)
			}
			late.must(ql.Modify(rts, toRTS))
			exchange(late, other, ql, qo)
			exchange(other, late, qo, ql)
		})
	}
}
