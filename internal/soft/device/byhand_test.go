package device

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// whileStopped runs f while p answers nothing.
func (p *program) whileStopped(f func()) {
	p.network.stopped.Lock()
	defer p.network.stopped.Unlock()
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
	a, b := newProgram(t, udptest.OwnLoopback(t)), newProgram(t, udptest.OwnLoopback(t))
	b.takeRoCE()
	qa, qb := a.newDatagramQP(nil), b.newDatagramQP(nil)
	s := a.datagram(1, b.addr, qb.Number(), 8)
	s.Flags = 0
	b.whileStopped(func() { a.sendTo(qa, s) })
	b.receive(qb, 2, b.at(0, 100))
	b.eventually("a datagram", func() bool {
		a.sendTo(qa, s)
		return b.cq.Poll(make([]work.Completion, 1)) == 1
	})
}

func TestAConnectionWorksAfterALateGreeting(t *testing.T) {
	needManyLoopbacks(t)
	t.Parallel()
	for _, name := range []string{"it sends first", "it only receives", "it cannot have UDP 4791", "both are late"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			late, other := newProgram(t, udptest.OwnLoopback(t)), newProgram(t, udptest.OwnLoopback(t))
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

// renumber gives qp a number such as a card might, which does not name its process port.
func (p *program) renumber(qp *QP, number uint32) {
	set := func(number uint32) {
		p.must(qp.Modify(Attr{State: Reset}, SetState))
		qp.qpn.Number = number
	}
	own := qp.Number()
	set(number)
	p.init(qp)
	p.Cleanup(func() { set(own) })
}

// cardNumber returns a number that names a process port which nobody can take during the test.
func cardNumber(t *testing.T) uint32 {
	for number := uint32(0xe00000); number < 0xf00000; number += 1 << 12 {
		if conn, err := net.ListenPacket("udp4", netip.AddrPortFrom(udptest.OwnLoopback(t), processPort(number)).String()); err == nil {
			t.Cleanup(func() { conn.Close() })
			return number
		}
	}
	t.Fatal("every process port is taken")
	return 0
}

func TestCardWhoseNumberSeemsToNameAProcessPort(t *testing.T) {
	needManyLoopbacks(t)
	a, card := newProgram(t, udptest.OwnLoopback(t)), newProgram(t, udptest.OwnLoopback(t))
	qa, ua, qc, uc := a.newQP(RC, nil), a.newDatagramQP(nil), card.newQP(RC, nil), card.newQP(UD, nil)
	number := cardNumber(t)

	card.renumber(qc, number)
	held := expect.Value(card.device.Ports.RoCEPort(nil, card.addr))(t)
	defer held.Release()
	standard := &roceudp.Path{Route: roceudp.Route{Lease: held, Local: card.addr, Remote: netip.AddrPortFrom(a.addr, wire.Port)}}
	card.must(qc.Connect(standard, shard.ConnConfig{
		RemoteQP: qa.Number(), SendPSN: firstPSN, RecvPSN: firstPSN, MTU: 1024, ResponderResources: 4, Timeout: rts.retryTime(),
	}))
	a.connect(qa, card.addr, number)
	exchange(a, card, qa, qc)

	card.renumber(uc, number)
	card.must(uc.Modify(Attr{State: RTR}, SetState))
	card.receive(uc, 1, card.at(0, 100))
	a.sendTo(ua, a.datagram(2, card.addr, number, 8))
	card.want(1, work.Success)

	second := newProgram(t, a.addr)
	if err := second.newQP(RC, nil).Modify(second.rtr(card.addr, 17), toRTR); !errors.Is(err, provider.ErrAddrInUse) {
		t.Errorf("a second process that needs UDP 4791: %v", err)
	}
}

func TestAProcessPortIsOpenOnlyWhereItHasQueuePairs(t *testing.T) {
	needManyLoopbacks(t)
	p := newProgram(t, udptest.OwnLoopback(t))
	first, second := p.addr, udptest.OwnLoopback(t)
	isFree := func(addr netip.Addr, qp *QP) bool {
		conn, err := net.ListenPacket("udp4", netip.AddrPortFrom(addr, processPort(qp.Number())).String())
		return err == nil && conn.Close() == nil
	}
	qp := p.newDatagramQP(nil)
	if isFree(first, qp) || !isFree(second, qp) {
		t.Fatal("want the process port open on the queue pair's address, and on no other")
	}
	p.addr = second
	other := p.newQP(RC, nil)
	p.must(qp.Close())
	if !isFree(first, qp) || isFree(second, other) {
		t.Error("want the port to close with the last queue pair on its address")
	}
}

func TestTotalsOutlastTheSockets(t *testing.T) {
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	exchange(a, b, qa, qb)
	qa.Close()
	if sent := a.device.Ports.Totals().PacketsSent; sent < 11 {
		t.Errorf("%d packets in all", sent)
	}
}

func TestQueuePairsShareAPortAndAShardIfTheyShareACQ(t *testing.T) {
	a, b := twoPrograms(t)
	first, _ := connectPrograms(a, b)
	second, _ := connectPrograms(a, b)
	a.cq = NewCQ(func() {})
	apart, peer := connectPrograms(a, b)
	exchange(a, b, apart, peer)
	shares := func(qp *QP) (port, shard bool) {
		return processPort(qp.Number()) == processPort(first.Number()), qp.rc.Load().shard.Load() == first.rc.Load().shard.Load()
	}
	if port, shard := shares(second); !port || !shard {
		t.Errorf("on one CQ they share a port: %v, and a shard: %v", port, shard)
	}
	oneCore := min(runtime.GOMAXPROCS(0), runtime.NumCPU()) == 1
	if port, shard := shares(apart); port != oneCore || shard != oneCore {
		t.Errorf("on two CQs they share a port: %v, and a shard: %v", port, shard)
	}
}

func TestMarksDrawCNPsThatCutTheRate(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's sockets, which show ECN marks")
	}
	a, b := twoPrograms(t)
	qa, qb := connectPrograms(a, b)
	exchange(a, b, qa, qb)
	if all, capable := a.network.datagrams.Load(), a.network.capable.Load(); capable != all {
		t.Errorf("%d of %d packets were ECN-capable", capable, all)
	}
	if stats, _ := qa.Stats(); stats.CNPsHandled+stats.RateCuts+stats.RateLimit > 0 {
		t.Errorf("without marks, the sender has %+v", stats)
	}
	b.network.marking.Store(true)
	a.eventually("a cut in the rate", func() bool {
		exchange(a, b, qa, qb)
		stats, _ := qa.Stats()
		return stats.CNPsHandled > 0 && stats.RateCuts > 0 && stats.RateLimit > 0
	})
	if stats, _ := qb.Stats(); stats.Marked == 0 || stats.CNPsSent == 0 {
		t.Errorf("the receiver has %+v", stats)
	}
}

func TestAGreetingSaysWhetherThePeerSeesMarks(t *testing.T) {
	needManyLoopbacks(t)
	for _, noECN := range []bool{false, true} {
		a, b := newProgram(t, udptest.OwnLoopback(t)), newProgramWith(t, udptest.OwnLoopback(t), udp.Config{NoECN: noECN})
		qa, qb := connectPrograms(a, b)
		exchange(a, b, qa, qb)
		for _, p := range []*program{a, b} {
			if capable := p.network.capable.Load(); (capable == 0) != noECN {
				t.Errorf("with NoECN %v at one end, an end sent %d ECN-capable packets", noECN, capable)
			}
		}
	}
}
