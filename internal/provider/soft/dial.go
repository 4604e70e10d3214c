package soft

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// Resolve implements [provider.Provider].
func (p *Provider) Resolve(_ context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	route, err := p.manager.Resolve(peer, udpOptions(opts))
	switch {
	case err != nil:
		return nil, err
	case opts.Wire != provider.WireIWARP && !mayUseIWARP(opts):
		return p.newUDPEndpoint(udpOptions(opts), route), nil
	}
	return &dialer{provider: p, opts: opts, route: route, closed: make(chan struct{})}, nil
}

// A dialer is an endpoint that may use iWARP. Once a race has chosen its wire, it stands for that one's endpoint.
type dialer struct {
	provider *Provider
	opts     provider.Options
	route    provider.ConnInfo

	mu     sync.Mutex
	chosen provider.Endpoint
	closed chan struct{}
}

func (d *dialer) Device() provider.Device { return d.provider }
func (*dialer) Reject([]byte)             {}

func (d *dialer) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	q, err := d.provider.own(given)
	if err == nil {
		err = provider.CheckPrivateData(privateData, provider.MaxDialData)
	}
	if err != nil {
		return err
	}
	r := race{dialer: d, qp: q, privateData: privateData}
	return r.run(ctx)
}

// choose takes over ep.
func (d *dialer) choose(ep provider.Endpoint) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.closed:
		_ = ep.Close()
		return net.ErrClosed
	default:
		d.chosen = ep
		return nil
	}
}

func (d *dialer) endpoint() provider.Endpoint {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.chosen
}

func (d *dialer) Info() provider.ConnInfo {
	ep := d.endpoint()
	if ep == nil {
		return d.route
	}
	info := ep.Info()
	info.Remote = d.route.Remote // as it was dialed, and not a port that was offered
	return info
}

func (d *dialer) Disconnect(cutShort bool) {
	if ep := d.endpoint(); ep != nil {
		ep.Disconnect(cutShort)
	}
}

func (d *dialer) Close() error {
	d.mu.Lock()
	select {
	case <-d.closed:
	default:
		close(d.closed)
	}
	d.mu.Unlock()
	if ep := d.endpoint(); ep != nil {
		return ep.Close()
	}
	return nil
}
