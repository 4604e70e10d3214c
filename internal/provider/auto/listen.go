package auto

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
)

// Listen listens on soft, and on verbs too if the machine has a device.
func (p *Provider) Listen(addr netip.AddrPort, opts provider.Options) (provider.Listener, error) {
	if opts.TLS != nil && !addr.Addr().IsLoopback() && len(p.Verbs.Ports()) > 0 {
		p.warnOfEncryption(addr.Addr(), opts)
	}
	if addr.Addr().IsLoopback() || opts.Wire.SoftOnly() {
		return p.Soft.Listen(addr, opts)
	}
	if len(p.Verbs.Ports()) == 0 {
		return p.Soft.Listen(addr, opts)
	}
	serving, err := p.Verbs.Serving(addr.Addr())
	if err != nil && !addr.Addr().IsUnspecified() {
		return nil, suggestSoft(err)
	}
	softOpts, served := opts, len(serving) > 0 && err == nil
	by := func(t ibv.Transport) bool {
		return slices.ContainsFunc(serving, func(port ibv.Port) bool { return port.Transport == t })
	}
	if by(ibv.RoCEv2) { // UDP 4791 is the device's, whether or not we can use the device
		if opts.Wire == provider.WireRoCE {
			return p.Verbs.Listen(addr, opts)
		}
		softOpts.NoRoCE = true
	}
	if served && by(ibv.IWARP) { // and so is the TCP port
		softOpts.ListenTCP = false
	}
	for tries := 1; ; tries++ {
		ln, err := p.listenOnBoth(addr, softOpts, opts, served)
		if addr.Port() != 0 || !errors.Is(err, provider.ErrAddrInUse) || tries == provider.TriesForAnyPort {
			return ln, err
		}
	}
}

// listenOnBoth settles for soft alone, with a warning, where no device serves the address.
func (p *Provider) listenOnBoth(addr netip.AddrPort, softOpts, opts provider.Options, served bool) (provider.Listener, error) {
	soft, err := p.Soft.Listen(addr, softOpts)
	if err != nil {
		return nil, err
	}
	verbs, err := p.Verbs.Listen(netip.AddrPortFrom(addr.Addr(), soft.Addr().Port()), opts)
	switch {
	case err == nil:
		p.warnOfBlindTap(opts)
		return provider.Merge(soft, verbs), nil
	case served:
		_ = soft.Close()
		return nil, err
	}
	opts.Warn(fmt.Sprintf("listening on the soft provider only: %v", err))
	return soft, nil
}
