//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"net/netip"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

type eventChannel struct {
	raw    abi.EventChannel
	events *queue[*cmEvent]
}

type cmEvent struct {
	raw   abi.CMEvent
	owner *cmID // which cannot be destroyed until this is acknowledged
}

type cmID struct {
	raw            abi.CMID
	channel        *eventChannel
	port           *port
	local, remote  netip.AddrPort
	path           abi.PathRec
	listening      bool
	unacknowledged sync.WaitGroup

	peer      *cmID
	qp        *queuePair
	psn       uint32
	gidType   uint32 // the dialer's choice
	connected bool
}

func (w *World) createEventChannel() *abi.EventChannel {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &eventChannel{events: newQueue[*cmEvent](w)}
	c.raw.FD, w.objects[address(&c.raw)] = c.events.fd, c
	return &c.raw
}

func (w *World) destroyEventChannel(raw *abi.EventChannel) {
	w.mu.Lock()
	defer w.mu.Unlock()
	find[eventChannel](w, address(raw)).events.close()
	delete(w.objects, address(raw))
}

func (w *World) getCMEvent(raw *abi.EventChannel, event **abi.CMEvent) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.holdsCMEvents {
		return -1
	}
	e, ok := find[eventChannel](w, address(raw)).events.pop()
	if !ok {
		return -1
	}
	e.owner.unacknowledged.Add(1)
	*event, w.objects[address(&e.raw)] = &e.raw, e
	return 0
}

func (w *World) ackCMEvent(raw *abi.CMEvent) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	find[cmEvent](w, address(raw)).owner.unacknowledged.Done()
	delete(w.objects, address(raw))
	return 0
}

func (id *cmID) report(kind uint32, status int32, param abi.ConnParam) {
	id.channel.events.push(&cmEvent{abi.CMEvent{ID: &id.raw, Type: kind, Status: status, Conn: param}, id})
}

func (w *World) newID(channel *eventChannel) *cmID {
	id := &cmID{channel: channel, psn: w.next()}
	w.objects[address(&id.raw)], w.ids[id] = id, struct{}{}
	return id
}

func (w *World) createID(channel *abi.EventChannel, raw **abi.CMID, _ uintptr, _ uint32) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	*raw = &w.newID(find[eventChannel](w, address(channel))).raw
	return 0
}

// lockID locks the world for a function of librdmacm.
func (w *World) lockID(raw *abi.CMID) *cmID {
	w.mu.Lock()
	return find[cmID](w, address(raw))
}

func (w *World) destroyID(raw *abi.CMID) int32 {
	id := w.lockID(raw)
	if id.qp != nil && id.qp.released != nil { // destroy_cm_id waits for the end of a dial
		released := id.qp.released
		w.mu.Unlock()
		<-released
		w.mu.Lock()
	}
	w.forget(id)
	w.mu.Unlock()
	id.unacknowledged.Wait()
	return 0
}

func (w *World) forget(id *cmID) {
	delete(w.objects, address(&id.raw))
	delete(w.ids, id)
	w.hangUp(id)
	events := id.channel.events
	for _, e := range slices.Clone(events.events) {
		if e.raw.Listener == &id.raw {
			w.forget(find[cmID](w, address(e.raw.ID)))
		}
	}
	events.events = slices.DeleteFunc(events.events, func(e *cmEvent) bool { return e.owner == id })
}

func (w *World) setOption(raw *abi.CMID, level, name int32, value unsafe.Pointer, _ uintptr) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	switch {
	case level == abi.RDMA_OPTION_ID && name == abi.RDMA_OPTION_ID_TOS:
		id.path.TrafficClass = *(*uint8)(value)
	case level == abi.RDMA_OPTION_IB:
		id.findPath(uint32((*abi.PathData)(value).MTU & 0x3f))
	}
	return 0
}

func (w *World) bind(raw *abi.CMID, addr *abi.Sockaddr) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	return w.bindTo(id, addr.AddrPort())
}

func (w *World) bindTo(id *cmID, addr netip.AddrPort) int32 {
	p := w.portAt(addr.Addr())
	switch {
	case p == nil && !addr.Addr().IsUnspecified():
		return failed(unix.ENODEV)
	case addr.Port() == 0:
		addr = netip.AddrPortFrom(addr.Addr(), uint16(20000+w.next()%10000))
	case w.listenerAt(addr) != nil:
		return failed(unix.EADDRINUSE)
	}
	id.place(p, addr)
	return 0
}

func (id *cmID) place(p *port, local netip.AddrPort) {
	id.port, id.local, id.raw.Local = p, local, *abi.NewSockaddr(local)
	if p != nil {
		id.raw.Context, id.raw.Port = &p.card.context, p.number
	}
}

func (w *World) listenerAt(addr netip.AddrPort) *cmID {
	for id := range w.ids {
		ip := id.local.Addr()
		if id.listening && id.local.Port() == addr.Port() && (ip == addr.Addr() || ip.IsUnspecified() && ip.Is4() == addr.Addr().Is4()) {
			return id
		}
	}
	return nil
}

func (w *World) listen(raw *abi.CMID, _ int32) int32 {
	w.lockID(raw).listening = true
	w.mu.Unlock()
	return 0
}

func (w *World) resolveAddr(raw *abi.CMID, local, remote *abi.Sockaddr, _ int32) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	if w.bindTo(id, local.AddrPort()) != 0 {
		return -1
	}
	id.remote, id.raw.Remote = remote.AddrPort(), *remote
	id.report(abi.RDMA_CM_EVENT_ADDR_RESOLVED, 0, abi.ConnParam{})
	return 0
}

func (w *World) resolveRoute(raw *abi.CMID, _ int32) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	id.findPath(id.port.mtu())
	return 0
}

func (id *cmID) findPath(mtu uint32) {
	const roceLifetime = 16 // CMA_IBOE_PACKET_LIFETIME
	if !id.port.card.iwarp {
		id.path.MTU, id.path.Lifetime, id.raw.Path = uint8(mtu), roceLifetime, &id.path
	}
	id.report(abi.RDMA_CM_EVENT_ROUTE_RESOLVED, 0, abi.ConnParam{})
}
