// Package connect is the software device's connection manager, shaped after librdmacm: an
// [ID] takes steps that never block, and reports what follows as events.
//
// One lock, Manager.mu, guards everything here. It comes before every lock of the device.
package connect

import (
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

// twinDelay is how long a REP may draw no sign of life before its request's twin, the same
// request on the other wire form, is answered too. A firewall may be dropping the REP.
const twinDelay = 500 * time.Millisecond

// A Manager gives a device's connection messages to handshakes and listeners.
type Manager struct {
	device *device.Device
	ports  *roceudp.Table
	guid   uint64 // tells this process from an earlier one at its address

	mu         sync.Mutex
	handshakes map[uint32]*handshake // by our communication ID
	requests   map[requestKey]*handshake
	peers      map[netip.AddrPort]*peer
	listeners  []*Listener
	pathMTUs   map[pathMTUKey]*pathMTU
	lookups    map[lookupKey]*lookup
	answers    int // how many of those have had their reply
}

// A requestKey is the same for the repeats of a REQ. Its twin's differs only in the form.
type requestKey struct {
	guid uint64
	qp   uint32
	psn  wire.PSN
	form wire.Form
}

func keyOf(req *wire.Message, form wire.Form) requestKey {
	return requestKey{req.GUID, req.QP, req.StartPSN, form}
}

func otherForm(form wire.Form) wire.Form { return wire.RoCE + wire.Direct - form }

// NewManager returns the one connection manager of d, which has no sockets yet.
func NewManager(d *device.Device) *Manager {
	const localGUID = 0x02 << 56 // locally administered, as in a MAC address
	m := &Manager{
		device: d, ports: d.Ports, guid: localGUID | roceudp.Random()>>8,
		handshakes: make(map[uint32]*handshake), requests: make(map[requestKey]*handshake),
		peers: make(map[netip.AddrPort]*peer), pathMTUs: make(map[pathMTUKey]*pathMTU), lookups: make(map[lookupKey]*lookup),
	}
	d.Ports.OnMessage = func(via roceudp.Route, msg *wire.Message, refused bool) {
		m.locked(func() { m.handle(via, msg, refused) })
	}
	return m
}

// GUID returns the number by which peers tell this process from others.
func (m *Manager) GUID() uint64 { return m.guid }

func (m *Manager) now() mono.Time { return m.ports.Clock.Now() }

func (m *Manager) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// A timer runs a function under the manager's lock.
type timer struct {
	*time.Timer
	f func()
}

func (m *Manager) after(wait time.Duration, f func()) *timer {
	t := &timer{f: f}
	t.Timer = time.AfterFunc(wait, func() { m.locked(func() { t.f() }) })
	return t
}

// stop also drops the function, which may be waiting for the lock. Go may keep a stopped
// timer until its time, and the function would keep a closed connection's memory. t may be nil.
func (t *timer) stop() {
	if t != nil {
		t.Stop()
		t.f = func() {}
	}
}

func randomPSN() wire.PSN { return wire.NewPSN(uint32(roceudp.Random() & wire.MaxQP)) }

func (m *Manager) handle(via roceudp.Route, msg *wire.Message, refused bool) {
	if refused {
		if h := m.handshakes[msg.LocalID]; h != nil && h.route.Remote == via.Remote && h.conn.Sent(msg) {
			h.portClosed()
		}
		return
	}
	h := m.handshakes[msg.RemoteID]
	if msg.Kind == wire.REQ {
		h = m.repeated(msg, via.Form)
	}
	switch {
	case msg.Kind == wire.SIDRREQ:
		m.takeLookup(via, msg)
	case h == nil && msg.Kind == wire.REQ:
		m.request(via, msg)
	case h == nil:
		via.CountDropped(false)
		if answer, ok := cm.AnswerStray(msg, m.guid); ok {
			via.SendMessage(&answer)
		}
	case h.route.Socket == via.Socket && h.route.IsPeer(via.Remote):
		h.heard = true
		h.conn.Handle(msg)
		h.update()
		h.peer.heard(h)
	case msg.Kind != wire.REQ:
		via.CountDropped(true)
	}
}

// repeated returns the handshake that covers a REQ, or nil if it is a new request.
func (m *Manager) repeated(req *wire.Message, form wire.Form) *handshake {
	if h := m.requests[keyOf(req, form)]; h != nil {
		return h
	}
	if h := m.requests[keyOf(req, otherForm(form))]; h != nil && h.conn.Unheard(m.now()) < twinDelay {
		return h
	}
	return nil
}

// DisconnectAll tells the peer of every ID that it is over, as the kernel does for a process
// that exits. It waits for no answers, and gives no events.
func (m *Manager) DisconnectAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.handshakes {
		h.conn.Reject(wire.Message{Reason: wire.ReasonProgram})
		h.conn.Disconnect(m.now())
		h.changed = func() {}
	}
	for _, l := range m.lookups {
		l.abandon()
	}
}
