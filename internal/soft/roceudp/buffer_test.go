package roceudp

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

func TestACardThatOverflowsTheSocketGetsCNPsAndANAK(t *testing.T) {
	qp := &queuePair{t: t, addr: udptest.OwnLoopback(t), dcqcn: new(congestion.Sockets())}
	c, table := newCard(t, qp.addr, 1), newTable(t)
	table.Network = udp.System(udp.Config{Buffer: 16 << 10})
	qp.QPN = newQPN(t, table, 0, qp.addr)
	path := qp.pathTo(c.addr, cardQP)
	path.Warn = func(message string) { t.Errorf("the size was our own choice, and yet: %s", message) }
	qp.open(path, cardQP, true)

	// Only the last packets are dropped, so no gap shows.
	s := qp.Lock()
	for i, drops := 0, uint64(0); drops == 0 && i < 10000; i++ {
		c.send(wire.Packet{Op: wire.WriteOnly, DestQP: qp.Number, PSN: wire.NewPSN(firstPSN).Add(i)})
		_, drops = path.udp.ReceiveQueue()
	}
	s.Unlock()

	var gotCNP, gotNAK bool
	expect.Eventually(t, "the card is told to slow down and to resend", func() bool {
		if p, ok := c.next(time.Millisecond); ok {
			gotCNP, gotNAK = gotCNP || p.Op == wire.CNP, gotNAK || p.Op == wire.Ack && p.Syndrome == wire.NAKSequence
		}
		return gotCNP && gotNAK
	})
}

// The drop is noticed while the head of the queue is read, and that is another connection's.
func TestAnOverflowConcernsEveryConnectionInTheQueue(t *testing.T) {
	first := &queuePair{t: t, addr: udptest.OwnLoopback(t)}
	last := &queuePair{t: t, addr: first.addr}
	c, table := newCard(t, first.addr, 0), newTable(t)
	c.id = 0
	table.Network = udp.System(udp.Config{Buffer: 208 << 10})
	first.QPN, last.QPN = newQPN(t, table, 0, first.addr), newQPN(t, table, 0, first.addr)
	path := first.pathTo(c.addr, cardQP)
	first.open(path, cardQP, true)
	last.open(last.pathTo(c.addr, cardQP+1), cardQP+1, true)

	s := first.Lock()
	for i, queued := 0, 0; queued < path.buffer.Size*2/3 && i < 10000; i++ {
		c.send(wire.Packet{Op: wire.WriteOnly, DestQP: first.Number, PSN: wire.NewPSN(firstPSN).Add(i)})
		queued, _ = path.udp.ReceiveQueue()
	}
	for i, drops := 0, uint64(0); drops == 0 && i < 10000; i++ {
		c.send(wire.Packet{Op: wire.WriteOnly, DestQP: last.Number, PSN: wire.NewPSN(firstPSN).Add(i)})
		_, drops = path.udp.ReceiveQueue()
	}
	s.Unlock()
	expect.Eventually(t, "the connection that lost a packet gets a NAK", func() bool {
		p, ok := c.next(time.Millisecond)
		return ok && p.Op == wire.Ack && p.Syndrome == wire.NAKSequence && p.DestQP == cardQP+1
	})
}
