package cm

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

func TestALookupTakesOnlyItsFirstReply(t *testing.T) {
	var sent []wire.Message
	c := Lookup(0, wire.Message{LocalID: 1, TransactionID: 2}, func(m *wire.Message) { sent = append(sent, *m) })
	for _, m := range []wire.Message{
		{Kind: wire.REP, TransactionID: 2},
		{Kind: wire.REJ, TransactionID: 2},
		{Kind: wire.DREQ, TransactionID: 2},
		{Kind: wire.SIDRREP, TransactionID: 3},
	} {
		if c.Handle(&m); c.State() != Requesting {
			t.Fatalf("%+v was taken for the reply", m)
		}
	}
	for _, qp := range []uint32{7, 8} {
		rep := AnswerLookup(&sent[0], wire.Message{QP: qp})
		c.Handle(&rep)
	}
	if c.Ending() != Answered || c.Peer.QP != 7 || c.Deadline() != mono.Never || len(sent) != 1 {
		t.Errorf("it ended as %d with %+v, after sending %d messages", c.Ending(), c.Peer, len(sent))
	}
}
