package soft

import (
	"net"
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestASlotIsOpenOnlyWhereItHasQueuePairs(t *testing.T) {
	needManyLoopbacks(t)
	p := newProgram(t, ownLoopback(t))
	first, second := p.addr, ownLoopback(t)
	isFree := func(addr netip.Addr, qp *QP) bool {
		conn, err := net.ListenPacket("udp4", netip.AddrPortFrom(addr, slotPort(qp.Number())).String())
		return err == nil && conn.Close() == nil
	}
	qp := p.newDatagramQP(nil)
	if isFree(first, qp) || !isFree(second, qp) {
		t.Fatal("want the slot's port open on the queue pair's address, and on no other")
	}
	p.addr = second
	other := p.newQP(RC, nil)
	p.must(qp.Close())
	if !isFree(first, qp) || isFree(second, other) {
		t.Error("want the port to close with the last queue pair on its address")
	}
}

func TestDatagramsForAnotherPortDoNotComeThroughASharedSocket(t *testing.T) {
	needManyLoopbacks(t)
	p := newProgram(t, ownLoopback(t))
	qp := p.newDatagramQP(nil)
	p.receive(qp, 1, p.at(0, 100))
	// A real wildcard socket would take UDP 4791 from every other test.
	e := &engine{addr: netip.AddrPortFrom(netip.IPv4Unspecified(), wire.Port), datagrams: map[uint32]*datagrams{qp.number: qp.datagrams}}
	deliver := func(from, to netip.Addr) {
		e.inbound = wire.NewFlow(wire.RoCE, netip.AddrPortFrom(from, wire.Port), netip.AddrPortFrom(to, wire.Port), 1)
		e.deliverDatagram(&wire.Packet{Op: wire.DatagramSend, DestQP: qp.number, QKey: programQKey})
	}
	far := netip.MustParseAddr("192.0.2.1")
	deliver(far, far.Next())
	deliver(far, p.addr)
	if e.stats != (provider.Stats{Stray: 2}) {
		t.Fatalf("another machine's datagrams count as %+v", e.stats)
	}
	deliver(p.addr, p.addr)
	p.want(1, work.Success)
}
