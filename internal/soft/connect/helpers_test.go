package connect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

const (
	// ms is also the network's one-way delay, and the unit of the times in transcripts.
	ms          = time.Millisecond
	peerTimeout = 10 * time.Second
)

var (
	clientAddr = netip.MustParseAddr("192.0.2.1")
	service    = netip.MustParseAddrPort("192.0.2.2:7000")
)

// A world is a network in virtual time, with a client and a server process on two hosts.
type world struct {
	*udptest.Network
	t              *testing.T
	start          time.Time
	client, server *node
	nodes          []*node
	checked        int // datagrams
}

// inWorld runs test, closes what it made, and checks that nothing is left.
func inWorld(t *testing.T, name string, form provider.Wire, test func(*testing.T, *world)) {
	run := func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{Network: udptest.NewNetwork(ms), t: t, start: time.Now()}
			w.client, w.server = w.newNode(clientAddr, form), w.newNode(service.Addr(), form)
			defer w.close()
			test(t, w)
		})
	}
	if name == "" {
		run(t)
	} else {
		t.Run(name, run)
	}
}

func onBothWires(t *testing.T, test func(*testing.T, *world)) {
	inWorld(t, "direct", provider.WireDirect, test)
	inWorld(t, "roce", provider.WireRoCE, test)
}

func (w *world) close() {
	synctest.Wait()
	for _, n := range w.nodes {
		for _, ln := range n.bound {
			expect.OK(w.t, ln.Close())
		}
		for _, e := range n.allEnds() {
			e.Close(false)
			expect.OK(w.t, e.qp.Close())
		}
	}
	time.Sleep(max(pathMTULife, answerMemory) + time.Second)
	synctest.Wait()
	for _, n := range w.nodes {
		n.wantEmpty()
	}
}

// until runs everything up to and including that millisecond.
func (w *world) until(millis int) {
	time.Sleep(time.Until(w.start.Add(time.Duration(millis) * ms)))
	synctest.Wait()
}

func (w *world) millis(t time.Time) int { return int(t.Sub(w.start) / ms) }

func messageIn(d udptest.Datagram) (m wire.Message, ok bool) {
	var p wire.Packet
	if d.Knock || !p.Parse(d.Data) || !p.Op.IsDatagram() {
		return m, false
	}
	return wire.ParseMessage(&p)
}

// nameOf gives a datagram's word in a transcript.
func nameOf(d udptest.Datagram) (name string) {
	var p wire.Packet
	switch m, ok := messageIn(d); {
	case d.Knock:
		name = "knock"
	case ok && m.Kind == wire.MRA && m.Subject == wire.AboutOther:
		name = "ping"
	case ok:
		name = map[wire.Kind]string{
			wire.REQ: "REQ", wire.REP: "REP", wire.RTU: "RTU", wire.MRA: "MRA", wire.REJ: "REJ", wire.DREQ: "DREQ", wire.DREP: "DREP",
			wire.SIDRREQ: "lookup", wire.SIDRREP: "answer",
		}[m.Kind]
	case p.Parse(d.Data) && p.Op == wire.Ack:
		name = "ACK"
	case len(p.Payload) == 0:
		name = "empty"
	default:
		name = "full"
	}
	if d.Dst.Port() == wire.Port {
		name += "/roce"
	}
	return name
}

// wantSent checks the datagrams since it was last called, or only those with one of the
// names. Knocks count only if they are named. Those of one instant are in alphabetical order.
func (w *world) wantSent(want string, names ...string) {
	w.t.Helper()
	sent := w.Sent()[w.checked:]
	w.checked += len(sent)
	slices.SortStableFunc(sent, func(a, b udptest.Datagram) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(nameOf(a), nameOf(b))) })
	var words []string
	for _, d := range sent {
		if name := nameOf(d); slices.Contains(names, name) || names == nil && !d.Knock {
			words = append(words, fmt.Sprint(w.millis(d.At), " ", name))
		}
	}
	if got := strings.Join(words, ", "); got != want {
		w.t.Errorf("sent %s\nwant %s", got, want)
	}
}

// messages returns those of one kind so far.
func (w *world) messages(kind wire.Kind) (all []wire.Message) {
	for _, d := range w.Sent() {
		if m, ok := messageIn(d); ok && m.Kind == kind {
			all = append(all, m)
		}
	}
	return all
}

// drop loses every datagram with one of the names.
func (w *world) drop(names ...string) {
	w.SetFilter(func(d udptest.Datagram) bool { return slices.Contains(names, nameOf(d)) })
}

// dropFirst loses the next n datagrams with that name.
func (w *world) dropFirst(n int, name string) {
	w.SetFilter(func(d udptest.Datagram) bool {
		if nameOf(d) != name {
			return false
		}
		n--
		return n >= 0
	})
}

// connect returns the ends of a connection that is established at 5 ms.
func (w *world) connect() (dialer, listener *end) {
	w.server.listen((*end).accept)
	dialer = w.client.dial()
	w.until(5)
	listener = w.server.end(0)
	dialer.want("4 ConnectResponse")
	listener.want("5 Established")
	w.checked = len(w.Sent())
	return dialer, listener
}

// A node is a process with a device. Its fields apply to what it does next.
type node struct {
	*Manager
	*udptest.Process
	w          *world
	opts       Options
	params     ConnParams
	target     netip.AddrPort // where it listens or dials
	onResponse func(*end)
	bound      []*Listener

	testMu   sync.Mutex // guards the rest, and the ends' events
	ends     []*end
	warnings []string
}

func (w *world) newNode(addr netip.Addr, form provider.Wire) *node {
	n := &node{Process: w.NewProcess(addr), w: w, target: service, onResponse: (*end).establish}
	n.Manager = NewManager(device.New(n.Process, udptest.NewClock()))
	n.opts.Options = provider.Options{Wire: form, PeerTimeout: peerTimeout, Warn: n.warn}
	w.nodes = append(w.nodes, n)
	return n
}

func (n *node) warn(message string) {
	n.testMu.Lock()
	defer n.testMu.Unlock()
	n.warnings = append(n.warnings, message)
}

func (n *node) wantEmpty() {
	n.w.t.Helper()
	open := n.Sockets()
	n.locked(func() {
		if len(n.handshakes)+len(n.requests)+len(n.peers)+len(n.listeners)+len(n.pathMTUs)+len(n.lookups)+len(open) > 0 {
			n.w.t.Errorf("%v still has %d handshakes, %d requests, %d peers, %d listeners, %d path MTUs, %d lookups and the sockets %v",
				n.Addr, len(n.handshakes), len(n.requests), len(n.peers), len(n.listeners), len(n.pathMTUs), len(n.lookups), open)
		}
	})
}

func (n *node) wantHandshakes(want int) {
	n.w.t.Helper()
	n.locked(func() {
		if got := len(n.handshakes); got != want {
			n.w.t.Errorf("%v has %d handshakes, want %d", n.Addr, got, want)
		}
	})
}

func (n *node) bind() *Listener {
	n.w.t.Helper()
	ln := expect.Value(n.Bind(n.target, n.opts))(n.w.t)
	n.bound = append(n.bound, ln)
	return ln
}

// listen gives each request to handle. With nil, they wait for next.
func (n *node) listen(handle func(*end)) *Listener {
	n.w.t.Helper()
	ln := n.bind()
	expect.OK(n.w.t, ln.Listen())
	if handle != nil {
		go func() {
			for e := n.next(ln); e != nil; e = n.next(ln) {
				handle(e)
			}
		}()
	}
	return ln
}

func (n *node) next(ln *Listener) *end {
	id, err := ln.Next()
	if err != nil {
		return nil
	}
	e := n.newEnd()
	e.ID = id
	id.Notify(e.notify)
	return e
}

func (n *node) dial() *end {
	n.w.t.Helper()
	route := expect.Value(n.Resolve(n.target, n.opts.Options))(n.w.t)
	route.Local = netip.AddrPortFrom(route.Local.Addr(), 1234)
	e := n.newEnd()
	id := expect.Value(n.Dial(route, e.params, n.opts, e.notify))(n.w.t)
	n.testMu.Lock()
	defer n.testMu.Unlock()
	e.ID = id
	return e
}

func (n *node) allEnds() []*end {
	n.testMu.Lock()
	defer n.testMu.Unlock()
	return slices.Clone(n.ends)
}

func (n *node) end(i int) *end {
	n.w.t.Helper()
	ends := n.allEnds()
	if i >= len(ends) {
		n.w.t.Fatalf("%v has only %d IDs", n.Addr, len(ends))
	}
	return ends[i]
}

// An end is an ID, its queue pair and its events.
type end struct {
	*ID
	node   *node
	pd     *device.PD
	qp     *device.QP
	params ConnParams
	events []string // that want has not seen
	last   Event
}

func (n *node) newEnd() *end {
	cq := device.NewCQ(func() {})
	cfg := device.QPConfig{Type: device.RC, SendCQ: cq, RecvCQ: cq, SendDepth: 4, RecvDepth: 4, SendSegments: 1, RecvSegments: 1}
	e := &end{node: n, pd: n.device.NewPD(), params: n.params}
	e.qp = expect.Value(e.pd.NewQP(cfg))(n.w.t)
	e.params.QP = e.qp.Number()
	n.testMu.Lock()
	defer n.testMu.Unlock()
	n.ends = append(n.ends, e)
	return e
}

func (e *end) notify(event Event) {
	e.node.testMu.Lock()
	defer e.node.testMu.Unlock()
	name := []string{"ConnectResponse", "Established", "Rejected", "Unreachable", "Disconnected"}[event.Type]
	e.events, e.last = append(e.events, fmt.Sprint(e.node.w.millis(time.Now()), " ", name)), event
	if event.Type == ConnectResponse && e.node.onResponse != nil {
		go e.node.onResponse(e)
	}
}

// want checks the events since it was last called, and returns the latest.
func (e *end) want(events string) Event {
	e.node.w.t.Helper()
	e.node.testMu.Lock()
	defer e.node.testMu.Unlock()
	if got := strings.Join(e.events, ", "); got != events {
		e.node.w.t.Errorf("%v had the events %q (%v), want %q", e.node.Addr, got, e.last.Err, events)
	}
	e.events = nil
	return e.last
}

func (e *end) path() provider.ConnInfo {
	e.node.w.t.Helper()
	attr, valid := e.QPAttr()
	if !valid {
		e.node.w.t.Fatalf("%v has no connection", e.node.Addr)
	}
	return attr.Path.Info
}

// The steps below ignore errors, as the peer may have withdrawn. The events show that.
func (e *end) connectQP() {
	if attr, valid := e.QPAttr(); valid {
		_ = e.qp.Connect(attr.Path, shard.ConnConfig{
			RemoteQP: attr.Peer.QP, SendPSN: attr.SendPSN, RecvPSN: attr.RecvPSN, MTU: attr.Path.Info.MTU, Timeout: peerTimeout,
		})
	}
}

func (e *end) accept() {
	e.connectQP()
	e.acceptWithoutQP()
}

func (e *end) acceptWithoutQP() { _ = e.Accept(e.params) }

func (e *end) establish() {
	e.connectQP()
	_ = e.Establish()
}

func (e *end) reject() {
	_ = e.Reject(wire.ReasonProgram, []byte("full"))
	e.Close(false)
}

func (*end) ignore() {}

// closedAt gives the time at which Close's channel closed.
func (e *end) closedAt(peerSilent bool) int {
	<-e.Close(peerSilent)
	return e.node.w.millis(time.Now())
}
