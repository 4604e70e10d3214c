//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// A World is some hosts and their cables. It is the process's RDMA stack until the test ends, so
// such tests cannot run in parallel with any that uses the verbs provider.
type World struct {
	t testing.TB

	mu                                sync.Mutex
	cards                             []*card
	here                              *Host
	objects                           map[uintptr]any // by the address that the provider has
	counter                           uint32          // for keys and numbers
	regions                           map[uint32]*region
	qps                               map[uint32]*queuePair
	ids                               map[*cmID]struct{}
	busy                              map[*queuePair]struct{} // those with something on the wire
	stalled, untilRead, holdsCMEvents bool
	stale, resets                     int

	kick, over chan struct{}
	onCommand  atomic.Pointer[func(verb string)]
}

// current is for the functions that C calls, which can be made only once.
var current atomic.Pointer[World]

// A Card describes one adapter. Its name must be the only such in the world.
type Card struct {
	Name    string
	Profile Profile
	Ports   []Port
}

// A Port describes where a cable leads.
type Port struct {
	// Fabric names the network, and is empty for no cable. Each has a subnet manager of its own,
	// so all have the same LIDs and the same subnet prefix.
	Fabric     string
	InfiniBand bool
	// Addr is the port's IP address, if it has one. It is on loopback, where a dial leaves from 127.0.0.1.
	Addr  string
	PKeys []uint16 // the default is full membership of the default partition
}

// A Host is the cards of one machine.
type Host struct {
	world *World
	class fstest.MapFS
}

// New returns a world with no hosts, in which libibverbs is that of profile.
func New(t testing.TB, profile Profile) *World {
	t.Helper()
	w := &World{
		t: t, objects: make(map[uintptr]any), regions: make(map[uint32]*region), qps: make(map[uint32]*queuePair),
		ids: make(map[*cmID]struct{}), busy: make(map[*queuePair]struct{}), counter: 0x100,
		kick: make(chan struct{}, 1), over: make(chan struct{}),
	}
	functions := w.verbs()
	maps.Copy(functions, w.connectionManager())
	restore, err := ibv.Substitute(class{w}, profile.Library, functions)
	if err != nil {
		t.Skip(err)
	}
	current.Store(w)
	var network sync.WaitGroup
	network.Go(w.carry)
	t.Cleanup(func() {
		w.wantNothingLeft()
		close(w.over)
		network.Wait()
		restore()
		for _, c := range w.cards {
			c.async.close()
		}
	})
	return w
}

// Loopback returns a world whose one host has one Ethernet card, at 127.0.0.1.
func Loopback(t testing.TB, profile Profile) *World {
	t.Helper()
	w := New(t, profile)
	w.Host(Card{"card0", profile, []Port{{Fabric: "switch", Addr: "127.0.0.1"}}})
	return w
}

// Host adds a machine, and enters it.
func (w *World) Host(cards ...Card) *Host {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := &Host{world: w, class: make(fstest.MapFS)}
	for _, described := range cards {
		c := w.newCard(described)
		nodeType := "1: CA"
		if c.iwarp {
			nodeType = "4: RNIC"
		}
		h.put(nodeType, "%s/node_type", c.name)
		h.put("", "%s/device/vendor", c.name)
		for _, p := range c.ports {
			h.put(map[bool]string{true: "4: ACTIVE", false: "1: DOWN"}[p.Fabric != ""], "%s/ports/%d/state", c.name, p.number)
			h.put(map[bool]string{true: "InfiniBand", false: "Ethernet"}[p.InfiniBand], "%s/ports/%d/link_layer", c.name, p.number)
			for i, g := range p.gids {
				name := map[bool]string{true: "RoCE v2", false: "IB/RoCE v1"}[g.Type == abi.IBV_GID_TYPE_ROCE_V2]
				h.put(name, "%s/ports/%d/gid_attrs/types/%d", c.name, p.number, i)
			}
		}
	}
	w.here = h
	return h
}

func (h *Host) put(text, format string, args ...any) {
	h.class[fmt.Sprintf(format, args...)] = &fstest.MapFile{Data: []byte(text + "\n")}
}

// Enter makes h the machine on which listeners and dials begin.
func (h *Host) Enter() {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	h.world.here = h
}

// A class is /sys/class/infiniband on the host that was entered last.
type class struct{ w *World }

func (c class) Open(name string) (fs.File, error) {
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	return c.w.here.class.Open(name)
}

// Stall holds everything that is on the wire, or lets it go on.
func (w *World) Stall(stalled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stalled = stalled
	w.wake()
}

// StallUntilRead holds everything that is on the wire, until a READ is sent.
func (w *World) StallUntilRead() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stalled, w.untilRead = true, true
}

// HoldCMEvents makes the connection manager late with its events, or lets it go on.
func (w *World) HoldCMEvents(held bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holdsCMEvents = held
	for id := range w.ids {
		id.channel.events.notify()
	}
}

// ResetConnections ends every iWARP connection, as a peer's crash does.
func (w *World) ResetConnections() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, qp := range w.qps {
		if qp.peer != nil {
			w.fail(qp)
		}
	}
}

// Resets counts the iWARP connections that have ended abruptly.
func (w *World) Resets() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.resets
}

// RejectAsStale makes the connection manager reject the next n requests as stale connections.
func (w *World) RejectAsStale(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stale = n
}

// OnCommand has f called before each verb that a card's firmware carries out. It may block.
func (w *World) OnCommand(f func(verb string)) { w.onCommand.Store(&f) }

// command begins such a verb, and locks the world.
func (w *World) command(verb string) {
	if f := w.onCommand.Load(); f != nil {
		(*f)(verb)
	}
	w.mu.Lock()
}

// Connections returns the attributes of every queue pair that can send.
func (w *World) Connections() (attrs []abi.QPAttr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, qp := range w.qps {
		if qp.attr.State == abi.IBV_QPS_RTS {
			attrs = append(attrs, qp.attr)
		}
	}
	return attrs
}

func (w *World) next() uint32 {
	w.counter++
	return w.counter
}

func (w *World) portAt(addr netip.Addr) *port {
	for _, c := range w.cards {
		for _, p := range c.ports {
			if p.addr == addr {
				return p
			}
		}
	}
	return nil
}

// wantNothingLeft waits, because some objects are destroyed in the background.
func (w *World) wantNothingLeft() {
	w.GiveUpDials()
	left := make(map[string]int)
	for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(time.Millisecond) {
		clear(left)
		w.mu.Lock()
		for _, object := range w.objects {
			if _, forever := object.(*card); !forever {
				left[fmt.Sprintf("%T", object)]++
			}
		}
		w.mu.Unlock()
		if len(left) == 0 {
			return
		}
	}
	w.t.Errorf("the provider never destroyed %v", left)
}
