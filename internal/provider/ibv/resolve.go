//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
)

// forcedByHand lets tests take that path on ports that have an address.
func forcedByHand() bool { return os.Getenv("VERBENA_VERBS") == "byhand" }

// Resolve implements [provider.Provider]. It uses the connection manager where IP
// leads to the peer through a port, and else connects a named device by hand.
func (Provider) Resolve(ctx context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	if peer.Addr().IsMulticast() {
		return nil, errors.New("a multicast address cannot be dialed")
	}
	ports, err := usablePorts(opts.Device)
	if err != nil {
		return nil, err
	}
	up, err := activeAmong(ports)
	if err != nil {
		return nil, err
	}
	p, local, err := sourceFor(opts.Source.Addr, peer.Addr(), ports)
	if p != nil {
		if _, err := p.active(); err != nil {
			return nil, err
		}
	}
	// The connection manager takes the partition and the service level from the interface.
	byHand := forcedByHand() || opts.PartitionKey != 0 || opts.ServiceLevel != 0
	switch {
	case p != nil && (byHand || paths.recall([]*port{p}, peer, opts).kind == byhand.RoCEv1):
		if p.iwarp { // the route is for TCP, and another port for RDMA
			return dialByHand(ctx, up, peer, opts)
		}
		return dialByHand(ctx, []*port{p}, peer, opts)
	case p != nil:
		return newCMDialer(ctx, p, local, peer, opts)
	case err != nil && (opts.Device == "" || up[0].iwarp):
		return nil, err
	case opts.Device != "" || byHand:
		return dialByHand(ctx, up, peer, opts) // which needs no connection manager
	case opts.Source.Addr.IsValid():
		return nil, fmt.Errorf("%w: no RDMA device has the local address %v, and this machine has %s",
			unix.ENETUNREACH, opts.Source.Addr, describePorts(survey()))
	}
	return nil, fmt.Errorf("%w: the route to %v leaves by no RDMA device, and this machine has %s; "+
		"dial the peer's address on that network, or name a device with -d or Config.Device",
		unix.ENETUNREACH, peer.Addr(), describePorts(survey()))
}
