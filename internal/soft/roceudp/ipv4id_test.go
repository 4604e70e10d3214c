package roceudp

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// A card sends standard RoCE from plain sockets, sealed for IPv4 IDs of its own choice.
// No socket shows the real ones.
type card struct {
	t       *testing.T
	addr    netip.Addr
	in, out *net.UDPConn
	flow    wire.Flow
	id      uint16 // of the next packet
	step    uint16
}

const cardQP = 17

func newCard(t *testing.T, to netip.Addr, step uint16) *card {
	needManyLoopbacks(t)
	c := &card{t: t, addr: udptest.OwnLoopback(t), id: 0xd286, step: step}
	c.in, c.out = listenUDP(t, c.addr, wire.Port), listenUDP(t, c.addr, 0)
	c.flow = wire.NewFlow(wire.RoCE, c.out.LocalAddr().(*net.UDPAddr).AddrPort(), netip.AddrPortFrom(to, wire.Port), 1)
	return c
}

func (c *card) seal(p wire.Packet) []byte {
	packet := seal(&c.flow, p)
	ip, end := c.flow.AppendIP(nil, packet, c.id), len(packet)-4
	for _, variant := range []int{1, 8, 10, 11, 26, 27, 32} {
		ip[variant] = 0xff
	}
	masked := append(bytes.Repeat([]byte{0xff}, 8), ip[:len(ip)-4]...)
	binary.LittleEndian.PutUint32(packet[end:], crc32.ChecksumIEEE(masked))
	c.id += c.step
	return packet
}

func (c *card) transmit(packet []byte) {
	_, err := c.out.WriteToUDPAddrPort(packet, c.flow.Dst)
	expect.OK(c.t, err)
}

func (c *card) send(p wire.Packet) { c.transmit(c.seal(p)) }

// sendDamaged changes a byte so that the ICRC is right for another ID.
func (c *card) sendDamaged(p wire.Packet) {
	packet := c.seal(p)
	packet[93] ^= 0x11
	c.transmit(packet)
}

// serve answers probes and stray messages until done, as a card and its host do.
func (c *card) serve(qp uint32, done func() bool) {
	c.t.Helper()
	expect.Eventually(c.t, "the card's packets are taken", func() bool {
		p, ok := c.next(time.Millisecond)
		if m, isMessage := wire.ParseMessage(&p); ok && isMessage {
			if answer, ok := cm.AnswerStray(&m, 0); ok {
				c.send(answer.Packet())
			}
		} else if ok && p.Op == wire.WriteOnly {
			c.send(wire.Packet{Op: wire.Ack, DestQP: qp, PSN: p.PSN, Syndrome: wire.Acked})
		}
		return done()
	})
}

func (c *card) next(wait time.Duration) (p wire.Packet, ok bool) {
	buf := make([]byte, 8192)
	expect.OK(c.t, c.in.SetReadDeadline(time.Now().Add(wait)))
	n, err := c.in.Read(buf)
	return p, err == nil && p.Parse(buf[:n])
}

func cardPayload(i int) []byte { return bytes.Repeat([]byte{byte(i + 1)}, 512) }

func cardSend(qp *queuePair, i int) wire.Packet {
	if qp.conn == nil {
		return wire.Packet{Op: wire.DatagramSend, DestQP: qp.Number, SrcQP: cardQP, QKey: testQKey, Payload: cardPayload(i)}
	}
	return wire.Packet{Op: wire.SendOnly, DestQP: qp.Number, PSN: wire.NewPSN(firstPSN).Add(i), Payload: cardPayload(i)}
}

// want checks the next message that arrives.
func (qp *queuePair) want(i int) {
	qp.t.Helper()
	expect.Eventually(qp.t, "a message arrives", func() bool { return len(qp.received) > 0 })
	if got := <-qp.received; !bytes.Equal(got, cardPayload(i)) {
		qp.t.Fatalf("message %d arrived as % x", i, got)
	}
}

// wantFrom is want while the card answers.
func (qp *queuePair) wantFrom(c *card, i int) {
	qp.t.Helper()
	c.serve(qp.Number, func() bool { return len(qp.received) > 0 })
	qp.want(i)
}

func TestADamagedByteThatFitsAnotherIDIsDropped(t *testing.T) {
	receivers := map[string]func(*queuePair, *card){
		"RC":        func(qp *queuePair, c *card) { qp.open(qp.pathTo(c.addr, cardQP), cardQP, true) },
		"RC in RTR": func(qp *queuePair, c *card) { qp.open(qp.pathTo(c.addr, cardQP), cardQP, false) },
		"UD":        func(qp *queuePair, _ *card) { qp.listen() },
	}
	for name, receiver := range receivers {
		for ids, step := range map[string]uint16{"counter": 1, "constant": 0} {
			t.Run(name+", "+ids, func(t *testing.T) {
				qp := newQueuePair(t)
				c := newCard(t, qp.addr, step)
				receiver(qp, c)
				// No intact packet is sent twice, so none may be dropped: not the first, nor after a jump.
				for i := range 12 {
					c.id += step * uint16(i%2) * 12_345
					for range (i + 2) % 3 {
						c.sendDamaged(cardSend(qp, i))
					}
					c.send(cardSend(qp, i))
					qp.wantFrom(c, i)
				}
			})
		}
	}
}

func TestDatagramsArriveFromAHostWithoutAConnectionManager(t *testing.T) {
	t.Parallel()
	qp := newQueuePair(t)
	c := newCard(t, qp.addr, 1)
	qp.listen()
	c.send(cardSend(qp, 0))
	qp.want(0)
	asked := 0
	for _, ok := c.next(patience); ok; _, ok = c.next(10 * time.Millisecond) {
		asked++
	}
	if asked != 3 {
		t.Errorf("the host was asked %d times, want 3", asked)
	}
	c.sendDamaged(cardSend(qp, 1))
	c.send(cardSend(qp, 1))
	qp.wantFrom(c, 1)
}

func TestALongRunOfIDsNeedsNoAnswer(t *testing.T) {
	qp := newQueuePair(t)
	c := newCard(t, qp.addr, 1)
	qp.open(qp.pathTo(c.addr, cardQP), cardQP, true)
	c.sendDamaged(cardSend(qp, 0))
	for range 17 {
		c.send(cardSend(qp, 0))
	}
	qp.want(0)
}

func TestAVerbenaPeerHasOnlyLowIDs(t *testing.T) {
	qp := newQueuePair(t)
	c := newCard(t, qp.addr, 0)
	path := qp.pathTo(c.addr, cardQP)
	path.Peer = wire.Extension{Version: Version}
	qp.open(path, cardQP, true)
	for i, id := range []uint16{0, 63} {
		c.id = id
		c.sendDamaged(cardSend(qp, i))
		c.send(cardSend(qp, i))
		qp.wantFrom(c, i)
	}
	if got := path.Drops().BadChecksum; got != 2 {
		t.Errorf("%d bad checksums, want 2", got)
	}
}

func TestADamagedREPDoesNotReachTheManager(t *testing.T) {
	local := udptest.OwnLoopback(t)
	c := newCard(t, local, 1)
	got := make(chan []byte, 2)
	table := newTable(t)
	table.OnMessage = func(_ Route, m *wire.Message, _ bool) { got <- m.PrivateData }
	held := expect.Value(table.RoCEPort(nil, local))(t)
	defer held.Release()
	defer held.ExpectREP(c.addr)()
	rep := wire.Message{Kind: wire.REP, PrivateData: cardPayload(0)[:196]}
	c.sendDamaged(rep.Packet())
	c.send(rep.Packet())
	c.serve(0, func() bool { return len(got) > 0 })
	if data := <-got; !bytes.Equal(data, rep.PrivateData) {
		t.Errorf("the private data is % x", data)
	}
}

func TestAStrangerCannotUpsetAConnectionsIDs(t *testing.T) {
	qp := newQueuePair(t)
	c, stranger := newCard(t, qp.addr, 1), newCard(t, qp.addr, 9973)
	qp.open(qp.pathTo(c.addr, cardQP), cardQP, true)
	s := qp.conn.route.Socket
	rep := wire.Message{Kind: wire.REP}
	for i := range 2 * maxHeld {
		stranger.send(rep.Packet())
		stranger.send(wire.Packet{Op: wire.Ack, DestQP: qp.Number})
		if i%32 == 31 {
			expect.Eventually(t, "the stranger's packets are read", func() bool { return s.Drops().WrongSender > uint64(i) })
		}
	}
	c.send(cardSend(qp, 0))
	qp.wantFrom(c, 0)
	defer qp.Lock().Unlock()
	if kept := len(s.ids.spare) + s.ids.count[heldMessage]; kept > 1 {
		t.Errorf("%d packets are kept", kept)
	}
}

func TestCheckingIDsAllocatesNothing(t *testing.T) {
	qp := newQueuePair(t)
	c := newCard(t, qp.addr, 1)
	qp.open(qp.pathTo(c.addr, cardQP), cardQP, true)
	long := c.seal(cardSend(qp, -1))
	defer qp.Lock().Unlock()
	s := qp.conn.route.Socket
	s.inbound = c.flow
	s.packet.Parse(long)
	var id uint16
	now := mono.Now()
	allocations := testing.AllocsPerRun(100, func() {
		id += 20_000
		s.checkID(now, long, id)
		s.checkID(now, long[:20], id+1)
		s.checkID(now, long, id+2)
	})
	if allocations != 0 || s.drops != (provider.Stats{}) {
		t.Errorf("a jump and its review allocate %v times, and count %+v", allocations, s.drops)
	}
}
