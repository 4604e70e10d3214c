package soft

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// backlog bounds the requests that await Next. More are dropped, and honest dialers repeat theirs.
const backlog = 256

type listener struct {
	device   *Device
	addr     netip.AddrPort
	onlyIPv6 bool // at the IPv6 wildcard
	opts     provider.Options
	leases   []lease
	requests chan *request

	warnedNarrow sync.Once
}

// Listen implements [provider.Provider].
func (d *Device) Listen(addr netip.AddrPort, opts provider.Options) (provider.Listener, error) {
	if err := checkWire(addr, opts); err != nil {
		return nil, err
	}
	ln := &listener{device: d, addr: addr, opts: opts, requests: make(chan *request, backlog)}
	err := ln.bind()
	if err == nil {
		err = ln.start()
	}
	if err != nil {
		ln.release()
		return nil, err
	}
	return ln, nil
}

func (ln *listener) bind() error {
	addr := ln.addr
	err := ln.bindOwnPort()
	// A port that is free for IPv4 may be taken for IPv6.
	for tries := 0; addr.Port() == 0 && errors.Is(err, provider.ErrAddrInUse) && tries < 8; tries++ {
		ln.release()
		ln.addr = addr
		err = ln.bindOwnPort()
	}
	if errors.Is(err, provider.ErrAddrInUse) {
		err = fmt.Errorf("%w; stop that, or choose another port", err)
	}
	return err
}

func (ln *listener) start() error {
	if err := ln.bindRoCE(); err != nil {
		return err
	}
	return ln.device.cm.add(ln)
}

// bindOwnPort takes the direct form's sockets. A listener for roce alone takes
// them too: that is what makes the port number its own.
func (ln *listener) bindOwnPort() error {
	locals := []netip.Addr{ln.addr.Addr()}
	if locals[0] == netip.IPv6Unspecified() && !ln.onlyIPv6 {
		locals = []netip.Addr{netip.IPv4Unspecified(), locals[0]}
	}
	for i, local := range locals {
		held, err := ln.device.sockets.leaseListener(netip.AddrPortFrom(local, ln.addr.Port()), ln.opts.Tap)
		if i > 0 && err != nil && !errors.Is(err, provider.ErrAddrInUse) {
			ln.addr = netip.AddrPortFrom(locals[0], ln.addr.Port())
			break // a machine without IPv6
		}
		if err != nil {
			return err
		}
		ln.leases = append(ln.leases, held)
		ln.addr = netip.AddrPortFrom(ln.addr.Addr(), held.engine.addr.Port())
	}
	return nil
}

// bindRoCE takes UDP 4791 wherever the listener has its own port.
func (ln *listener) bindRoCE() error {
	if ln.opts.Wire == provider.WireDirect {
		return nil
	}
	own := len(ln.leases)
	var failure error
	for _, direct := range ln.leases[:own] {
		held, err := ln.device.sockets.leaseRoCE([]netip.Addr{direct.engine.addr.Addr()}, ln.opts.Tap)
		if err == nil {
			ln.leases = append(ln.leases, held)
		} else if failure == nil || errors.Is(failure, provider.ErrUnsupported) { // report what can be mended
			failure = err
		}
	}
	switch some, unsupported := len(ln.leases) > own, errors.Is(failure, provider.ErrUnsupported); {
	case failure == nil:
	case unsupported && !some && ln.opts.Wire == provider.WireRoCE:
		return failure
	case unsupported:
		ln.opts.Warn("on this system, RoCE cards and rxe can reach a listener only over IPv6 with UDP checksums")
	case some:
		ln.opts.Warn(fmt.Sprintf("RoCE cards and rxe can reach this listener over one IP version only: %v", failure))
	case ln.opts.Wire == provider.WireRoCE:
		return fmt.Errorf("%w; standard RoCE has no other port, so stop that or use the direct wire form", failure)
	default:
		ln.opts.Warn(fmt.Sprintf("only Verbena's soft peers can reach this listener, not RoCE cards or rxe: %v", failure))
	}
	return nil
}

func (ln *listener) release() {
	for _, held := range ln.leases {
		held.release()
	}
	ln.leases = nil
}

func (ln *listener) Addr() netip.AddrPort { return ln.addr }

func (*listener) Providers() []string { return []string{"soft"} }

func (ln *listener) Next() (provider.Endpoint, error) {
	r, ok := <-ln.requests
	if !ok {
		return nil, net.ErrClosed
	}
	return r, nil
}

func (ln *listener) Close() error {
	if !ln.device.cm.remove(ln) {
		return nil
	}
	close(ln.requests)
	for r := range ln.requests {
		_ = r.Close()
	}
	ln.release()
	return nil
}

// serves returns the listener's lease on the way that req came, if req is for it.
func (ln *listener) serves(via route, req *wire.Message) (lease, bool) {
	i := slices.IndexFunc(ln.leases, func(held lease) bool { return held.engine.port == via.engine.port })
	if i < 0 {
		return lease{}, false
	}
	if via.engine.form == wire.Direct {
		// The socket says whose it is. The REQ may name a port that NAT has changed.
		return ln.leases[i], ln.opts.Wire != provider.WireRoCE
	}
	port, ok := req.Port()
	return ln.leases[i], ok && port == ln.addr.Port() && (ln.addr.Addr().IsUnspecified() ||
		ln.addr.Addr() == via.local && via.engine.mayReach(via.local, via.remote.Addr()))
}
