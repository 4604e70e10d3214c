package roceudp

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

func TestACardThatOverflowsTheSocketGetsCNPsAndANAK(t *testing.T) {
	qp := &queuePair{t: t, addr: ownLoopback(t), dcqcn: new(congestion.Sockets())}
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
