package iwarp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// An operation is a request, and what the model says must come of it.
type operation struct {
	work.Request
	local, want []byte // want is what a fetch finds
	messages    int    // how many receives are complete once it is
}

// A program posts random work at one end of a simulated connection.
type program struct {
	*script
	rng      *rand.Rand
	peer     *program
	model    []byte // the peer's memory, once all that is posted has run
	posted   []operation
	messages []operation // those that take a receive
	inbox    [][]byte
	wire     []byte // on the way to the peer
	open     opcode // of an unfinished message, or opcodes
}

func (p *program) scatter(b []byte) (segments [][]byte) {
	for range p.rng.IntN(4) {
		n := p.rng.IntN(len(b) + 1)
		segments, b = append(segments, b[:n]), b[n:]
	}
	return append(segments, b)
}

func (o *operation) overlaps(other *operation) bool {
	return !o.Op.IsSend() && !other.Op.IsSend() &&
		o.RemoteAddr < other.RemoteAddr+uint64(len(other.local)) && other.RemoteAddr < o.RemoteAddr+uint64(len(o.local))
}

func (p *program) postRandom(last bool) {
	ops := []work.Opcode{work.Write, work.Send, work.Read, work.WriteImm, work.SendImm, work.FetchAdd, work.CompareSwap}
	if !p.conn.extended() {
		ops = ops[:3]
	}
	o := operation{Request: work.Request{Op: ops[p.rng.IntN(len(ops))], RKey: sim.Key, Value: p.rng.Uint64()}}
	size := p.rng.IntN(len(p.model) >> (2 * p.rng.IntN(6)))
	at := p.rng.IntN(len(p.model) - max(size, atomicSize))
	if o.Op.IsAtomic() {
		size, at = atomicSize, at&^7
	}
	o.RemoteAddr, o.local = sim.Base+uint64(at), make([]byte, size)
	o.Flags = work.Flags(p.rng.Uint32()) & (work.Signaled | work.Solicited | work.Lazy)
	if last {
		o.Flags |= work.Signaled
	}
	// Without a fence, a READ may see what later requests do.
	for _, earlier := range p.posted[len(p.posted)-p.conn.Outstanding():] {
		if earlier.Op == work.Read && earlier.overlaps(&o) {
			o.Flags |= work.Fence
		}
	}
	remote := p.model[at:][:size]
	if o.Op.Fetches() {
		o.want = bytes.Clone(remote)
	} else {
		_, _ = rand.NewChaCha8([32]byte{byte(o.Value), byte(o.Value >> 8)}).Read(o.local)
	}
	switch order := binary.NativeEndian; {
	case o.Op.IsWrite():
		copy(remote, o.local)
	case o.Op == work.FetchAdd:
		order.PutUint64(remote, order.Uint64(remote)+o.Value)
	case o.Op == work.CompareSwap:
		if o.Compare = order.Uint64(remote) ^ o.Value&1; o.Value&1 == 0 {
			order.PutUint64(remote, o.Value)
		}
	}
	if o.Op == work.SendImm || o.Op == work.WriteImm {
		o.Imm = p.rng.Uint32()
	}
	if o.Op.IsSend() || o.Op == work.WriteImm {
		p.messages = append(p.messages, o)
	}
	o.messages = len(p.messages)
	p.posted = append(p.posted, o)
	p.postRequest(o.Request, p.scatter(o.local)...)
}

// checkSend runs at the moment of the completion, which between Verbena ends means that the request has landed.
func (p *program) checkSend(c work.Completion) {
	o := &p.posted[c.ID]
	landed := p.conn.extended() || o.Op.Fetches()
	if c != (work.Completion{ID: c.ID, Op: o.Op, Len: uint32(len(o.local))}) || landed && len(p.peer.Receives) < o.messages {
		p.Fatalf("%+v completes as %+v, after %d receives", o.Request, c, len(p.peer.Receives))
	}
	if o.Op.Fetches() && !bytes.Equal(o.local, o.want) {
		p.Fatalf("%+v has fetched other data", o.Request)
	}
	overwritten := slices.ContainsFunc(p.posted[c.ID+1:], func(later operation) bool { return later.overlaps(o) })
	if landed && o.Op.IsWrite() && !overwritten && !bytes.HasPrefix(p.peer.Memory[o.RemoteAddr-sim.Base:], o.local) {
		p.Fatalf("%+v has not landed", o.Request)
	}
}

func (p *program) checkReceive(c work.Completion) {
	id := len(p.Receives) - 1
	o := &p.peer.messages[id]
	want := work.Completion{ID: uint64(id), Op: work.Recv, Len: uint32(len(o.local)), Imm: o.Imm, Solicited: o.Flags&work.Solicited != 0}
	if o.Op != work.Send {
		want.With = work.WithImm
	}
	if o.Op == work.WriteImm {
		want.Op = work.RecvWriteImm
	} else if !bytes.HasPrefix(p.inbox[id], o.local) {
		p.Fatalf("receive %d has other data", id)
	}
	if c != want {
		p.Fatalf("received %+v, want %+v", c, want)
	}
}

func (p *program) transmit() {
	data := p.fill()
	p.wire = append(p.wire, data...)
	for _, f := range splitFrames(data) {
		seg := parse(f)
		if !p.conn.extended() && (seg.op > opTerminate || p.open != opcodes && seg.op != p.open) {
			p.Fatalf("a foreign peer gets opcode %d, with %d unfinished", seg.op, p.open)
		}
		if p.open = opcodes; seg.more {
			p.open = seg.op
		}
	}
}

// step does one thing, and reports whether there is anything left to do. No keepalive runs, so
// a lost wake-up leaves work unfinished.
func (p *program) step(requests int) (busy bool) {
	owesReceive, hasInput := len(p.inbox) < len(p.peer.messages), len(p.peer.wire) > 0 && !p.conn.Paused()
	p.now = p.now.Add(10 * time.Microsecond)
	switch choice := p.rng.IntN(8); {
	case choice == 0 && len(p.posted) < requests:
		p.postRandom(len(p.posted) == requests-1)
	case choice == 1 && owesReceive:
		buf := make([]byte, len(p.peer.messages[len(p.inbox)].local)+p.rng.IntN(2))
		p.inbox = append(p.inbox, buf)
		p.postRecv(p.scatter(buf)...)
	case choice == 2 && p.conn.HasOutput():
		p.transmit()
	case choice > 2 && hasInput:
		n := 1 + p.rng.IntN(len(p.peer.wire))>>p.rng.IntN(10)
		p.feed(p.peer.wire[:n])
		p.peer.wire = p.peer.wire[n:]
	case p.now >= p.conn.AckDeadline():
		p.conn.FlushAck()
	default:
		return len(p.posted) < requests || owesReceive || hasInput || p.conn.HasOutput() || p.conn.AckDeadline() != mono.Never
	}
	return true
}

// startAt moves every counter to n, as if that much had happened.
func (s *script) startAt(n uint32) {
	c := s.conn
	c.req.retired, c.req.sent, c.req.acked, c.req.credits, c.req.creditsUsed = n, n, n, n, n
	c.resp.executed, c.resp.consumed, c.control.executedTold, c.control.creditsTold, s.posted = n, n, n, n, n
	for q := range queues {
		c.expectedMSN[q], c.out.nextMSN[q] = n, n
	}
}

func TestSimulation(t *testing.T) {
	for seed := range uint64(240) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { simulate(t, seed) })
	}
}

func simulate(t *testing.T, seed uint64) {
	const requests = 60
	rng := rand.New(rand.NewPCG(seed, 0))
	size, segmentSize := memorySize, 60+rng.IntN(1500)
	if seed%5 == 0 {
		size, segmentSize = 3*MaxFrame, segmentSize*int(seed%2)
	}
	var ends [2]*program
	for i := range ends {
		s := newEnd(t, reads(1+rng.IntN(4)), func(cfg *Config) {
			if cfg.Dialer, cfg.CRC, cfg.SegmentSize = i == 0, seed%7 != 0, segmentSize; seed%3 == 0 {
				cfg.Hello, cfg.Ready = nil, ReadyByWrite
			}
		})
		p := &program{script: s, rng: rng, model: make([]byte, size), open: opcodes}
		s.Memory, s.direct = make([]byte, size), rng.IntN(2) == 0
		start := []uint32{0, 1<<31 - 9, 1<<32 - 9, 1<<32 - 1}[seed%4]
		s.startAt(start)
		s.OnComplete = func(c work.Completion, receive bool) {
			if receive {
				c.ID = uint64(uint32(c.ID) - start)
				p.checkReceive(c)
			} else {
				p.checkSend(c)
			}
		}
		ends[i] = p
	}
	a, b := ends[0], ends[1]
	a.peer, b.peer = b, a
	for busy := true; busy; {
		busy = a.step(requests)
		busy = b.step(requests) || busy
	}
	for _, p := range ends {
		var want, got []uint64
		for id, o := range p.posted {
			if o.Flags&work.Signaled != 0 {
				want = append(want, uint64(id))
			}
		}
		for _, c := range p.Sends {
			got = append(got, c.ID)
		}
		if !slices.Equal(got, want) || len(p.peer.Receives) != len(p.messages) || p.conn.Failed() {
			t.Fatalf("completed %v, want %v; %d of %d messages arrived; %v", got, want, len(p.peer.Receives), len(p.messages), p.Failures)
		}
		if !bytes.Equal(p.peer.Memory, p.model) {
			t.Error("the memory differs from the model")
		}
	}
}
