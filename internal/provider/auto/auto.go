// Package auto chooses between the verbs and soft providers for each dial, and
// listens on both. It never falls back without saying so.
package auto

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// Verbs is what the choice needs of [ibv.Provider].
type Verbs interface {
	provider.Provider
	Ports() []ibv.Port
	Serves(local netip.Addr) (bool, error)
}

// A Provider implements [provider.Provider] with the two that it holds.
type Provider struct {
	Soft  provider.Provider
	Verbs Verbs

	warnedIdle, warnedTap, warnedTLS sync.Once
}

// Resolve takes verbs when the route to peer leaves by an RDMA device.
func (p *Provider) Resolve(ctx context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	ports := p.Verbs.Ports()
	if len(ports) > 0 && opts.TLS != nil {
		if path, err := udp.Route(peer.Addr()); err == nil {
			p.warnOfEncryption(path.Local, opts)
		}
	}
	if len(ports) == 0 || opts.Wire.SoftOnly() {
		return p.Soft.Resolve(ctx, peer, opts)
	}
	path, err := udp.Route(peer.Addr())
	if err != nil {
		if i := slices.IndexFunc(ports, func(port ibv.Port) bool { return !port.Active }); i >= 0 {
			err = fmt.Errorf("%w (RDMA port %v is down)", err, ports[i])
		}
		return nil, err
	}
	served, err := p.Verbs.Serves(path.Local)
	if err != nil {
		return nil, suggestSoft(err)
	}
	if !served {
		p.warnOfIdleHardware(ports, peer.Addr(), opts)
		return p.Soft.Resolve(ctx, peer, opts)
	}
	p.warnOfBlindTap(opts)
	return Suggesting{p.Verbs}.Resolve(ctx, peer, opts)
}

func (p *Provider) warnOfIdleHardware(ports []ibv.Port, peer netip.Addr, opts provider.Options) {
	i := slices.IndexFunc(ports, func(port ibv.Port) bool { return port.Active && port.Hardware })
	if i < 0 {
		return
	}
	idle := ports[i]
	fix := fmt.Sprintf("use -d %v (Config.Device)", idle)
	if len(idle.Addrs) > 0 {
		fix = fmt.Sprintf("dial the peer's address on the network of %v, or %s", idle.Addrs[0], fix)
	}
	p.warnedIdle.Do(func() {
		opts.Warn(fmt.Sprintf("using the soft provider, as the route to %v leaves by no RDMA device; "+
			"for %v, which is active, %s", peer, idle, fix))
	})
}

// warnOfEncryption is for an end that would otherwise have used a device at that address.
func (p *Provider) warnOfEncryption(local netip.Addr, opts provider.Options) {
	if served, _ := p.Verbs.Serves(local); served {
		p.warnedTLS.Do(func() {
			opts.Warn("the key or certificate costs the hardware path: an RDMA device cannot encrypt, so this runs on TCP; " +
				"on a network that you trust, leave it out")
		})
	}
}

func (p *Provider) warnOfBlindTap(opts provider.Options) {
	if opts.Tap != nil {
		p.warnedTap.Do(func() {
			opts.Warn("the capture will miss connections on RDMA devices; use --provider soft to see every packet")
		})
	}
}
