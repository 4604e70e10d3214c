package udp

import (
	"context"
	"net/netip"
)

// A Network is this package's functions as an interface, so that a test can replace the system's.
type Network interface {
	OpenGroup(addr netip.AddrPort, n int) ([]Socket, error)
	NewPoller() (Poller, error)
	Route(from Source, dst netip.Addr) (Path, error)
	Knock(ctx context.Context, from Source, dst netip.AddrPort, size int) error
}

// System returns the operating system's network. Its sockets ask for [Config.Refusals].
func System(cfg Config) Network {
	cfg.Refusals = true
	return system{cfg}
}

type system struct{ cfg Config }

func (s system) OpenGroup(addr netip.AddrPort, n int) ([]Socket, error) {
	return OpenGroup(addr, s.cfg, n)
}
func (s system) NewPoller() (Poller, error)                    { return NewPoller(s.cfg) }
func (system) Route(from Source, dst netip.Addr) (Path, error) { return from.Route(dst) }

func (system) Knock(ctx context.Context, from Source, dst netip.AddrPort, size int) error {
	return from.Knock(ctx, dst, size)
}
