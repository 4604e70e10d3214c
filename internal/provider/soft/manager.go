package soft

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// A manager routes a device's connection messages to handshakes and listeners.
type manager struct {
	device *Device

	mu         sync.Mutex
	handshakes map[uint32]*handshake // by our communication ID
	requests   map[requestKey]*handshake
	peers      map[netip.AddrPort]*peerSocket
	listeners  []*listener
	bindings   []*Binding
	calls      map[callKey]*Call // those that know their peer's queue pair
	vigil      *time.Timer       // set while there are any
}

// twinPatience is how long a REP may go unheard before its request's twin is answered too.
const twinPatience = 500 * time.Millisecond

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

func (m *manager) init(d *Device) {
	m.device, m.handshakes, m.requests = d, make(map[uint32]*handshake), make(map[requestKey]*handshake)
	m.calls, m.peers = make(map[callKey]*Call), make(map[netip.AddrPort]*peerSocket)
}

func (m *manager) handle(in *inboundMessage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	via, msg := in.via, &in.Message
	if in.refused {
		m.messageRefused(via, msg)
		return
	}
	h := m.handshakes[msg.RemoteID]
	if msg.Kind == wire.REQ {
		h = m.incoming(msg, via.engine.form)
	}
	switch {
	case h == nil && msg.Kind == wire.REQ:
		m.request(via, msg)
	case h == nil:
		via.engine.count(&via.engine.stats.Stray)
		if answer, ok := cm.AnswerStray(msg, m.device.guid); ok {
			via.sendMessage(&answer)
		}
	case h.route.engine == via.engine && h.route.isPeer(via.remote):
		h.conn.Handle(msg)
		if h.call != nil {
			h.call.pinged = false
		}
		h.update()
		h.heardFrom()
	case msg.Kind != wire.REQ:
		via.engine.count(&via.engine.stats.WrongSender)
	}
}

// incoming returns the handshake that covers a REQ, or nil if it is a new request. A twin
// is new once the other form's REP seems not to get through. The dialer takes only one.
func (m *manager) incoming(req *wire.Message, form wire.Form) *handshake {
	if h := m.requests[keyOf(req, form)]; h != nil {
		return h
	}
	otherForm := wire.Direct
	if form == wire.Direct {
		otherForm = wire.RoCE
	}
	if h := m.requests[keyOf(req, otherForm)]; h != nil && h.conn.Unheard(mono.Now()) < twinPatience {
		return h
	}
	return nil
}

func (m *manager) add(ln *listener) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, other := range m.listeners {
		if other.leases[0].engine == ln.leases[0].engine {
			return fmt.Errorf("%w: this process already listens on port %d", provider.ErrAddrInUse, ln.addr.Port())
		}
	}
	m.listeners = append(m.listeners, ln)
	return nil
}

func (m *manager) remove(ln *listener) (found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.Index(m.listeners, ln)
	if i >= 0 {
		m.listeners = slices.Delete(m.listeners, i, i+1)
	}
	return i >= 0
}

// request takes a REQ that is not a repeat.
func (m *manager) request(via route, req *wire.Message) {
	rej, _ := cm.AnswerStray(req, m.device.guid)
	for _, ln := range m.listeners {
		held, ok := ln.serves(via, req)
		if !ok {
			continue
		}
		if len(ln.requests) == cap(ln.requests) {
			via.engine.count(&via.engine.stats.Stray)
			return
		}
		via.tap = held.tap
		if r := ln.admit(via, req, &rej); r != nil {
			ln.requests <- r
			return
		}
		break
	}
	via.sendMessage(&rej)
}
