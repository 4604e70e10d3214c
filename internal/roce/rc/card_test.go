package rc_test

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const (
	cardMTU      = 1024
	cardLineRate = 25e9
	cardTimeout  = 2 * time.Second
	cardRetries  = 7
	cardDelay    = 10 * time.Microsecond // one way
	// The receiver takes ten times as long for a packet as the card, also for one that it discards.
	cardPacketBits = 8 * (cardMTU + 82)
	cardPacketTime = 354 * time.Nanosecond
	readTime       = 10 * cardPacketTime
	readBatch      = 32
	cnpTime        = 2 * time.Microsecond // to send one
	packetCharge   = 2304                 // what Linux takes from a socket's buffer for such a packet
)

// connectX returns a ConnectX's defaults, as docs/congestion.md lists them.
func connectX() congestion.Params {
	return congestion.Params{
		MonitorPeriod: 4, Gd: 11, MinDecFac: 50, MinRate: 1, ClampAfterTimer: 1,
		InitialAlpha: 1023, AlphaPeriod: 1, AlphaKept: 1019,
		TimeReset: 300, ByteReset: 32767, Threshold: 1, AIRate: 5, HAIRate: 50,
	}
}

// A card WRITEs messages with no window: only the depth of its send queue stops it. It goes back at
// each NAK and timeout, and fails after cardRetries of those without progress.
type card struct {
	messagePackets, depth, total int                  // total is in packets
	reaction                     *congestion.Reaction // nil ignores CNPs

	oldest, next, unsent int
	sendAt, timeoutAt    mono.Time
	retries, timeouts    int
}

func (c *card) failed() bool { return c.retries > cardRetries }

func (c *card) canSend() bool {
	return c.next < min(c.total, (c.oldest/c.messagePackets+c.depth)*c.messagePackets)
}

// transmit returns the number of the packet that it sends.
func (c *card) transmit(now mono.Time) int {
	rate := cardLineRate
	if c.reaction != nil {
		rate = cmp.Or(c.reaction.Rate(now), rate)
		c.reaction.Sent(now, cardPacketBits/8, true)
	}
	c.sendAt = now + mono.Time(cardPacketBits/rate*1e9)
	c.next++
	c.unsent = max(c.unsent, c.next)
	return c.next - 1
}

func (c *card) packet(n int, payload []byte) wire.Packet {
	p := wire.Packet{Op: wire.WriteMiddle, PSN: psn(n), Migrated: true, Payload: payload}
	switch n % c.messagePackets {
	case 0:
		p.Op, p.Addr, p.RKey, p.Length = wire.WriteFirst, sim.Base, sim.Key, uint32(c.messagePackets*cardMTU)
	case c.messagePackets - 1:
		p.Op, p.AckReq = wire.WriteLast, true
	}
	return p
}

func (c *card) receive(now mono.Time, p *wire.Packet) {
	if p.Op == wire.CNP {
		if c.reaction != nil {
			c.reaction.Notify(now, 0)
		}
		return
	}
	n := c.oldest + p.PSN.Sub(psn(c.oldest))
	if p.Syndrome.IsAck() {
		n++
	}
	if n > c.oldest {
		c.oldest, c.next, c.retries, c.timeoutAt = n, max(c.next, n), 0, now.Add(cardTimeout)
	}
	if p.Syndrome == wire.NAKSequence && n == c.oldest && n < c.unsent {
		c.goBack(now)
	}
}

func (c *card) goBack(now mono.Time) {
	c.next, c.timeoutAt = c.oldest, now.Add(cardTimeout)
	c.retries++
}

// A socketBuffer is a receive queue that frees its room as Linux's does: when a quarter of it has
// been read, or all that was there at the last such time (udp_rmem_release in net/ipv4/udp.c).
type socketBuffer struct {
	size, charged, unfreed, spliced int // in packets
	packets                         fifo.Queue[int]
	drops                           uint64
}

func (b *socketBuffer) add(n int) {
	if b.charged == b.size {
		b.drops++
		return
	}
	b.charged++
	b.packets.Push(n)
}

func (b *socketBuffer) read() (batch []int) {
	for b.packets.Len() > 0 && len(batch) < readBatch {
		b.spliced = cmp.Or(b.spliced, b.packets.Len()) - 1
		batch = append(batch, b.packets.Pop())
		if b.unfreed++; b.unfreed >= b.size/4 || b.spliced == 0 {
			b.charged, b.unfreed = b.charged-b.unfreed, 0
		}
	}
	return batch
}

type delayed[T any] struct {
	arrives mono.Time
	value   T
}

func nextArrival[T any](q *fifo.Queue[delayed[T]]) mono.Time {
	if q.Len() == 0 {
		return mono.Never
	}
	return q.At(0).arrives
}

// writeThroughSocket runs the card against a queue pair behind a socket that holds so many packets.
// It returns the share of the receiver's rate that was useful. The receiver reads in batches, learns
// of drops after each read, and answers when it has worked through the batch. That takes up to a
// quarter more or less than the mean, so that the two ends do not fall into step.
func (c *card) writeThroughSocket(t *testing.T, socketPackets int) float64 {
	params := congestion.Sockets()
	s := newScript(t, wide, func(cfg *rc.Config) { cfg.MTU, cfg.RTT, cfg.DCQCN, cfg.SlowRetries = cardMTU, 0, &params, true })
	s.Memory = make([]byte, c.messagePackets*cardMTU)
	var (
		toSocket fifo.Queue[delayed[int]]
		toCard   fifo.Queue[delayed[wire.Packet]]
		socket   = socketBuffer{size: socketPackets}
		point    = congestion.SocketQueue{Size: socketPackets * packetCharge}
		readAt   mono.Time
	)
	start, payload, random := s.now, filled(cardMTU, 1), rand.New(rand.NewPCG(1, 0))
	for c.timeoutAt = start.Add(cardTimeout); c.oldest < c.total && !c.failed() && c.timeouts == 0; {
		sendAt, wakeAt := mono.Never, max(readAt, s.sched.Deadline())
		if c.canSend() {
			sendAt = c.sendAt
		}
		if socket.packets.Len() > 0 {
			wakeAt = readAt
		}
		s.now = max(s.now, min(sendAt, wakeAt, c.timeoutAt, nextArrival(&toSocket), nextArrival(&toCard)))
		switch now := s.now; {
		case now >= nextArrival(&toCard):
			p := toCard.Pop().value
			c.receive(now, &p)
		case now >= nextArrival(&toSocket):
			socket.add(toSocket.Pop().value)
		case now >= sendAt:
			toSocket.Push(delayed[int]{now.Add(cardDelay), c.transmit(now)})
		case now >= wakeAt:
			batch := socket.read()
			state := point.Observe(now, socket.charged*packetCharge, len(batch)*packetCharge, socket.drops)
			for _, n := range batch {
				p := c.packet(n, payload)
				if state != congestion.Uncongested {
					s.qp.Congested(now, &p, state)
				}
				s.send(p)
			}
			s.sched.Expire(now)
			readAt = now + mono.Time(float64(len(batch))*float64(readTime)*(0.75+random.Float64()/2))
			for _, p := range s.drain() {
				if p.Op == wire.CNP {
					readAt = readAt.Add(cnpTime)
				}
				toCard.Push(delayed[wire.Packet]{readAt.Add(cardDelay), p})
			}
		default:
			c.timeouts++
		}
	}
	if len(s.Failures) > 0 || c.oldest == c.total && !bytes.Equal(s.Memory, filled(len(s.Memory), 1)) {
		t.Errorf("the WRITEs did not arrive: %v", s.Failures)
	}
	return float64(c.oldest) * float64(readTime) / float64(s.now.Sub(start))
}

func TestACardTenTimesAsFastNeverWaitsForItsTimer(t *testing.T) {
	type load struct{ messagePackets, depth int }
	// Those of "verbena bench", of one message at a time, and of a sender that never runs out.
	loads := []load{{64, 128}, {1024, 1}, {64, 1 << 20}}
	for name, test := range map[string]struct {
		dcqcn   *congestion.Params
		loads   []load
		packets int
		least   float64
	}{
		"a ConnectX's DCQCN": {new(connectX()), loads, 1 << 17, 0.7},
		"the paper's DCQCN":  {new(congestion.Paper()), loads, 1 << 17, 0.7},
		"no DCQCN":           {nil, loads[:2], 1 << 15, 0.1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, buffer := range []int{208 << 10, 4 << 20} {
				for _, l := range test.loads {
					c := &card{messagePackets: l.messagePackets, depth: l.depth, total: test.packets}
					if test.dcqcn != nil {
						c.reaction = congestion.NewReaction(test.dcqcn, cardLineRate)
					}
					share := c.writeThroughSocket(t, 2*buffer/packetCharge) // Linux doubles it
					t.Logf("a buffer of %d KiB, %+v: %.2f of the receiver's rate", buffer>>10, l, share)
					if share < test.least || c.timeouts > 0 || c.failed() {
						t.Errorf("want %v; the card had %d timeouts, and %d retries in a row", test.least, c.timeouts, c.retries)
					}
				}
			}
		})
	}
}
