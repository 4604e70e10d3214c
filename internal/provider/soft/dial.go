package soft

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// A dialer is the active end of a connection.
type dialer struct {
	endpoint
	local netip.Addr
	peer  netip.AddrPort
	mtu   int
	lane  int // of the direct form's socket
	// hush is how long a REQ on the standard form waits before it is first repeated.
	hush time.Duration
}

// An answer is a handshake that got a REP, and what its REQ had said.
type answer struct {
	*handshake
	req, rep wire.Message
	took     time.Duration
}

// Resolve implements [provider.Provider].
func (d *Device) Resolve(_ context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	dialer, err := d.resolve(peer, opts)
	if err != nil {
		return nil, err
	}
	return dialer, nil
}

func (d *Device) resolve(peer netip.AddrPort, opts provider.Options) (*dialer, error) {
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
	mtu := opts.CapMTU(wire.FitMTU(path.MTU, path.Remote))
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
	if err := provider.CheckPrivateData(privateData, provider.MaxDialData); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, d.opts.PeerTimeout, d.silence())
	defer cancel()
	const firstEphemeral, ephemeralPorts = 32768, 28232
	req := ownOffer(qp, privateData).message(d.device, randomPSN())
	req.TrafficClass = d.opts.TrafficClass
	req.Src = netip.AddrPortFrom(d.local, firstEphemeral+uint16(qp.number%ephemeralPorts))
	d.lane = qp.sendCQ.lane
	a, err := d.race(ctx, req)
	for err == nil {
		var rtt time.Duration
		if rtt, err = probePath(ctx, qp, a); err == nil {
			return d.confirm(qp, a, rtt)
		}
		narrow := a
		if errors.Is(err, errPathTooNarrow) && narrow.req.MTU > wire.MinMTU {
			narrow.do(func(c *cm.Conn) { c.Reject(wire.Message{Reason: wire.ReasonInvalidMTU, MTU: narrow.req.MTU / 2}) })
			req.StartPSN = randomPSN()
			if a, err = d.request(ctx, narrow.route, req, narrow.req.MTU/2); err != nil {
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

// request sends a REQ until it is answered, and again if the peer wants a lower MTU.
func (d *dialer) request(ctx context.Context, r route, req wire.Message, mtu int) (*answer, error) {
	defer r.engine.expectREP(r.remote.Addr())()
	a := &answer{req: req}
	a.req.ServiceID, a.req.Dst = wire.ServiceID(d.peer.Port()), d.peer.Addr()
	a.req.Src, a.req.Extension = netip.AddrPortFrom(r.local, req.Src.Port()), r.extension()
	for ctx.Err() == nil {
		a.req.MTU = mtu
		start := mono.Now()
		a.handshake = d.device.cm.dial(r, a.req)
		if r.engine.form == wire.RoCE {
			a.do(func(c *cm.Conn) { c.Postpone(mono.Now().Add(d.hush)) })
		}
		err := a.waitWhile(ctx, cm.Requesting, nil)
		if a.do(func(c *cm.Conn) { a.rep = c.Peer }) == cm.Replied {
			a.took = mono.Now().Sub(start)
			return a, nil
		}
		a.close(true)
		switch rej := &a.rep; {
		case err != nil:
			return nil, err
		case rej.Kind != wire.REJ:
			return nil, provider.ErrWithdrawn
		case rej.Reason != wire.ReasonInvalidMTU || rej.MTU == 0 || rej.MTU >= mtu:
			return nil, &rejError{rejection(rej, d.peer.Port()), *rej}
		}
		mtu = a.rep.MTU
	}
	return nil, context.Cause(ctx)
}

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
		err = provider.ErrWithdrawn
	}
	if err != nil {
		a.close(true)
		return err
	}
	qp.watch(a.handshake)
	d.link, d.handshake, d.qp = link, a.handshake, qp
	return nil
}
