package soft

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

func TestOnlyARefusalOfOurOwnPacketCounts(t *testing.T) {
	onBothWires(t, time.Hour, func(t *testing.T, ln *listener) {
		client, _, d := connect(t, ln)
		qp, h, s := client.qp.(*queuePair), d.handshake, newStranger(t, ln)
		var next wire.PSN
		refusals := 0
		h.do(func(c *cm.Conn) {
			next = c.Peer.StartPSN
			h.peer.dials[t.Context()] = func(error) { refusals++ }
		})
		count := func() (n int) {
			h.do(func(*cm.Conn) { n = refusals })
			return n
		}
		refuse := func(p wire.Packet) {
			e := qp.lock()
			defer e.unlock()
			e.packetRefused(&udp.Arrival{Data: s.seal(p), Src: qp.route.remote, Refused: true})
		}

		refuse(rc.Probe(qp.remoteQP^1, next, nil))
		refuse(rc.Probe(qp.remoteQP, next.Add(1), nil))
		refuse(rc.Probe(qp.remoteQP, next.Add(-1), nil))
		refuse((&wire.Message{Kind: wire.MRA, LocalID: h.id}).Packet()) // without the transaction
		refuse(rc.Probe(qp.remoteQP, next, nil))
		expect.Eventually(t, "the true one counts", func() bool { return count() > 0 })

		// A firewall may have sent it, and the peer answers the pings.
		time.Sleep((pingsAfterRefusal + 1) * pingInterval)
		expect.OK(t, qp.Err())
		if n := count(); n != 1 {
			t.Errorf("%d refusals counted, want 1", n)
		}
	})
}

func TestDREQsPassAFullQueue(t *testing.T) {
	onBothWires(t, time.Hour, func(t *testing.T, ln *listener) {
		_, server, _ := connect(t, ln)
		qp := server.qp.(*queuePair)
		e := qp.lock()
		defer e.unlock()
		dreq := &inboundMessage{via: qp.route, Message: wire.Message{Kind: wire.DREQ, QP: qp.number}}
		for len(e.messages.waiting) < maxMessages {
			e.queueMessage(&inboundMessage{via: qp.route, Message: wire.Message{Kind: wire.RTU}})
		}
		e.queueMessage(dreq)
		e.queueMessage(dreq)
		if n := len(e.messages.waiting); n != maxMessages+1 {
			t.Errorf("%d messages wait, want %d and one DREQ", n, maxMessages)
		}
	})
}

func TestDataAfterARefusalShowsLife(t *testing.T) {
	onBothWires(t, time.Hour, func(t *testing.T, ln *listener) {
		client, _, d := connect(t, ln)
		qp := client.qp.(*queuePair)
		ln.device.cm.mu.Lock() // the peer answers no ping
		defer ln.device.cm.mu.Unlock()
		d.handshake.do(func(*cm.Conn) { d.handshake.portClosed() })
		expect.Eventually(t, "the suspicion ends", func() (over bool) {
			e := qp.lock()
			qp.rc.Ping()
			e.finishPost()
			d.handshake.do(func(*cm.Conn) { over = d.handshake.peer.suspect == nil })
			return over
		})
		expect.OK(t, qp.Err())
	})
}

func TestAnswersToStrangersCannotFillTheBacklog(t *testing.T) {
	var b socketBacklog
	train := wire.Train{Flow: new(wire.Flow), Parts: [][]byte{make([]byte, 280)}}
	for range 2 {
		for b.add(&train) {
		}
		if n := b.trains.Len(); n != maxBacklogMessages {
			t.Fatalf("%d messages wait, want %d", n, maxBacklogMessages)
		}
		b.drop(maxBacklogMessages, nil)
	}
}
