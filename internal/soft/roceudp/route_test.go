package roceudp

import (
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// A refusals counts those that a path reports.
type refusals struct{ atomic.Int32 }

func (*refusals) Heard(bool) {}
func (*refusals) Silent()    {}
func (r *refusals) Refused() { r.Add(1) }

const remoteQP = 0x1234

// onBothWires runs test with a connection to a Verbena peer that never answers.
func onBothWires(t *testing.T, test func(*testing.T, *queuePair, *refusals)) {
	for _, name := range []string{"direct", "roce"} {
		t.Run(name, func(t *testing.T) {
			qp, seen := newQueuePair(t), new(refusals)
			var port uint16
			if name == "roce" {
				needManyLoopbacks(t)
				port = wire.Port
			}
			held := expect.Value(qp.table.ListenerPort(netip.AddrPortFrom(qp.addr, port), nil))(t)
			peer := listenUDP(t, udptest.OwnLoopback(t), port).LocalAddr().(*net.UDPAddr).AddrPort()
			qp.open(&Path{Route: Route{Lease: held, Local: qp.addr, Remote: peer}, Peer: wire.Extension{Version: Version}, Observer: seen}, remoteQP, true)
			test(t, qp, seen)
		})
	}
}

func TestOnlyARefusalOfOurOwnPacketCounts(t *testing.T) {
	onBothWires(t, func(t *testing.T, qp *queuePair, seen *refusals) {
		r, next := qp.conn.route, wire.NewPSN(firstPSN)
		flow := r.flow()
		refuse := func(from netip.AddrPort, p wire.Packet, want int32) {
			t.Helper()
			done := make(chan struct{})
			s := qp.Lock()
			r.packetRefused(&udp.Arrival{Data: seal(&flow, p), Src: from, Refused: true})
			r.tellManager(func() { close(done) }, true)
			s.Unlock()
			if <-done; seen.Load() != want {
				t.Fatalf("after a refusal of %v by %v, %d have counted", &p, from, seen.Load())
			}
		}
		refuse(r.Remote, rc.Probe(remoteQP^1, next, nil), 0)
		refuse(r.Remote, rc.Probe(remoteQP, next.Add(1), nil), 0)
		refuse(r.Remote, rc.Probe(remoteQP, next.Add(-1), nil), 0)
		refuse(r.Remote, wire.Packet{Op: wire.Ack, DestQP: remoteQP, PSN: next.Add(-1)}, 0)
		refuse(netip.AddrPortFrom(r.Remote.Addr(), r.Remote.Port()^1), rc.Probe(remoteQP, next, nil), 0)
		refuse(r.Remote, rc.Probe(remoteQP, next, nil), 1)
	})
}

func TestDREQsPassAFullQueue(t *testing.T) {
	onBothWires(t, func(t *testing.T, qp *queuePair, _ *refusals) {
		defer qp.Lock().Unlock()
		r := qp.conn.route
		deliver := func(from netip.AddrPort, m wire.Message) int {
			var p wire.Packet
			r.inbound = wire.NewFlow(r.Form, from, r.Addr, 1)
			p.Parse(seal(&r.inbound, m.Packet()))
			r.deliverMessage(&p)
			return len(r.messages.waiting)
		}
		for range maxMessages + 1 {
			deliver(r.Remote, wire.Message{Kind: wire.RTU})
		}
		dreq := wire.Message{Kind: wire.DREQ, QP: qp.Number}
		if n := deliver(netip.AddrPortFrom(r.Remote.Addr().Next(), r.Remote.Port()), dreq); n != maxMessages {
			t.Errorf("%d messages wait after a stranger's DREQ, want %d", n, maxMessages)
		}
		deliver(r.Remote, dreq)
		if n := deliver(r.Remote, dreq); n != maxMessages+1 {
			t.Errorf("%d messages wait, want %d and one DREQ", n, maxMessages)
		}
	})
}

func TestMessagesAreStraysWithoutAManager(t *testing.T) {
	local := udptest.OwnLoopback(t)
	held := expect.Value(newTable(t).ListenerPort(netip.AddrPortFrom(local, 0), nil))(t)
	defer held.Release()
	Route{Lease: held, Local: local, Remote: held.Addr}.SendMessage(&wire.Message{Kind: wire.RTU})
	expect.Eventually(t, "the message is counted", func() bool { return held.Drops().Stray == 1 })
}
