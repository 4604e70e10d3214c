package soft

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
)

// mayUseIWARP reports whether the options leave the choice to us, and set nothing that only UDP has.
func mayUseIWARP(opts provider.Options) bool {
	return opts.Wire == provider.WireAuto && !opts.NoIWARP && opts.MTU == 0 && opts.Tap == nil
}

// udpOptions returns the options for the connection manager, which has only the UDP wires.
func udpOptions(opts provider.Options) provider.Options {
	if opts.Wire == provider.WireAuto && opts.NoRoCE {
		opts.Wire = provider.WireDirect
	}
	return opts
}

// Listen implements [provider.Provider].
func (p *Provider) Listen(addr netip.AddrPort, opts provider.Options) (provider.Listener, error) {
	if opts.Wire == provider.WireIWARP {
		ln, err := p.tcp.Listen(addr, opts)
		if err != nil {
			return nil, err
		}
		return &tcpListener{ln, p, opts, netip.AddrPortFrom(addr.Addr(), ln.Port())}, nil
	}
	for tries := 1; ; tries++ {
		udp, err := p.manager.Bind(addr, connect.Options{Options: udpOptions(opts)})
		if err != nil {
			return nil, err
		}
		var ln provider.Listener = &udpListener{udp, p, opts}
		if mayUseIWARP(opts) {
			mayRetry := addr.Port() == 0 && tries < provider.TriesForAnyPort
			tcp, err := p.listenBeside(udp.Addr(), opts, mayRetry)
			switch {
			case err == nil:
				udp.Redirector, ln = tcp, provider.Merge(ln, tcp)
			case errors.Is(err, provider.ErrAddrInUse) && mayRetry:
				_ = udp.Close()
				continue
			default:
				opts.Warn(fmt.Sprintf("this listener has only the wires on UDP, as it cannot open a TCP port: %v", err))
			}
		}
		if err := udp.Listen(); err != nil {
			_ = ln.Close()
			return nil, err
		}
		return ln, nil
	}
}

// listenBeside opens the TCP port of a listener whose UDP port is addr's. Unless the program
// asks, that has another number: the program may want this one for a server of its own.
func (p *Provider) listenBeside(addr netip.AddrPort, opts provider.Options, mayRetry bool) (*tcpListener, error) {
	if opts.ListenTCP {
		ln, err := p.tcp.Listen(addr, opts)
		if err == nil || mayRetry {
			return &tcpListener{ln, p, opts, addr}, err
		}
		// Package serve knows this warning by its first words, and tests that.
		opts.Warn(fmt.Sprintf("iWARP devices cannot reach this listener, and others only if UDP gets through: %v", err))
	}
	ln, err := p.tcp.ListenForOffers(addr, opts)
	return &tcpListener{ln, p, opts, addr}, err
}
