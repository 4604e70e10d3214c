// Package auto chooses between the verbs and soft providers for each dial, and
// listens on both. It never falls back without saying so.
package auto

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
)

// Verbs is what the choice needs of [ibv.Provider].
type Verbs interface {
	provider.Provider
	Ports() []ibv.Port
	Serving(local netip.Addr) ([]ibv.Port, error)
}

// A Provider implements [provider.Provider] with the two that it holds.
type Provider struct {
	Soft  provider.Provider
	Verbs Verbs

	warnedIdle, warnedTap, warnedTLS sync.Once
}

// Resolve takes verbs when the route to peer, from the source if there is one, leaves by an RDMA device.
func (p *Provider) Resolve(ctx context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	ports := p.Verbs.Ports()
	if len(ports) > 0 && opts.TLS != nil {
		if path, err := opts.Source.Route(peer.Addr()); err == nil {
			p.warnOfEncryption(path.Local, opts)
		}
	}
	if len(ports) == 0 || opts.Wire.SoftOnly() {
		return p.Soft.Resolve(ctx, peer, opts)
	}
	path, err := opts.Source.Route(peer.Addr())
	if err != nil {
		if i := slices.IndexFunc(ports, func(port ibv.Port) bool { return !port.Active }); i >= 0 {
			err = fmt.Errorf("%w (RDMA port %v is down)", err, ports[i])
		}
		return nil, err
	}
	serving, err := p.Verbs.Serving(path.Local)
	if err != nil {
		return nil, suggestSoft(err)
	}
	if len(serving) == 0 {
		p.warnOfIdleHardware(ports, fmt.Sprintf("the soft provider, as the route to %v leaves by no RDMA device", peer.Addr()), opts)
		return p.Soft.Resolve(ctx, peer, opts)
	}
	if serving[0].Transport == ibv.IWARP { // often an onboard NIC, beside the card that was bought for this
		others := slices.DeleteFunc(slices.Clone(ports), func(port ibv.Port) bool { return port.Transport == ibv.IWARP })
		p.warnOfIdleHardware(others, fmt.Sprintf("%v, as the route to %v leaves by it", serving[0], peer.Addr()), opts)
	}
	p.warnOfBlindTap(opts)
	return Suggesting{p.Verbs}.Resolve(ctx, peer, opts)
}

func (p *Provider) warnOfIdleHardware(ports []ibv.Port, using string, opts provider.Options) {
	i := slices.IndexFunc(ports, func(port ibv.Port) bool {
		return port.Active && port.Hardware && (port.Transport != ibv.IWARP || len(port.Addrs) > 0)
	})
	if i < 0 || opts.Source.Addr.IsValid() { // the program has chosen its NIC
		return
	}
	idle := ports[i]
	var fixes []string
	if len(idle.Addrs) > 0 {
		fixes = append(fixes, fmt.Sprintf("dial the peer's address on the network of %v", idle.Addrs[0]))
	}
	if idle.Transport != ibv.IWARP { // which cannot connect by hand
		fixes = append(fixes, fmt.Sprintf("use -d %v (Config.Device)", idle))
	}
	p.warnedIdle.Do(func() {
		opts.Warn(fmt.Sprintf("using %s; for %v, which is active, %s", using, idle, strings.Join(fixes, ", or ")))
	})
}

// warnOfEncryption is for an end that would otherwise have used a device at that address.
func (p *Provider) warnOfEncryption(local netip.Addr, opts provider.Options) {
	if serving, err := p.Verbs.Serving(local); len(serving) > 0 && err == nil {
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
