package auto

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// triesForAnyPort allows for a port that is free on one provider and not on the other.
const triesForAnyPort = 8

// Listen listens on soft, and on verbs too if the machine has a device.
func (p *Provider) Listen(addr netip.AddrPort, opts provider.Options) (provider.Listener, error) {
	if addr.Addr().IsLoopback() || opts.Wire == provider.WireDirect || len(p.Verbs.Ports()) == 0 {
		return p.Soft.Listen(addr, opts)
	}
	served, err := p.Verbs.Serves(addr.Addr())
	if err != nil && !addr.Addr().IsUnspecified() {
		return nil, suggestSoft(err)
	}
	softOpts := opts
	if served || err != nil { // UDP 4791 is the device's, whether or not we can use the device
		if opts.Wire == provider.WireRoCE {
			return p.Verbs.Listen(addr, opts)
		}
		softOpts.Wire = provider.WireDirect
	}
	for tries := 1; ; tries++ {
		ln, err := p.listenOnBoth(addr, softOpts, opts, served)
		if addr.Port() != 0 || !errors.Is(err, provider.ErrAddrInUse) || tries == triesForAnyPort {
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
		return merge(soft, verbs), nil
	case served:
		_ = soft.Close()
		return nil, err
	}
	opts.Warn(fmt.Sprintf("listening on the soft provider only: %v", err))
	return soft, nil
}

// A merged listener yields the requests of several.
type merged struct {
	parts     []provider.Listener
	requests  chan provider.Endpoint
	closed    chan struct{}
	closeOnce sync.Once
	workers   sync.WaitGroup
}

func merge(parts ...provider.Listener) *merged {
	m := &merged{parts: parts, requests: make(chan provider.Endpoint), closed: make(chan struct{})}
	for _, part := range parts {
		m.workers.Go(func() { m.forward(part) })
	}
	return m
}

func (m *merged) forward(part provider.Listener) {
	for {
		request, err := part.Next()
		if err != nil {
			return
		}
		select {
		case m.requests <- request:
		case <-m.closed:
			_ = request.Close()
		}
	}
}

func (m *merged) Next() (provider.Endpoint, error) {
	select {
	case request := <-m.requests:
		return request, nil
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *merged) Addr() netip.AddrPort { return m.parts[0].Addr() }

func (m *merged) Providers() (names []string) {
	for _, part := range m.parts {
		names = append(names, part.Providers()...)
	}
	return names
}

func (m *merged) Close() (err error) {
	m.closeOnce.Do(func() {
		close(m.closed)
		for _, part := range m.parts {
			err = errors.Join(err, part.Close())
		}
		m.workers.Wait()
	})
	return err
}
