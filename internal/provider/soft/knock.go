package soft

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// knockDelay lets a listener that is there answer first.
	knockDelay = 10 * time.Millisecond
	// A RoCE card takes valid packets before its host's kernel and firewall see
	// them, so it may answer a request although they refuse a knock.
	cardGrace = time.Second
)

// watchForRefusal returns a context that ends when the network says that r leads nowhere.
func (d *dialer) watchForRefusal(parent context.Context, r route) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	start := mono.Now()
	timer := time.AfterFunc(knockDelay, func() {
		err := d.device.cm.knock(ctx, r.remote)
		switch {
		case errors.Is(err, udp.ErrBlocked):
			cancel(fmt.Errorf("%w; let it send to UDP port %d", udp.ErrBlocked, r.remote.Port()))
			return
		case errors.Is(err, udp.ErrRefused):
			err = provider.Refusal(d.peer.Port())
		case errors.Is(err, udp.ErrUnreachable):
			err = fmt.Errorf("%w: the network says that the host is down or that UDP port %d is blocked; "+
				"check the address and the firewall", provider.ErrTimeout, r.remote.Port())
		default:
			return
		}
		if r.engine.form == wire.RoCE && !r.remote.Addr().IsLoopback() {
			pause(ctx, start.Add(cardGrace).Sub(mono.Now()))
		}
		cancel(err)
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// knock is [udp.Knock], whose own socket hears ICMP on every system. But Linux answers one
// host only once a second (icmp_ratelimit), and any of our packets may draw that answer. So
// the refusal of any packet to remote counts too.
func (m *manager) knock(parent context.Context, remote netip.AddrPort) error {
	ctx, cancel := context.WithCancelCause(parent)
	m.mu.Lock()
	p := m.usePeer(remote)
	p.dials[ctx] = cancel
	m.mu.Unlock()

	cancel(udp.Knock(ctx, remote, 0))

	m.mu.Lock()
	defer m.mu.Unlock()
	delete(p.dials, ctx)
	m.releasePeer(p)
	return context.Cause(ctx)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
