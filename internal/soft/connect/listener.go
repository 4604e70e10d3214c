package connect

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// backlog bounds the requests that await Next. More are dropped, and honest dialers repeat theirs.
	backlog = 256
	// rejectionMemory is how long the repeat of a rejected REQ gets the same REJ, rather than
	// being a new request.
	rejectionMemory = time.Second
)

// A Listener holds a port number, as rdma_bind_addr(3) does, and may then listen. The number
// is a UDP port, so no other process can have it meanwhile. Its owner makes one call at a
// time, other than Next.
type Listener struct {
	manager  *Manager
	addr     netip.AddrPort
	opts     Options
	requests chan *ID
	warned   sync.Once // of a narrow link
	// Redirector, if it is set before Listen, sends on the dialers that allow it.
	Redirector Redirector

	// Once it is listening, the manager's lock guards the rest.
	leases    []roceudp.Lease
	listening bool
	rejected  map[*handshake]struct{}
}

// A Redirector is a listener's way in on another wire. The manager's lock is held for its methods.
type Redirector interface {
	// Offer returns the private data of a REJ that tells the way.
	Offer() []byte
	// Pending reports whether that queue pair's request has come that way, and is being decided.
	Pending(guid uint64, qp uint32) bool
}

// Bind takes addr, or a free port if it names none.
func (m *Manager) Bind(addr netip.AddrPort, opts Options) (*Listener, error) {
	if err := checkWire(addr, opts.Wire); err != nil {
		return nil, err
	}
	ln := &Listener{manager: m, opts: opts, requests: make(chan *ID, backlog), rejected: make(map[*handshake]struct{})}
	err := ln.bindOwnPort(addr)
	// A port that is free for IPv4 may be taken for IPv6.
	for tries := 0; addr.Port() == 0 && errors.Is(err, provider.ErrAddrInUse) && tries < 8; tries++ {
		ln.release()
		err = ln.bindOwnPort(addr)
	}
	if errors.Is(err, provider.ErrAddrInUse) {
		err = fmt.Errorf("%w; stop that, or choose another port", err)
	}
	if err == nil {
		err = ln.claim(opts.Shared)
	}
	if err != nil {
		ln.release()
		return nil, err
	}
	return ln, nil
}

func checkWire(service netip.AddrPort, form provider.Wire) error {
	if form == provider.WireDirect && service.Port() == wire.Port {
		return fmt.Errorf("%w: UDP port %d is standard RoCE's, and cannot carry the direct wire form; choose another",
			provider.ErrUnsupported, wire.Port)
	}
	return nil
}

// bindOwnPort takes the direct form's sockets. A listener for roce alone takes them too:
// that is what makes the port number its own.
func (ln *Listener) bindOwnPort(addr netip.AddrPort) error {
	ln.addr = addr
	locals := []netip.Addr{addr.Addr()}
	if locals[0] == netip.IPv6Unspecified() && !ln.opts.OnlyIPv6 {
		locals = []netip.Addr{netip.IPv4Unspecified(), locals[0]}
	}
	for i, local := range locals {
		held, err := ln.manager.ports.ListenerPort(netip.AddrPortFrom(local, ln.addr.Port()), ln.opts.Tap)
		if i > 0 && err != nil && !errors.Is(err, provider.ErrAddrInUse) {
			ln.addr = netip.AddrPortFrom(locals[0], ln.addr.Port())
			break // a machine without IPv6
		}
		if err != nil {
			return err
		}
		ln.leases = append(ln.leases, held)
		ln.addr = netip.AddrPortFrom(ln.addr.Addr(), held.Addr.Port())
	}
	return nil
}

// claim files ln, unless another listener of its port space has its sockets.
// Between different sockets the system decides.
func (ln *Listener) claim(shared bool) error {
	m := ln.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, other := range m.listeners {
		if other == ln || other.opts.Datagrams != ln.opts.Datagrams || shared && other.opts.Shared || !slices.ContainsFunc(other.leases, ln.holds) {
			continue
		}
		return fmt.Errorf("%w: this process already has port %d", provider.ErrAddrInUse, ln.addr.Port())
	}
	if ln.opts.Shared = shared; !slices.Contains(m.listeners, ln) {
		m.listeners = append(m.listeners, ln)
	}
	return nil
}

// holds reports whether l is on a port that ln has for its own number.
func (ln *Listener) holds(l roceudp.Lease) bool {
	return l.Addr.Port() == ln.addr.Port() && slices.ContainsFunc(ln.leases, func(own roceudp.Lease) bool { return own.SamePort(l.Socket) })
}

// Listen starts taking requests, on UDP 4791 too if that is allowed and free.
func (ln *Listener) Listen() error {
	if err := ln.claim(false); err != nil {
		return err
	}
	standard, err := ln.bindRoCE()
	ln.manager.locked(func() { ln.leases, ln.listening = append(ln.leases, standard...), err == nil })
	return err
}

// bindRoCE takes UDP 4791 wherever the listener has its own port.
func (ln *Listener) bindRoCE() (leases []roceudp.Lease, _ error) {
	if ln.opts.Wire == provider.WireDirect {
		return nil, nil
	}
	var failure error
	for _, direct := range ln.leases {
		held, err := ln.manager.ports.RoCEPort(ln.opts.Tap, direct.Addr.Addr())
		if err == nil {
			leases = append(leases, held)
		} else if failure == nil || errors.Is(failure, provider.ErrUnsupported) { // report what can be mended
			failure = err
		}
	}
	switch some, unsupported := len(leases) > 0, errors.Is(failure, provider.ErrUnsupported); {
	case failure == nil:
	case unsupported && !some && ln.opts.Wire == provider.WireRoCE:
		return nil, failure
	case unsupported:
		ln.opts.Warn("on this system, RoCE cards and rxe can reach a listener only over IPv6 with UDP checksums")
	case some:
		ln.opts.Warn(fmt.Sprintf("RoCE cards and rxe can reach this listener over one IP version only: %v", failure))
	case ln.opts.Wire == provider.WireRoCE:
		return nil, fmt.Errorf("%w; standard RoCE has no other port, so stop that or use the direct wire form", failure)
	default:
		ln.opts.Warn(fmt.Sprintf("only Verbena's soft peers can reach this listener, not RoCE cards or rxe: %v", failure))
	}
	return leases, nil
}

func (ln *Listener) release() {
	for _, held := range ln.leases {
		held.Release()
	}
	ln.leases = nil
}

// Addr returns the address, with its port.
func (ln *Listener) Addr() netip.AddrPort { return ln.addr }

// Next waits for a request. It returns net.ErrClosed after Close.
func (ln *Listener) Next() (*ID, error) {
	id, ok := <-ln.requests
	if !ok {
		return nil, net.ErrClosed
	}
	if path := id.attr.Path; path.MaxPayload != 0 {
		ln.warned.Do(func() { ln.opts.Warn(path.NarrowLinkAdvice()) })
	}
	return id, nil
}

// Close gives up the port. The IDs that Next returned go on.
func (ln *Listener) Close() error {
	m, open := ln.manager, false
	m.locked(func() {
		open, ln.listening = slices.Contains(m.listeners, ln), false
		m.listeners = slices.DeleteFunc(m.listeners, func(other *Listener) bool { return other == ln })
		for h := range ln.rejected {
			h.abandon()
		}
	})
	if open {
		close(ln.requests)
		for id := range ln.requests {
			id.Close(true)
		}
		ln.release()
	}
	return nil
}

// remember keeps a rejected handshake for a while, and reports whether it does. ln may be nil.
func (ln *Listener) remember(h *handshake) bool {
	if ln == nil || !ln.listening || len(ln.rejected) >= backlog {
		return false
	}
	ln.rejected[h] = struct{}{}
	h.nextStep = h.after(rejectionMemory, func() {
		delete(ln.rejected, h)
		h.abandon()
	})
	return true
}

// request takes a REQ that is not a repeat.
func (m *Manager) request(via roceudp.Route, req *wire.Message) {
	rej, _ := cm.AnswerStray(req, m.guid)
	switch ln := m.listenerFor(via, req); {
	case ln == nil:
		via.SendMessage(&rej)
	case ln.Redirector != nil && req.Extension.Redirectable:
		rej.Reason, rej.PrivateData = wire.ReasonRedirect, ln.Redirector.Offer()
		via.SendMessage(&rej)
	case ln.Redirector != nil && ln.Redirector.Pending(req.GUID, req.QP): // its answer is only slow
	case len(ln.requests) == backlog:
		via.CountDropped(false)
	case !ln.admit(via, req, &rej):
		via.SendMessage(&rej)
	}
}

// listenerFor returns nil if nothing listens for the request.
func (m *Manager) listenerFor(via roceudp.Route, req *wire.Message) *Listener {
	for _, ln := range m.listeners {
		if ln.opts.Datagrams == (req.Kind == wire.SIDRREQ) && ln.serves(via, req) {
			return ln
		}
	}
	return nil
}

func (ln *Listener) serves(via roceudp.Route, req *wire.Message) bool {
	switch port, ok := req.Port(); {
	case !ln.listening || !slices.ContainsFunc(ln.leases, func(held roceudp.Lease) bool { return held.SamePort(via.Socket) }):
		return false
	case via.Form == wire.Direct:
		// The socket says whose it is. The REQ may name a port that NAT has changed.
		return ln.opts.Wire != provider.WireRoCE
	default:
		return ok && port == ln.addr.Port() && (ln.addr.Addr().IsUnspecified() ||
			ln.addr.Addr() == via.Local && via.MayReach(via.Local, via.Remote.Addr()))
	}
}

// admit queues an acceptable REQ, or else puts the reason in rej.
func (ln *Listener) admit(via roceudp.Route, req, rej *wire.Message) bool {
	m, fromVerbena, linkMTU := ln.manager, req.Extension.Present(), wire.MaxMTU
	if route, err := m.ports.Network.Route(udp.Source{}, via.Remote.Addr()); err == nil {
		linkMTU = wire.FitMTU(route.MTU, route.Remote)
	}
	switch limit := ln.opts.CapMTU(linkMTU); {
	case via.Form == wire.Direct && !fromVerbena:
		rej.Reason = wire.ReasonUnsupported
		return false
	case req.Transport != 0:
		rej.Reason = wire.ReasonTransport
		return false
	// Verbena dials again with a lower MTU. Linux would give up, so it is accepted.
	case req.MTU == 0, linkMTU == 0, req.MTU > limit && fromVerbena:
		rej.Reason, rej.MTU = wire.ReasonInvalidMTU, limit
		return false
	}
	via.Tap = ln.opts.Tap
	h := m.newHandshake(via, nil)
	h.key, h.conn = keyOf(req, via.Form), cm.Incoming(*req, h.id, via.SendMessage)
	m.requests[h.key] = h

	path := &roceudp.Path{Info: ln.describe(via, req)}
	if req.MTU > linkMTU {
		path.MaxPayload = linkMTU
	}
	id := &ID{manager: m, opts: &ln.opts, listener: ln}
	id.adopt(h, path, randomPSN())
	ln.requests <- id
	return true
}

func (ln *Listener) describe(via roceudp.Route, req *wire.Message) provider.ConnInfo {
	info := via.Describe(req.MTU)
	info.Local = netip.AddrPortFrom(via.Local, ln.addr.Port())
	if via.Form == wire.RoCE {
		info.Remote = netip.AddrPortFrom(via.Remote.Addr(), req.Src.Port())
	}
	return info
}
