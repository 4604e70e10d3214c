package soft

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
	"github.com/verbena-rdma/verbena/internal/roce/work"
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
	c := &card{t: t, addr: ownLoopback(t), id: 0xd286, step: step}
	open := func(port uint16) *net.UDPConn {
		socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(c.addr, port)))
		expect.OK(t, err)
		t.Cleanup(func() { socket.Close() })
		return socket
	}
	c.in, c.out = open(wire.Port), open(0)
	c.flow = wire.NewFlow(wire.RoCE, c.out.LocalAddr().(*net.UDPAddr).AddrPort(), netip.AddrPortFrom(to, wire.Port), 1)
	return c
}

func (c *card) seal(p wire.Packet) []byte {
	var batch wire.Batch
	batch.AddCopy(&c.flow, 0, &p)
	packet := bytes.Join(batch.Trains()[0].Parts, nil)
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

func cardSend(qp *QP, i int) wire.Packet {
	if qp.cfg.Type == UD {
		return wire.Packet{Op: wire.DatagramSend, DestQP: qp.number, SrcQP: cardQP, QKey: programQKey, Payload: cardPayload(i)}
	}
	return wire.Packet{Op: wire.SendOnly, DestQP: qp.number, PSN: wire.NewPSN(firstPSN).Add(i), Payload: cardPayload(i)}
}

// wantFromCard posts no receive: the caller has, at the start of the memory.
func (p *program) wantFromCard(c *card, qp *QP, i int) {
	p.Helper()
	var done [1]work.Completion
	c.serve(qp.number, func() bool { return p.cq.Poll(done[:]) == 1 })
	if end := int(done[0].Len); done[0].Status != work.Success || !bytes.Equal(p.memory[end-512:end], cardPayload(i)) {
		p.Fatalf("message %d arrived as %+v with % x", i, done[0], p.memory[:end])
	}
}

func TestADamagedByteThatFitsAnotherIDIsDropped(t *testing.T) {
	receivers := map[string]func(*program, *card) *QP{
		"RC": func(p *program, c *card) *QP {
			qp := p.newQP(RC, nil)
			p.connect(qp, c.addr, cardQP)
			return qp
		},
		"RC in RTR": func(p *program, c *card) *QP {
			qp := p.newQP(RC, nil)
			p.must(qp.Modify(p.rtr(c.addr, cardQP), toRTR))
			return qp
		},
		"UD": func(p *program, _ *card) *QP { return p.newDatagramQP(nil) },
	}
	for name, receiver := range receivers {
		for ids, step := range map[string]uint16{"counter": 1, "constant": 0} {
			t.Run(name+", "+ids, func(t *testing.T) {
				p := newProgram(t, ownLoopback(t))
				c := newCard(t, p.addr, step)
				qp := receiver(p, c)
				// No intact packet is sent twice, so none may be dropped: not the first, nor after a jump.
				for i := range 12 {
					c.id += step * uint16(i%2) * 12_345
					p.receive(qp, 1, p.at(0, 1024))
					for range (i + 2) % 3 {
						c.sendDamaged(cardSend(qp, i))
					}
					c.send(cardSend(qp, i))
					p.wantFromCard(c, qp, i)
				}
			})
		}
	}
}

func TestDatagramsArriveFromAHostWithoutAConnectionManager(t *testing.T) {
	t.Parallel()
	p := newProgram(t, ownLoopback(t))
	c, qp := newCard(t, p.addr, 1), p.newDatagramQP(nil)
	p.receive(qp, 1, p.at(0, 1024))
	c.send(cardSend(qp, 0))
	p.want(1, work.Success)
	asked := 0
	for _, ok := c.next(patience); ok; _, ok = c.next(10 * time.Millisecond) {
		asked++
	}
	if asked != 3 {
		t.Errorf("the host was asked %d times, want 3", asked)
	}
	p.receive(qp, 1, p.at(0, 1024))
	c.sendDamaged(cardSend(qp, 1))
	c.send(cardSend(qp, 1))
	p.wantFromCard(c, qp, 1)
}

func TestALongRunOfIDsNeedsNoAnswer(t *testing.T) {
	p := newProgram(t, ownLoopback(t))
	c, qp := newCard(t, p.addr, 1), p.newQP(RC, nil)
	p.connect(qp, c.addr, cardQP)
	p.receive(qp, 1, p.at(0, 512))
	c.sendDamaged(cardSend(qp, 0))
	for range 17 {
		c.send(cardSend(qp, 0))
	}
	if p.want(1, work.Success); !bytes.Equal(p.memory[:512], cardPayload(0)) {
		t.Errorf("the message arrived as % x", p.memory[:512])
	}
}

func TestAVerbenaPeerHasOnlyLowIDs(t *testing.T) {
	p := newProgram(t, ownLoopback(t))
	c, qp := newCard(t, p.addr, 0), p.newQP(RC, nil)
	p.connect(qp, c.addr, cardQP)
	e := qp.reliable.Load().lock()
	qp.reliable.Load().link.toVerbena = true
	e.unlock()
	for i, id := range []uint16{0, 63} {
		c.id = id
		p.receive(qp, 1, p.at(0, 512))
		c.sendDamaged(cardSend(qp, i))
		c.send(cardSend(qp, i))
		p.wantFromCard(c, qp, i)
	}
	if got := e.port.stats().BadChecksum; got != 2 {
		t.Errorf("%d bad checksums, want 2", got)
	}
}

func TestADamagedREPDoesNotReachTheManager(t *testing.T) {
	local := ownLoopback(t)
	c := newCard(t, local, 1)
	got := make(chan []byte, 2)
	var s sockets
	s.init(newProgram(t, local).device.sockets.cfg, func(m *inboundMessage) { got <- m.PrivateData })
	held, err := s.leaseRoCE([]netip.Addr{local}, nil)
	expect.OK(t, err)
	defer held.release()
	defer held.engine.expectREP(c.addr)()
	rep := wire.Message{Kind: wire.REP, PrivateData: cardPayload(0)[:196]}
	c.sendDamaged(rep.Packet())
	c.send(rep.Packet())
	c.serve(0, func() bool { return len(got) > 0 })
	if data := <-got; !bytes.Equal(data, rep.PrivateData) {
		t.Errorf("the private data is % x", data)
	}
}

func TestAStrangerCannotUpsetAConnectionsIDs(t *testing.T) {
	p := newProgram(t, ownLoopback(t))
	c, stranger := newCard(t, p.addr, 1), newCard(t, p.addr, 9973)
	qp := p.newQP(RC, nil)
	p.connect(qp, c.addr, cardQP)
	e := qp.reliable.Load().engine.Load()
	rep := wire.Message{Kind: wire.REP}
	for i := range 2 * maxHeld {
		stranger.send(rep.Packet())
		stranger.send(wire.Packet{Op: wire.Ack, DestQP: qp.number})
		if i%32 == 31 {
			p.eventually("the stranger's packets are read", func() bool { return e.port.stats().WrongSender > uint64(i) })
		}
	}
	p.receive(qp, 1, p.at(0, 1024))
	c.send(cardSend(qp, 0))
	p.wantFromCard(c, qp, 0)
	e.mu.Lock()
	defer e.mu.Unlock()
	if kept := len(e.ids.spare) + e.ids.count[heldMessage]; kept > 1 {
		t.Errorf("%d packets are kept", kept)
	}
}

func TestCheckingIDsAllocatesNothing(t *testing.T) {
	p := newProgram(t, ownLoopback(t))
	c, qp := newCard(t, p.addr, 1), p.newQP(RC, nil)
	p.connect(qp, c.addr, cardQP)
	long := c.seal(cardSend(qp, -1))
	e := qp.reliable.Load().lock()
	defer e.unlock()
	e.inbound = c.flow
	e.packet.Parse(long)
	var id uint16
	now := mono.Now()
	allocations := testing.AllocsPerRun(100, func() {
		id += 20_000
		e.checkID(now, long, id)
		e.checkID(now, long[:20], id+1)
		e.checkID(now, long, id+2)
	})
	if allocations != 0 || e.stats != (provider.Stats{}) {
		t.Errorf("a jump and its review allocate %v times, and count %+v", allocations, e.stats)
	}
}
