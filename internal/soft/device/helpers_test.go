package device

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newDevice returns a device that must hold nothing when the test has ended.
func newDevice(t *testing.T, n *network) *Device {
	d := New(n, mono.System)
	t.Cleanup(func() {
		table := reflect.ValueOf(d.Ports).Elem()
		ports, qps := entries(table, "ports"), entries(table.FieldByName("numbers"), "cores")
		if sockets := int(n.open.Load()); sockets+ports+qps > 0 {
			t.Errorf("the device still has %d sockets, %d ports and %d queue pairs", sockets, ports, qps)
		}
	})
	return d
}

// entries returns the length of a private map in a struct whose mu guards it.
func entries(owner reflect.Value, name string) int {
	mu := (*sync.Mutex)(owner.FieldByName("mu").Addr().UnsafePointer())
	mu.Lock()
	defer mu.Unlock()
	return owner.FieldByName(name).Len()
}

const (
	programBase = 0x7000_0000_0000
	programQKey = 0x11111111
	everyRight  = work.LocalWrite | work.RemoteWrite | work.RemoteRead | work.RemoteAtomic

	toInit = SetState | SetPKeyIndex | SetPort
	toRTR  = SetState | SetAddress | SetMTU | SetRemoteQP | SetRecvPSN | SetMaxDestRdAtomic | SetMinRNRTimer
	toRTS  = SetState | SetSendPSN | SetTimeout | SetRetries | SetRNRRetries | SetMaxRdAtomic
)

// A program is what a verbs program sets up, on a device of its own as in a process.
type program struct {
	*testing.T
	addr     netip.Addr
	network  *network
	device   *Device
	pd       *PD
	memory   []byte
	mr       *MR
	cq       *CQ
	cqEvents chan struct{}
	events   chan Event
}

func newProgram(t *testing.T, addr netip.Addr) *program { return newProgramWith(t, addr, udp.Config{}) }

func newProgramWith(t *testing.T, addr netip.Addr, cfg udp.Config) *program {
	n := &network{Network: udp.System(cfg)}
	p := &program{
		T: t, addr: addr, network: n, device: newDevice(t, n), memory: make([]byte, 64<<10),
		cqEvents: make(chan struct{}, 64), events: make(chan Event, 64),
	}
	p.pd = p.device.NewPD()
	p.cq = NewCQ(func() { p.cqEvents <- struct{}{} })
	var err error
	p.mr, err = p.pd.Register(p.memory, programBase, everyRight)
	p.must(err)
	return p
}

// twoPrograms share one address.
func twoPrograms(t *testing.T) (a, b *program) {
	addr := udptest.OwnLoopback(t)
	return newProgram(t, addr), newProgram(t, addr)
}

func needManyLoopbacks(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's loopback addresses")
	}
}

func (p *program) must(err error) {
	p.Helper()
	expect.OK(p, err)
}

// newQP returns a queue pair in Init.
func (p *program) newQP(transport Type, srq *SRQ) *QP {
	p.Helper()
	qp, err := p.pd.NewQP(QPConfig{
		Type: transport, SendCQ: p.cq, RecvCQ: p.cq, SRQ: srq, SendDepth: 8, RecvDepth: 8, SendSegments: 2, RecvSegments: 2,
		MaxInline: 64, MTU: 1024, ByHand: true, Addresses: []netip.Addr{p.addr}, OnEvent: func(e Event) { p.events <- e },
	})
	p.must(err)
	p.Cleanup(func() { qp.Close() })
	p.init(qp)
	return qp
}

func (p *program) init(qp *QP) {
	p.Helper()
	mask := toInit | SetAccess
	if qp.cfg.Type == UD {
		mask = toInit | SetQKey
	}
	p.must(qp.Modify(Attr{State: Init, Port: 1, Access: everyRight, QKey: programQKey}, mask))
}

// The first PSN of every test's connections is just before the wrap.
const firstPSN = 0xfffffe

func (p *program) rtr(remote netip.Addr, number uint32) Attr {
	return Attr{
		State: RTR, Address: Address{Local: p.addr, Remote: remote}, MTU: 1024, RemoteQP: number,
		RecvPSN: firstPSN, MaxDestRdAtomic: 4, MinRNRTimer: 1,
	}
}

var rts = Attr{State: RTS, SendPSN: firstPSN, Timeout: 20, Retries: 7, RNRRetries: 7, MaxRdAtomic: 4}

func (p *program) connect(qp *QP, remote netip.Addr, number uint32) {
	p.Helper()
	p.must(qp.Modify(p.rtr(remote, number), toRTR))
	p.must(qp.Modify(rts, toRTS))
}

func connectPrograms(a, b *program) (qa, qb *QP) {
	a.Helper()
	qa, qb = a.newQP(RC, nil), b.newQP(RC, nil)
	a.connect(qa, b.addr, qb.Number())
	b.connect(qb, a.addr, qa.Number())
	return qa, qb
}

func (p *program) at(offset, length int) []provider.Segment {
	return []provider.Segment{{Addr: programBase + uint64(offset), Len: uint32(length), LKey: p.mr.LKey()}}
}

func signaled(id uint64, op work.Opcode, segments []provider.Segment) provider.SendRequest {
	return provider.SendRequest{Request: work.Request{ID: id, Op: op, Flags: work.Signaled}, Segments: segments}
}

// on aims a one-sided request at p's memory.
func (p *program) on(offset int, s provider.SendRequest) provider.SendRequest {
	s.RemoteAddr, s.RKey = programBase+uint64(offset), p.mr.RKey()
	return s
}

func (p *program) send(qp *QP, requests ...provider.SendRequest) {
	p.Helper()
	_, err := qp.PostSend(requests)
	p.must(err)
}

type receiver interface {
	PostRecv([]provider.RecvRequest) (int, error)
}

func (p *program) receive(on receiver, id uint64, segments []provider.Segment) {
	p.Helper()
	_, err := on.PostRecv([]provider.RecvRequest{{ID: id, Segments: segments}})
	p.must(err)
}

func (p *program) want(id uint64, status work.Status) work.Completion {
	p.Helper()
	var done [1]work.Completion
	p.eventually("a completion", func() bool { return p.cq.PollAndHandOver(done[:]) == 1 })
	if done[0].ID != id || done[0].Status != status {
		p.Fatalf("work %d ended with %q, want %d with %q", done[0].ID, done[0].Status, id, status)
	}
	return done[0]
}

func (p *program) eventually(what string, happened func() bool) {
	p.Helper()
	for deadline := time.Now().Add(20 * time.Second); !happened(); time.Sleep(50 * time.Microsecond) {
		if time.Now().After(deadline) {
			p.Fatalf("still waiting for %s", what)
		}
	}
}

func (p *program) wantEvent(want Event) {
	p.Helper()
	p.eventually("an event", func() bool { return len(p.events) > 0 })
	if got := <-p.events; got != want {
		p.Fatalf("event %d, want %d", got, want)
	}
}

func (p *program) wantNothing() {
	p.Helper()
	var done [1]work.Completion
	if n := p.cq.PollAndHandOver(done[:]); n+len(p.events) > 0 {
		p.Fatalf("unexpected: completions %+v and %d events", done[:n], len(p.events))
	}
}

func exchange(a, b *program, qa, qb *QP) {
	a.Helper()
	const size = 5000
	for i := range size {
		a.memory[i] = rand.N[byte](255)
	}
	b.receive(qb, 1, b.at(0, size))
	a.send(qa, b.on(size, signaled(2, work.Write, a.at(0, size))), signaled(3, work.Send, a.at(0, size)),
		b.on(size, signaled(4, work.Read, a.at(size, size))))
	for id := range uint64(3) {
		a.want(2+id, work.Success)
	}
	if got := b.want(1, work.Success); got.Len != size || got.QP != qb.Number() {
		a.Errorf("received %+v", got)
	}
	if !bytes.Equal(b.memory[:size], a.memory[:size]) || !bytes.Equal(a.memory[size:][:size], a.memory[:size]) {
		a.Error("the data changed on the way")
	}
	// These take the shards' locks, as the race detector cannot see that packets order things.
	a.device.Ports.FlushAcks()
	b.device.Ports.FlushAcks()
}

// processPort returns the UDP port that a queue pair number names. See internal/roce/PROTOCOL.md.
func processPort(number uint32) uint16 { return 0xf000 | uint16(number>>12&0xff) }
