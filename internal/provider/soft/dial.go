package soft

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// roceDelay is the direct form's head start.
const roceDelay = 30 * time.Millisecond

// A dialer is the active end of a connection.
type dialer struct {
	endpoint
	local netip.Addr
	peer  netip.AddrPort
	mtu   int
}

// An answer is a handshake that got a REP, and what its REQ had said.
type answer struct {
	*handshake
	req, rep wire.Message
	took     time.Duration
}

// Resolve implements [provider.Provider].
func (d *Device) Resolve(_ context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	if err := checkWire(peer, opts); err != nil {
		return nil, err
	}
	target := peer.Addr()
	switch {
	case target.IsMulticast():
		return nil, errors.New("a multicast address cannot be dialed")
	case target == netip.IPv4Unspecified():
		target = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case target == netip.IPv6Unspecified():
		target = netip.IPv6Loopback()
	}
	path, err := udp.Route(target)
	if err != nil {
		return nil, err
	}
	mtu := capMTU(wire.FitMTU(path.MTU, path.Remote), opts.MTU)
	if mtu == 0 {
		return nil, fmt.Errorf("the route's MTU of %d bytes is too small for RDMA; raise it", path.MTU)
	}
	peer = netip.AddrPortFrom(path.Remote, peer.Port())
	link := describe(netip.AddrPortFrom(path.Local, 0), peer, mtu)
	return &dialer{endpoint: endpoint{device: d, opts: opts, link: link}, local: path.Local, peer: peer, mtu: mtu}, nil
}

func (*dialer) Reject([]byte) {}

func (d *dialer) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	qp, err := d.ownQP(given)
	if err != nil {
		return err
	}
	if err := checkPrivateData(privateData, provider.MaxDialData); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, d.opts.PeerTimeout, d.silence())
	defer cancel()
	a, err := d.race(ctx, qp, privateData)
	for err == nil {
		var rtt time.Duration
		if rtt, err = probePath(ctx, qp, a); err == nil {
			return d.confirm(qp, a, rtt)
		}
		narrow := a
		if errors.Is(err, errPathTooNarrow) && narrow.req.MTU > wire.MinMTU {
			narrow.do(func(c *cm.Conn) { c.Reject(wire.Message{Reason: wire.ReasonInvalidMTU, MTU: narrow.req.MTU / 2}) })
			if a, err = d.request(ctx, narrow.route, qp, randomPSN(), narrow.req.MTU/2, privateData); err != nil {
				err = fmt.Errorf("the path drops packets of RDMA MTU %d, so give both links one MTU or set a lower one; "+
					"dialing again failed: %s", narrow.req.MTU, err.Error())
			}
		}
		narrow.close(true)
	}
	return err
}

// silence is the error for a dial that got no answer at all.
func (d *dialer) silence() error {
	ports := fmt.Sprintf("ports %d and %d", d.peer.Port(), wire.Port)
	switch d.opts.Wire {
	case provider.WireDirect:
		ports = fmt.Sprintf("port %d", d.peer.Port())
	case provider.WireRoCE:
		ports = fmt.Sprintf("port %d", wire.Port)
	}
	return fmt.Errorf("%w after %v; check that the host is up, that a server runs there, and that its firewall lets in UDP %s",
		provider.ErrTimeout, d.opts.PeerTimeout, ports)
}

// race tries the wire forms that are allowed, and returns the first answer.
func (d *dialer) race(ctx context.Context, qp *queuePair, privateData []byte) (*answer, error) {
	psn := randomPSN() // the same on both, so that a listener knows them for twins
	switch d.opts.Wire {
	case provider.WireDirect:
		return d.attempt(ctx, wire.Direct, qp, psn, privateData)
	case provider.WireRoCE:
		return d.attempt(ctx, wire.RoCE, qp, psn, privateData)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempt := func(form wire.Form) (*answer, error) {
		a, err := d.attempt(ctx, form, qp, psn, privateData)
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

func isRejection(err error) bool {
	_, ok := errors.AsType[*provider.RejectedError](err)
	return ok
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
		return fmt.Errorf("%w (or, for a RoCE card or rxe, let UDP port %d through the firewalls)", direct, wire.Port)
	case errors.Is(direct, provider.ErrRefused):
		return standard
	}
	return direct
}

// attempt dials on one wire form.
func (d *dialer) attempt(ctx context.Context, form wire.Form, qp *queuePair, psn wire.PSN, privateData []byte) (*answer, error) {
	r, err := d.route(form, qp.sendCQ.lane)
	if err != nil {
		return nil, err
	}
	defer r.release()
	ctx, stop := watchForRefusal(ctx, r, d.peer.Port())
	defer stop()
	mtu := d.mtu
	if form == wire.RoCE {
		mtu = d.device.sizings.size(ctx, d.peer.Addr(), mtu)
	}
	return d.request(ctx, r, qp, psn, mtu, privateData)
}

func (d *dialer) route(form wire.Form, lane int) (route, error) {
	sockets := &d.device.sockets
	if form == wire.Direct {
		held, err := sockets.leaseDialer(d.local, lane, d.opts.Tap)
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

// request sends a REQ until it is answered, and again if the peer wants a lower MTU.
func (d *dialer) request(ctx context.Context, r route, qp *queuePair, psn wire.PSN, mtu int, privateData []byte) (*answer, error) {
	const firstEphemeral, ephemeralPorts = 32768, 28232
	a := &answer{req: d.offer(r, qp, psn, privateData)}
	a.req.ServiceID, a.req.Dst = wire.ServiceID(d.peer.Port()), d.peer.Addr()
	a.req.Src = netip.AddrPortFrom(r.local, firstEphemeral+uint16(qp.number%ephemeralPorts))
	for ctx.Err() == nil {
		a.req.MTU = mtu
		start := time.Now()
		a.handshake = d.device.cm.dial(r, a.req)
		err := a.waitWhile(ctx, cm.Requesting, nil)
		if a.do(func(c *cm.Conn) { a.rep = c.Peer }) == cm.Replied {
			a.took = time.Since(start)
			return a, nil
		}
		a.close(true)
		switch rej := &a.rep; {
		case err != nil:
			return nil, err
		case rej.Kind != wire.REJ:
			return nil, errWithdrawn
		case rej.Reason != wire.ReasonInvalidMTU || rej.MTU == 0 || rej.MTU >= mtu:
			return nil, rejection(rej, d.peer.Port())
		}
		mtu = a.rep.MTU
	}
	return nil, context.Cause(ctx)
}

var errWithdrawn = fmt.Errorf("%w: the peer accepted and then withdrew; it may be shutting down", provider.ErrRefused)

// confirm connects qp and sends the RTU. It takes over the answer.
func (d *dialer) confirm(qp *queuePair, a *answer, rtt time.Duration) error {
	link := a.route.describe(a.req.MTU)
	link.Remote, link.PrivateData = d.peer, a.rep.PrivateData
	if link.Wire == provider.WireRoCE {
		link.Local = a.req.Src
	}
	t := negotiate(&a.rep, a.req.StartPSN, a.req.MTU, d.opts.PeerTimeout)
	t.RTT, t.class = rtt, d.opts.TrafficClass

	d.mu.Lock()
	defer d.mu.Unlock()
	err := qp.start(t, link)
	if err == nil && d.closed {
		err = net.ErrClosed
	}
	if err == nil && a.do(func(c *cm.Conn) { a.qp = qp; c.Confirm() }) != cm.Established {
		err = errWithdrawn
	}
	if err != nil {
		a.close(true)
		return err
	}
	qp.watch()
	d.link, d.handshake, d.qp = link, a.handshake, qp
	return nil
}
