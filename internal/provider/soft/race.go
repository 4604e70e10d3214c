package soft

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// roceDelay is the direct form's head start.
const roceDelay = 30 * time.Millisecond

// race tries the wire forms that are allowed, and returns the first answer. Both
// carry req's PSN, so that a listener knows them for twins.
func (d *dialer) race(ctx context.Context, req wire.Message) (*answer, error) {
	switch d.opts.Wire {
	case provider.WireDirect:
		return d.attempt(ctx, wire.Direct, req)
	case provider.WireRoCE:
		return d.attempt(ctx, wire.RoCE, req)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempt := func(form wire.Form) (*answer, error) {
		a, err := d.attempt(ctx, form, req)
		if err == nil || isRejection(err) {
			cancel()
		}
		return a, err
	}
	var standard *answer
	var standardErr error
	done := make(chan struct{})
	later := time.AfterFunc(roceDelay, func() {
		standard, standardErr = attempt(wire.RoCE)
		close(done)
	})
	direct, directErr := attempt(wire.Direct)
	if later.Stop() {
		if ctx.Err() != nil {
			return direct, directErr
		}
		later.Reset(0)
	}
	<-done
	switch {
	case direct == nil && standard == nil:
		return nil, d.explain(directErr, standardErr)
	case direct == nil:
		return standard, nil
	case standard != nil:
		standard.close(true)
	}
	return direct, nil
}

// explain makes one error of the two attempts' errors.
func (d *dialer) explain(direct, standard error) error {
	untried := errors.Is(standard, provider.ErrAddrInUse) || errors.Is(standard, provider.ErrUnsupported)
	switch {
	case isRejection(standard):
		return standard
	case isRejection(direct), errors.Is(direct, context.Canceled), untried && d.peer.Addr().IsLoopback():
		return direct
	case untried:
		return fmt.Errorf("%w (RoCE cards and rxe were not tried: %v)", direct, standard) //nolint:errorlint // not the cause
	case errors.Is(direct, provider.ErrRefused) && errors.Is(standard, provider.ErrTimeout):
		checksums := ""
		if runtime.GOOS != "linux" && d.peer.Addr().Is6() {
			checksums = ", and have it send UDP checksums, which this system requires"
		}
		return fmt.Errorf("%w (or, for a RoCE card or rxe, let UDP port %d through the firewalls%s)", direct, wire.Port, checksums)
	case errors.Is(direct, provider.ErrRefused):
		return standard
	}
	return direct
}

// attempt dials on one wire form.
func (d *dialer) attempt(ctx context.Context, form wire.Form, req wire.Message) (*answer, error) {
	r, err := d.route(form)
	if err != nil {
		return nil, err
	}
	defer r.release()
	ctx, stop := d.watchForRefusal(ctx, r)
	defer stop()
	mtu := d.mtu
	if form == wire.RoCE {
		mtu = d.device.sizings.size(ctx, d.peer.Addr(), mtu)
	}
	return d.request(ctx, r, req, mtu)
}

func (d *dialer) route(form wire.Form) (route, error) {
	sockets := &d.device.sockets
	if form == wire.Direct {
		held, err := sockets.leaseDialer(d.local, d.lane, d.opts.Tap)
		return route{held, d.local, d.peer}, err
	}
	held, err := sockets.leaseRoCE(d.roceLocals(), d.opts.Tap)
	if err != nil {
		return route{}, err
	}
	r := route{held, held.engine.addr.Addr(), netip.AddrPortFrom(d.peer.Addr(), wire.Port)}
	if r.local.IsUnspecified() {
		r.local = d.local
	}
	return r, nil
}

// roceLocals returns where to take UDP 4791, in order of preference.
func (d *dialer) roceLocals() []netip.Addr {
	switch {
	case !d.peer.Addr().IsLoopback():
		// The wildcard can serve a listener that this process starts later.
		return []netip.Addr{wildcard(d.local), d.local}
	case d.local.Is6():
		return []netip.Addr{d.local}
	}
	// A server on this machine has one loopback address, and there are others.
	var locals []netip.Addr
	for local := netip.AddrFrom4([4]byte{127, 0, 0, 2}); len(locals) < 32; local = local.Next() {
		if local != d.peer.Addr() {
			locals = append(locals, local)
		}
	}
	return locals
}
