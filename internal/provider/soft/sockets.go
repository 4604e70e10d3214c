package soft

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// sockets is a device's engines, by the address that each is bound to. One that
// dialers share is filed under port 0.
type sockets struct {
	cfg       udp.Config
	onMessage func(route, *wire.Message)

	mu      sync.Mutex
	engines map[netip.AddrPort]*engine
}

// A lease keeps an engine running, and a tap on it.
type lease struct {
	engine *engine
	tap    *tap
}

func (s *sockets) init(cfg udp.Config, onMessage func(route, *wire.Message)) {
	s.cfg, s.onMessage, s.engines = cfg, onMessage, make(map[netip.AddrPort]*engine)
}

// leaseDialer returns the socket that direct dials from local share.
func (s *sockets) leaseDialer(local netip.Addr, see func([]byte)) (lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaseLocked(netip.AddrPortFrom(local, 0), true, see)
}

// lease returns the socket at addr. Port 0 always makes a new one.
func (s *sockets) lease(addr netip.AddrPort, see func([]byte)) (lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaseLocked(addr, addr.Port() != 0, see)
}

// leaseRoCE returns a socket on UDP 4791 at the first of locals that can be had.
// A wildcard socket that we hold already serves them all.
func (s *sockets) leaseRoCE(locals []netip.Addr, see func([]byte)) (held lease, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if all := netip.AddrPortFrom(wildcard(locals[0]), wire.Port); s.engines[all] != nil {
		return s.leaseLocked(all, true, see)
	}
	for _, local := range locals {
		if held, err = s.leaseLocked(netip.AddrPortFrom(local, wire.Port), true, see); !errors.Is(err, provider.ErrAddrInUse) {
			break
		}
	}
	return held, err
}

func (s *sockets) leaseLocked(addr netip.AddrPort, shared bool, see func([]byte)) (lease, error) {
	e := s.engines[addr]
	if e == nil || !shared {
		socket, err := s.open(addr)
		if err != nil {
			return lease{}, err
		}
		if !shared {
			addr = socket.Addr()
		}
		e = startEngine(socket, s, addr)
		s.engines[addr] = e
	}
	e.leases.Add(1)
	return lease{e, e.taps.add(see)}, nil
}

func (s *sockets) open(addr netip.AddrPort) (udp.Socket, error) {
	socket, err := udp.Open(addr, s.cfg)
	switch {
	case errors.Is(err, udp.ErrInUse):
		return nil, &portError{addr}
	case err != nil:
		return nil, err
	case addr.Port() == wire.Port && !socket.Caps().KnownHeader:
		_ = socket.Close()
		return nil, fmt.Errorf("%w: standard RoCE over IPv4 needs control of the IP header, "+
			"which this system does not give; use IPv6 or the direct wire form", provider.ErrUnsupported)
	}
	return socket, nil
}

// A portError looks up the port's holder only if somebody reads it.
type portError struct{ addr netip.AddrPort }

func (*portError) Unwrap() error { return provider.ErrAddrInUse }

func (e *portError) Error() string {
	return fmt.Sprintf("%v: UDP port %d is held by %s", provider.ErrAddrInUse, e.addr.Port(), udp.Holder(e.addr))
}

func wildcard(like netip.Addr) netip.Addr {
	if like.Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// share returns another lease like l, which must be held.
func (l lease) share() lease {
	l.engine.leases.Add(1)
	l.engine.taps.retain(l.tap)
	return l
}

func (l lease) release() {
	e := l.engine
	e.taps.release(l.tap)
	s := e.owner
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.leases.Add(-1) == 0 {
		delete(s.engines, e.filedAs)
		e.close()
	}
}
