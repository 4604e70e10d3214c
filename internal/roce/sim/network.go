// Package sim runs the protocol over faulty links in virtual time. A seed fixes
// everything that happens, so a failure can be replayed.
package sim

import (
	"bytes"
	"container/heap"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const traceLines = 60

// A Link is a network link's delay, rate and faults. Each fault is a probability per packet.
type Link struct {
	Delay                             time.Duration
	Loss, Duplicate, Reorder, Corrupt float64
	// Rate, in bits per second, queues trains at their sender. Each arrives whole.
	Rate float64
	// Queue, if not zero, is how many bytes may wait for Rate, as at a router. Packets then
	// leave one by one, and those that find it full are dropped.
	Queue int
	// Swap makes a packet arrive just after the next, if that is on its way in time.
	Swap float64
	// DropTrains loses every train of more than one packet, as some drivers do.
	DropTrains bool
}

// A Network joins nodes by one kind of link, which may be changed as it runs.
type Network struct {
	Link Link

	form      wire.Form
	random    *rand.Rand
	now       mono.Time
	nodes     []*Node
	inTransit transitHeap
	sent      uint64
	batch     wire.Batch
	trace     []traced
}

// A Node is one socket's worth of queue pairs.
type Node struct {
	Addr       netip.AddrPort
	Scheduler  rc.Scheduler
	QueuePairs map[uint32]*rc.QP

	busyUntil mono.Time
	latest    *transit // of those that it sent
}

// New returns a network with no nodes.
func New(seed uint64, form wire.Form, link Link) *Network {
	return &Network{Link: link, form: form, random: rand.New(rand.NewPCG(seed, 0)), now: mono.Time(time.Hour)}
}

// Now returns the virtual time.
func (n *Network) Now() mono.Time { return n.now }

// AddNode adds a node at addr.
func (n *Network) AddNode(addr netip.Addr) *Node {
	node := &Node{Addr: netip.AddrPortFrom(addr, wire.Port), QueuePairs: make(map[uint32]*rc.QP)}
	n.nodes = append(n.nodes, node)
	return node
}

// NewPath returns a path for queue pairs from one node to another.
func (n *Network) NewPath(from, to *Node, window int) *rc.Path {
	return rc.NewPath(wire.NewFlow(n.form, from.Addr, to.Addr, 64), window)
}

// RunUntil runs until done reports true, and returns true, or until limit has passed.
func (n *Network) RunUntil(limit time.Duration, done func() bool) bool {
	end := n.now.Add(limit)
	for !done() {
		next := end
		for _, node := range n.nodes {
			n.transmit(node)
			next = min(next, node.Scheduler.Deadline())
		}
		if len(n.inTransit) > 0 {
			next = min(next, n.inTransit[0].arrives)
		}
		if n.now = max(n.now, next); n.now >= end {
			return done()
		}
		for len(n.inTransit) > 0 && n.inTransit[0].arrives <= n.now {
			f, _ := heap.Pop(&n.inTransit).(*transit)
			n.deliver(f)
		}
		for _, node := range n.nodes {
			node.Scheduler.Expire(n.now)
		}
	}
	return true
}

// RunFor runs for d.
func (n *Network) RunFor(d time.Duration) { n.RunUntil(d, func() bool { return false }) }

func (n *Network) transmit(node *Node) {
	for node.Scheduler.HasOutput() {
		node.Scheduler.Fill(n.now, &n.batch)
		for _, train := range n.batch.Trains() {
			packets := bytes.Join(train.Parts, nil)
			if n.Link.DropTrains && len(packets) > train.Stride {
				continue
			}
			node.busyUntil = max(node.busyUntil, n.now)
			if n.Link.Queue == 0 {
				node.busyUntil += n.timeFor(len(packets))
			}
			for packet := range slices.Chunk(packets, train.Stride) {
				if n.Link.Queue == 0 || n.enqueue(node, packet) {
					n.launch(node, train.Flow, packet)
				}
			}
		}
		n.batch.Reset()
	}
}

func (n *Network) timeFor(bytes int) mono.Time {
	if n.Link.Rate == 0 {
		return 0
	}
	return mono.Time(float64(8*bytes) / n.Link.Rate * float64(time.Second))
}

// enqueue reports whether the queue had room.
func (n *Network) enqueue(node *Node, packet []byte) bool {
	leaves := node.busyUntil + n.timeFor(len(packet))
	if leaves-n.now > n.timeFor(n.Link.Queue) {
		n.note("dropped", node.Addr, packet)
		return false
	}
	node.busyUntil = leaves
	return true
}

func (n *Network) launch(node *Node, flow *wire.Flow, packet []byte) {
	happens := func(p float64) bool { return p > 0 && n.random.Float64() < p }
	for again := true; again; again = happens(n.Link.Duplicate) {
		if happens(n.Link.Loss) {
			n.note("lost", flow.Src, packet)
			continue
		}
		n.sent++
		f := &transit{arrives: node.busyUntil.Add(n.Link.Delay), order: n.sent, src: flow.Src, dst: flow.Dst, packet: packet}
		if happens(n.Link.Reorder) {
			f.arrives += mono.Time(1 + n.random.Int64N(int64(4*n.Link.Delay+1)))
		}
		if happens(n.Link.Corrupt) {
			f.packet = slices.Clone(packet)
			f.packet[n.random.IntN(len(packet))] ^= 1 << n.random.IntN(8)
		}
		if before := node.latest; before != nil && before.arrives > n.now && before.dst == f.dst && happens(n.Link.Swap) {
			before.packet, f.packet = f.packet, before.packet
		}
		node.latest = f
		heap.Push(&n.inTransit, f)
	}
}

func (n *Network) deliver(f *transit) {
	node := n.nodes[slices.IndexFunc(n.nodes, func(node *Node) bool { return node.Addr == f.dst })]
	flow := wire.NewFlow(n.form, f.src, f.dst, 1)
	var p wire.Packet
	if p.Parse(f.packet) {
		if _, ok := flow.Check(f.packet, 0); ok && node.QueuePairs[p.DestQP] != nil {
			n.note("arrived", f.src, f.packet)
			node.QueuePairs[p.DestQP].Receive(n.now, &p)
			return
		}
	}
	n.note("discarded", f.src, f.packet)
}

type traced struct {
	at     mono.Time
	event  string
	src    netip.AddrPort
	packet []byte
}

func (n *Network) note(event string, src netip.AddrPort, packet []byte) {
	n.trace = append(n.trace[max(0, len(n.trace)-traceLines):], traced{n.now, event, src, packet})
}

// Trace describes the latest packets.
func (n *Network) Trace() string {
	var b strings.Builder
	for _, t := range n.trace {
		var p wire.Packet
		p.Parse(t.packet)
		fmt.Fprintf(&b, "%12v %v %s: %v\n", t.at.Sub(mono.Time(time.Hour)), t.src.Addr(), t.event, &p)
	}
	return b.String()
}

// A transit is a packet in flight.
type transit struct {
	arrives  mono.Time
	order    uint64 // keeps packets that arrive together in the order of sending
	src, dst netip.AddrPort
	packet   []byte
}

// A transitHeap orders packets by arrival time.
type transitHeap []*transit

func (f *transitHeap) Len() int      { return len(*f) }
func (f *transitHeap) Swap(i, j int) { (*f)[i], (*f)[j] = (*f)[j], (*f)[i] }

func (f *transitHeap) Less(i, j int) bool {
	a, b := (*f)[i], (*f)[j]
	return a.arrives < b.arrives || a.arrives == b.arrives && a.order < b.order
}

func (f *transitHeap) Push(x any) {
	added, _ := x.(*transit)
	*f = append(*f, added)
}

func (f *transitHeap) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
