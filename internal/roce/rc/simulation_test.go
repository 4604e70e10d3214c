package rc_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const memorySize = 24 << 10

var seeds = flag.Int("seeds", 40, "how many simulations to run on each kind of link")

// An end is one queue pair in a simulation.
type end struct {
	*sim.Host
	qp *rc.QP
}

// A world is two nodes, joined by any number of connections.
type world struct {
	*sim.Network
	nodes [2]*sim.Node
	paths [2]*rc.Path
}

func newWorld(seed uint64, link sim.Link, window int) *world {
	addrs := [][2]string{{"192.0.2.1", "192.0.2.2"}, {"2001:db8::1", "2001:db8::2"}}[seed%2]
	w := &world{Network: sim.New(seed, wire.Form(seed/2%2), link)}
	for i, addr := range addrs {
		w.nodes[i] = w.AddNode(netip.MustParseAddr(addr))
	}
	w.paths = [2]*rc.Path{w.NewPath(w.nodes[0], w.nodes[1], window), w.NewPath(w.nodes[1], w.nodes[0], window)}
	return w
}

func (w *world) connect(cfg rc.Config, memory int) (ends [2]end) {
	cfg.RemoteQP, cfg.RNRRetries, cfg.Timeout = uint32(2+len(w.nodes[0].QueuePairs)), rc.RetryForever, timeout
	for i, node := range w.nodes {
		host := sim.NewHost(memory)
		ends[i] = end{host, rc.NewQP(cfg.RemoteQP, host, &node.Scheduler, w.paths[i], cfg)}
		node.QueuePairs[cfg.RemoteQP] = ends[i].qp
		ends[i].qp.StartKeepalive(w.Now(), true, nil)
		cfg.LocalPSN, cfg.RemotePSN = cfg.RemotePSN, cfg.LocalPSN
	}
	return ends
}

// A workload is random operations from one end to the other, and what a model
// that executes each once and in order says must come of them.
type workload struct {
	from, to end
	random   *rand.Rand
	model    []byte // the target's memory after all that has been posted
	ops      []expectation
	arrivals []expectation
	offered  int // receives posted
	errors   []string
}

type expectation struct {
	op       work.Opcode
	imm      uint32
	length   int
	segments [][]byte
	want     []byte
	memory   []byte // what the target must hold when an arrival completes
}

func (l *workload) bytes(n int) []byte {
	b := make([]byte, n+8)
	for i := 0; i < n; i += 8 {
		binary.LittleEndian.PutUint64(b[i:], l.random.Uint64())
	}
	return b[:n]
}

// split cuts b into up to three segments.
func (l *workload) split(b []byte) (segments [][]byte) {
	for range l.random.IntN(3) {
		if len(b) > 1 {
			cut := 1 + l.random.IntN(len(b)-1)
			segments, b = append(segments, b[:cut]), b[cut:]
		}
	}
	return append(segments, b)
}

func (l *workload) post(mtu int) {
	kinds := []work.Opcode{work.Write, work.WriteImm, work.Send, work.SendImm, work.Read, work.FetchAdd, work.CompareSwap}
	sizes := []int{0, 1, 13, mtu - 1, mtu, mtu + 1, 3 * mtu, l.random.IntN(memorySize)}
	e := expectation{op: kinds[l.random.IntN(len(kinds))], imm: l.random.Uint32(), length: sizes[l.random.IntN(len(sizes))]}
	if e.op.IsAtomic() {
		e.length = 8
	}
	offset := l.random.IntN(memorySize-e.length+1) &^ 7
	target := l.model[offset:][:e.length]
	r := work.Request{
		ID: uint64(len(l.ops)), Op: e.op, Flags: work.Signaled | work.Lazy*work.Flags(l.random.IntN(2)),
		RemoteAddr: sim.Base + uint64(offset), RKey: sim.Key, Imm: e.imm, Value: l.random.Uint64(),
	}
	// Without a fence, a READ may see what later operations write.
	if last := len(l.ops) - 1; last >= 0 && l.ops[last].op == work.Read && e.op != work.Read {
		r.Flags |= work.Fence
	}
	local := l.bytes(e.length)
	e.segments, e.want = l.split(local), slices.Clone(local)
	if e.op.Fetches() {
		e.want = slices.Clone(target)
	}
	switch e.op {
	case work.Write, work.WriteImm:
		copy(target, local)
	case work.FetchAdd:
		binary.NativeEndian.PutUint64(target, binary.NativeEndian.Uint64(target)+r.Value)
	case work.CompareSwap:
		miss := uint64(l.random.IntN(2))
		if r.Compare = binary.NativeEndian.Uint64(target) + miss; miss == 0 {
			binary.NativeEndian.PutUint64(target, r.Value)
		}
	}
	if e.op.IsSend() || e.op == work.WriteImm {
		arrival := e
		arrival.segments, arrival.memory = l.split(make([]byte, e.length)), slices.Clone(l.model)
		l.arrivals = append(l.arrivals, arrival)
	}
	l.ops = append(l.ops, e)
	l.from.qp.PostSend(&r, sim.Buffers(e.segments...), work.Success)
}

func (l *workload) offer() {
	if l.offered < len(l.arrivals) {
		l.to.PostRecv(uint64(l.offered), l.arrivals[l.offered].segments...)
		l.offered++
	}
}

func (l *workload) checkSend(c work.Completion) {
	i := len(l.from.Sends) - 1
	if e := l.ops[i]; c.Status != work.Success || c.ID != uint64(i) || !bytes.Equal(bytes.Join(e.segments, nil), e.want) {
		l.errors = append(l.errors, fmt.Sprintf("operation %d (%v of %d bytes) completed wrongly: %+v", i, e.op, e.length, c))
	}
	// The buffer is the program's again, and nothing of it may be sent after this.
	for _, segment := range l.ops[i].segments {
		clear(segment)
	}
}

func (l *workload) checkReceive(c work.Completion) {
	i := len(l.to.Receives) - 1
	e := l.arrivals[i]
	switch hasImm := e.op != work.Send; {
	case c.Status != work.Success || c.ID != uint64(i) || int(c.Len) != e.length,
		(c.With == work.WithImm) != hasImm || hasImm && c.Imm != e.imm,
		(c.Op == work.RecvWriteImm) != (e.op == work.WriteImm),
		e.op.IsSend() && !bytes.Equal(bytes.Join(e.segments, nil), e.want):
		l.errors = append(l.errors, fmt.Sprintf("receive %d (%v of %d bytes) completed wrongly: %+v", i, e.op, e.length, c))
	case !bytes.Equal(l.to.Memory, e.memory):
		l.errors = append(l.errors, fmt.Sprintf("at receive %d, memory is not that of the operations before it", i))
	}
}

func (l *workload) done() bool { return len(l.from.Sends) == len(l.ops) }

func newWorkloads(ends [2]end, random *rand.Rand) (loads [2]*workload) {
	for i := range ends {
		loads[i] = &workload{from: ends[i], to: ends[1-i], random: random, model: make([]byte, memorySize)}
	}
	for i, e := range ends {
		e.OnComplete = func(c work.Completion, receive bool) {
			if receive {
				loads[1-i].checkReceive(c)
			} else {
				loads[i].checkSend(c)
			}
		}
	}
	return loads
}

// simulate runs mixed work both ways on several connections that share a path.
func simulate(t *testing.T, seed uint64, link sim.Link) (total rc.Stats) {
	random := rand.New(rand.NewPCG(seed, 1))
	w := newWorld(seed, link, 16<<10<<random.IntN(5))
	mtu := wire.MinMTU << random.IntN(5)
	var loads []*workload
	for range 1 + random.IntN(3) {
		reads := 1 << random.IntN(5)
		pair := newWorkloads(w.connect(rc.Config{
			MTU: mtu, InitiatorDepth: reads, ResponderResources: reads, RNRDelayCode: 6, LazyAcks: random.IntN(2) == 0,
			LocalPSN: psn(-random.IntN(40)), RemotePSN: psn(-random.IntN(40)), // both wrap early on
		}, memorySize), random)
		loads = append(loads, pair[:]...)
	}
	for range 12 {
		for _, l := range loads {
			for range random.IntN(8) {
				l.post(mtu)
			}
			for range random.IntN(6) { // at times too few
				l.offer()
			}
		}
		w.RunFor(time.Duration(random.IntN(2000)) * time.Microsecond)
	}
	for _, l := range loads {
		for range l.arrivals {
			l.offer()
		}
	}
	finished := w.RunUntil(time.Minute, func() bool { return !slices.ContainsFunc(loads, func(l *workload) bool { return !l.done() }) })
	w.RunFor(time.Second) // late duplicates must do nothing
	for _, l := range loads {
		switch {
		case len(l.errors) > 0 || len(l.from.Failures) > 0:
			t.Fatalf("seed %d: %v %v\n%s", seed, l.errors[:min(1, len(l.errors))], l.from.Failures, w.Trace())
		case !finished || len(l.to.Receives) != len(l.arrivals):
			t.Fatalf("seed %d: %d of %d operations completed\n%s", seed, len(l.from.Sends), len(l.ops), w.Trace())
		case !bytes.Equal(l.to.Memory, l.model):
			t.Fatalf("seed %d: the target's memory is not the model's", seed)
		}
		total.Retransmits += l.from.qp.Stats.Retransmits
		total.Timeouts += l.from.qp.Stats.Timeouts
		total.RNRs += l.from.qp.Stats.RNRs
	}
	return total
}

func TestEveryOperationHappensOnceInOrder(t *testing.T) {
	const delay = 20 * time.Microsecond
	for name, link := range map[string]sim.Link{
		"clean":       {Delay: delay},
		"loss":        {Delay: delay, Loss: 0.05},
		"heavy loss":  {Delay: delay, Loss: 0.25},
		"duplication": {Delay: delay, Duplicate: 0.2},
		"reordering":  {Delay: delay, Reorder: 0.1},
		"swaps":       {Delay: delay, Swap: 0.1, Duplicate: 0.02},
		"short queue": {Delay: delay, Rate: 10e6, Queue: 16 << 10, Swap: 0.02},
		"corruption":  {Delay: delay, Corrupt: 0.05},
		"everything":  {Delay: delay, Loss: 0.03, Duplicate: 0.03, Reorder: 0.05, Corrupt: 0.02},
		"no trains":   {Delay: delay, DropTrains: true},
		"slow":        {Delay: delay, Rate: 100e6, Loss: 0.01},
		"far away":    {Delay: 10 * time.Millisecond, Loss: 0.01, Duplicate: 0.01, Reorder: 0.02},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var total rc.Stats
			for seed := range uint64(*seeds) {
				stats := simulate(t, seed, link)
				total.Retransmits += stats.Retransmits
				total.Timeouts += stats.Timeouts
				total.RNRs += stats.RNRs
			}
			if total.RNRs == 0 && link.Delay == delay {
				t.Error("no receiver was ever behind, so RNR went untested")
			}
			if lossy := link.Loss+link.Corrupt > 0; lossy && total.Timeouts == 0 || name == "clean" && total.Timeouts > 0 {
				t.Errorf("%d timeouts", total.Timeouts)
			}
		})
	}
}
