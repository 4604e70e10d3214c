package roceudp

import (
	"bytes"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

func TestProcessPortsOfLaterVersionsAreFound(t *testing.T) {
	needManyLoopbacks(t)
	const question, answer = "\xbfVBN\x01\x00\x00\x00\x00\x00\x00\x00", "\xbfVBN\x07\x01\xff\xff\x00\x01\x00\x00"
	to := Address{Local: udptest.OwnLoopback(t), Remote: udptest.OwnLoopback(t)}
	port := listenUDP(t, to.Remote, portOf(portMark))
	go func() {
		buf := make([]byte, 64)
		for n, from, err := port.ReadFrom(buf); err == nil; n, from, err = port.ReadFrom(buf) {
			if string(buf[:n]) == question {
				_, _ = port.WriteTo([]byte(answer), from)
			}
		}
	}()
	expect.Eventually(t, "the process is found", func() bool {
		peer, _ := to.findProcess(portMark, wire.Extension{})
		return peer.Present() && peer.Window == 64<<10
	})
}

func TestProcessPortsAnswerLaterVersions(t *testing.T) {
	const question, answer = "\xbfVBN\x07\x00\xff\xff\x00\x00\x00\x00 and more", "\xbfVBN\x01\x01"
	qp := newQueuePair(t)
	conn, err := net.Dial("udp4", netip.AddrPortFrom(qp.addr, portOf(qp.Number)).String())
	expect.OK(t, err)
	defer conn.Close()
	expect.OK(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Write([]byte(question))
	expect.OK(t, err)
	buf := make([]byte, 64)
	if n, err := conn.Read(buf); n != wire.GreetingSize || !bytes.HasPrefix(buf, []byte(answer)) ||
		buf[6] > 1 || buf[7] != 0 { // a system that cannot read ECN marks sets the one flag
		t.Errorf("got % x, %v", buf[:n], err)
	}
}

func TestAFallbackMovesTheConnectionAndItsDescription(t *testing.T) {
	needManyLoopbacks(t)
	qp, remote := newQueuePair(t), udptest.OwnLoopback(t)
	qp.open(qp.pathTo(remote, portMark), portMark, true) // the greeting is refused, as by a card's host
	peer, own := listenUDP(t, remote, portOf(portMark)), qp.leases[0]
	from := peer.LocalAddr().(*net.UDPAddr).AddrPort()
	flow := wire.NewFlow(wire.Direct, from, own.Addr, 1)
	expect.Value(peer.WriteToUDPAddrPort(seal(&flow, cardSend(qp, 0)), own.Addr))(t)
	expect.Eventually(t, "UDP 4791 is given back", func() bool {
		qp.table.mu.Lock()
		defer qp.table.mu.Unlock()
		return len(qp.table.ports) == 1 && own.port.leases.Load() == 2 // the number's and the connection's
	})
	expect.Value(peer.WriteToUDPAddrPort(seal(&flow, cardSend(qp, 0)), own.Addr))(t)
	qp.want(0)
	defer qp.Lock().Unlock()
	expect.ErrText(t, qp.conn.Explain(work.RetryExceeded), from.String())
}

func TestAFallbackLeavesNothingHeldAtTheOldSocket(t *testing.T) {
	qp := newQueuePair(t)
	c := newCard(t, qp.addr, 1)
	old := expect.Value(qp.table.RoCEPort(nil, qp.addr))(t) // as another connection would keep it open
	defer old.Release()
	qp.open(qp.pathTo(c.addr, portMark), portMark, true)
	held := func() int {
		old.shard.Lock()
		defer old.shard.Unlock()
		return len(old.ids.senders)
	}
	c.send(cardSend(qp, 0)) // a sender's first ID is doubtful
	expect.Eventually(t, "the packet is held", func() bool { return held() > 0 })
	qp.conn.fallback.move()
	if held() > 0 {
		t.Error("the old socket will probe through a connection that another shard now runs")
	}
}
