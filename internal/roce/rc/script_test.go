package rc_test

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const (
	mtu = 256
	// Both directions start two packets before the wrap. Scripts count from there.
	firstPSN = wire.MaxQP - 1
	timeout  = 10 * time.Second
)

func psn(n int) wire.PSN { return wire.NewPSN(firstPSN).Add(n) }

// A script plays the peer of one queue pair, packet by packet.
type script struct {
	testing.TB
	*sim.Host
	qp     *rc.QP
	sched  rc.Scheduler
	now    mono.Time
	batch  wire.Batch
	output []wire.Packet
	nextID uint64
}

func newScript(t testing.TB, window int, adjust ...func(*rc.Config)) *script {
	s := &script{TB: t, Host: sim.NewHost(4096), now: mono.Time(time.Hour)}
	cfg := rc.Config{
		RemoteQP: 9, LocalPSN: psn(0), RemotePSN: psn(0), MTU: mtu, InitiatorDepth: 2, ResponderResources: 2,
		RNRRetries: rc.RetryForever, RNRDelayCode: 12, RTT: time.Millisecond, Timeout: timeout,
	}
	for _, f := range adjust {
		f(&cfg)
	}
	addr := netip.MustParseAddrPort("[2001:db8::1]:4791")
	s.qp = rc.NewQP(7, s.Host, &s.sched, rc.NewPath(wire.NewFlow(wire.RoCE, addr, addr, 64), window), cfg)
	return s
}

func (s *script) send(p wire.Packet) { s.qp.Receive(s.now, &p) }

func (s *script) ack(n int, syndrome wire.Syndrome) {
	s.send(wire.Packet{Op: wire.Ack, PSN: psn(n), Syndrome: syndrome})
}

// post posts a signalled operation on the start of the peer's memory.
func (s *script) post(op work.Opcode, buf []byte, flags ...work.Flags) {
	r := work.Request{ID: s.nextID, Op: op, Flags: work.Signaled, RemoteAddr: sim.Base, RKey: sim.Key}
	for _, f := range flags {
		r.Flags |= f
	}
	s.nextID++
	s.qp.PostSend(&r, sim.Buffers(buf), work.Success)
}

func (s *script) postRecv(size int) []byte {
	buf := make([]byte, size)
	s.PostRecv(0, buf)
	return buf
}

// wait lets d pass, running timers as they come due.
func (s *script) wait(d time.Duration) {
	for end := s.now.Add(d); s.now < end; {
		s.collect()
		s.now = min(end, s.sched.Deadline())
		s.sched.Expire(s.now)
	}
}

// waitForOutput lets time pass until a packet is sent, and returns how long that took.
func (s *script) waitForOutput() time.Duration {
	start := s.now
	for s.collect(); len(s.output) == 0 && s.sched.Deadline() != mono.Never; s.collect() {
		s.wait(s.sched.Deadline().Sub(s.now))
	}
	return s.now.Sub(start)
}

func (s *script) collect() {
	for s.sched.HasOutput() {
		s.sched.Fill(s.now, &s.batch)
		s.take(&s.batch)
	}
}

func (s *script) take(batch *wire.Batch) {
	for _, train := range batch.Trains() {
		for datagram := range slices.Chunk(bytes.Join(train.Parts, nil), train.Stride) {
			var p wire.Packet
			if !p.Parse(datagram) {
				s.Fatalf("sent a malformed packet: %x", datagram)
			}
			s.output = append(s.output, p)
		}
	}
	batch.Reset()
}

func (s *script) want(why string, op wire.Opcode, n int) wire.Packet {
	s.Helper()
	if s.collect(); len(s.output) == 0 {
		s.Fatalf("%s: got silence, want %v at %d", why, op, n)
	}
	p := s.output[0]
	s.output = s.output[1:]
	if p.Op != op || p.PSN != psn(n) {
		s.Fatalf("%s: got %v (at %d), want %v at %d", why, &p, p.PSN.Sub(psn(0)), op, n)
	}
	return p
}

func (s *script) wantAck(why string, n int, syndrome wire.Syndrome) {
	s.Helper()
	if p := s.want(why, wire.Ack, n); p.Syndrome != syndrome {
		s.Fatalf("%s: got syndrome %#x, want %#x", why, p.Syndrome, syndrome)
	}
}

func (s *script) wantSilence(why string) {
	s.Helper()
	if s.collect(); len(s.output) > 0 {
		s.Fatalf("%s: got %v (at %d), want silence", why, &s.output[0], s.output[0].PSN.Sub(psn(0)))
	}
}

// drain forgets what has been sent, and returns it.
func (s *script) drain() []wire.Packet {
	s.collect()
	output := s.output
	s.output = nil
	return output
}

func (s *script) wantStatuses(why string, got []work.Completion, want ...work.Status) {
	s.Helper()
	var statuses []work.Status
	for _, c := range got {
		statuses = append(statuses, c.Status)
	}
	if !slices.Equal(statuses, want) {
		s.Fatalf("%s: completions are %v, want %v", why, statuses, want)
	}
}

func filled(n int, b byte) []byte { return bytes.Repeat([]byte{b}, n) }

func writeOnly(n int, payload []byte) wire.Packet {
	return wire.Packet{
		Op: wire.WriteOnly, PSN: psn(n), AckReq: true,
		Addr: sim.Base, RKey: sim.Key, Length: uint32(len(payload)), Payload: payload,
	}
}

func readRequest(n, offset, length int) wire.Packet {
	return wire.Packet{Op: wire.ReadRequest, PSN: psn(n), Addr: sim.Base + uint64(offset), RKey: sim.Key, Length: uint32(length)}
}

func fetchAdd(value uint64) wire.Packet {
	return wire.Packet{Op: wire.FetchAdd, PSN: psn(0), Addr: sim.Base, RKey: sim.Key, Value: value}
}

func data(op wire.Opcode, n int, payload []byte) wire.Packet {
	return wire.Packet{Op: op, PSN: psn(n), AckReq: op.Has(wire.Ends), Syndrome: wire.Acked, Payload: payload}
}
