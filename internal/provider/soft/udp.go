package soft

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

const (
	// standardRdAtomic is the outstanding READs and atomics that cards commonly allow.
	standardRdAtomic = 16
	// RNR timer codes, for 0.64 ms and 0.08 ms. Verbena backs off by itself, and others would flood us.
	standardRNRTimer, verbenaRNRTimer = 12, 6
)

// A udpEndpoint puts blocking calls on a [connect.ID].
type udpEndpoint struct {
	provider *Provider
	opts     provider.Options
	passive  bool
	// outcome has the first event, which decides Establish.
	outcome chan connect.Event

	mu     sync.Mutex // comes before the manager's lock
	info   provider.ConnInfo
	id     *connect.ID // nil until a dial starts
	qp     *qp         // once it is connected
	closed bool
}

func (p *Provider) newUDPEndpoint(opts provider.Options, info provider.ConnInfo) *udpEndpoint {
	return &udpEndpoint{provider: p, opts: opts, info: info, outcome: make(chan connect.Event, 1)}
}

type udpListener struct {
	*connect.Listener
	provider *Provider
	opts     provider.Options
}

func (*udpListener) Providers() []string { return []string{"soft"} }

func (ln *udpListener) Next() (provider.Endpoint, error) {
	id, err := ln.Listener.Next()
	if err != nil {
		return nil, err
	}
	attr, _ := id.QPAttr()
	ep := ln.provider.newUDPEndpoint(ln.opts, attr.Path.Info)
	ep.passive, ep.id = true, id
	return ep, nil
}

func (ep *udpEndpoint) Device() provider.Device { return ep.provider }

func (ep *udpEndpoint) Info() provider.ConnInfo {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	return ep.info
}

func (ep *udpEndpoint) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	q, err := ep.provider.own(given)
	if err == nil {
		err = ep.start(q, privateData, connect.Options{Options: ep.opts})
	}
	if err != nil {
		return err
	}
	select {
	case e := <-ep.outcome:
		return ep.finish(q, e)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// start dials with opts, or accepts. An outcome follows, for finish.
func (ep *udpEndpoint) start(q *qp, privateData []byte, opts connect.Options) error {
	params := connect.ConnParams{
		QP: q.Number(), PrivateData: privateData, ResponderResources: standardRdAtomic, InitiatorDepth: standardRdAtomic,
		Retries: connect.MaxRetries, RNRRetries: rc.RetryForever, AckTimeout: connect.DefaultAckTimeout,
	}
	notify := func(e connect.Event) {
		if ep.decide(e); e.Type == connect.Disconnected && e.Err != nil {
			q.Abort(e.Err)
		}
	}
	return ep.unlessClosed(func() error {
		if ep.passive {
			return ep.accept(q, params, notify)
		}
		return ep.dial(q, params, opts, notify)
	})
}

func (ep *udpEndpoint) decide(e connect.Event) {
	select {
	case ep.outcome <- e:
	default:
	}
}

func (ep *udpEndpoint) unlessClosed(f func() error) error {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	if ep.closed {
		return net.ErrClosed
	}
	return f()
}

func (ep *udpEndpoint) dial(q *qp, params connect.ConnParams, opts connect.Options, notify func(connect.Event)) (err error) {
	const firstEphemeral, ephemeralPorts = 32768, 28232
	route := ep.info
	route.Local = netip.AddrPortFrom(route.Local.Addr(), firstEphemeral+uint16(q.Number()%ephemeralPorts))
	params.TrafficClass = ep.opts.TrafficClass
	ep.id, err = ep.provider.manager.Dial(route, params, opts, notify)
	return err
}

func (ep *udpEndpoint) accept(q *qp, params connect.ConnParams, notify func(connect.Event)) error {
	ep.id.Notify(notify)
	attr, _ := ep.id.QPAttr()
	if err := ep.connect(q, attr, cmp.Or(ep.opts.TrafficClass, wire.WithoutECN(attr.Peer.TrafficClass))); err != nil {
		return err
	}
	params.ResponderResources = min(params.ResponderResources, attr.Peer.InitiatorDepth)
	params.InitiatorDepth = min(params.InitiatorDepth, attr.Peer.ResponderResources)
	err := ep.id.Accept(params)
	if errors.Is(err, connect.ErrState) {
		return provider.ErrDialerWithdrew
	}
	return err
}

// finish succeeds for an accepted connection even if that has been closed since.
func (ep *udpEndpoint) finish(q *qp, e connect.Event) error {
	attr, _ := ep.id.QPAttr()
	switch {
	case e.Type == connect.ConnectResponse:
		err := ep.unlessClosed(func() error { return ep.connect(q, attr, ep.opts.TrafficClass) })
		if _, valid := ep.id.QPAttr(); !valid || err == nil && ep.id.Establish() != nil {
			err = provider.ErrWithdrawn
		}
		if err != nil {
			return err
		}
	case e.Type == connect.Rejected && ep.passive:
		return provider.ErrDialerWithdrew
	// A dialer that has already disconnected did connect, and may have sent data.
	case e.Type != connect.Established && e.Type != connect.Disconnected:
		return e.Err
	}
	attr.Path.StartKeepalive()
	return nil
}

func (ep *udpEndpoint) connect(q *qp, attr connect.QPAttr, class uint8) error {
	cfg := shard.ConnConfig{
		RemoteQP: attr.Peer.QP, SendPSN: attr.SendPSN, RecvPSN: attr.RecvPSN, MTU: attr.Path.Info.MTU,
		InitiatorDepth: min(int(attr.Peer.ResponderResources), standardRdAtomic), ResponderResources: standardRdAtomic,
		RNRRetries: rc.RetryForever, MinRNRTimer: standardRNRTimer,
		TrafficClass: class, DCQCN: q.dcqcn.Load(), Timeout: ep.opts.PeerTimeout,
	}
	if attr.Path.Peer.Present() {
		cfg.InitiatorDepth, cfg.ResponderResources, cfg.MinRNRTimer = device.MaxRdAtomic, device.MaxRdAtomic, verbenaRNRTimer
	}
	if err := q.Connect(attr.Path, cfg); err != nil {
		return err
	}
	q.path.Store(attr.Path)
	ep.qp, ep.info = q, attr.Path.Info
	return nil
}

func (ep *udpEndpoint) Reject(privateData []byte) {
	if ep.passive {
		_ = ep.id.Reject(wire.ReasonProgram, privateData)
	}
}

func (ep *udpEndpoint) Disconnect(cutShort bool) {
	_ = ep.unlessClosed(func() error {
		if ep.qp == nil {
			return nil
		}
		ep.qp.Fail()
		return ep.id.Disconnect(cutShort)
	})
}

func (ep *udpEndpoint) Close() error {
	ep.mu.Lock()
	id, q := ep.id, ep.qp
	ep.closed = true
	ep.mu.Unlock()
	ep.decide(connect.Event{Type: connect.Unreachable, Err: net.ErrClosed})
	if q != nil {
		q.Fail()
	}
	if id != nil {
		<-id.Close(q != nil && errors.Is(q.Err(), provider.ErrTimeout))
	}
	return nil
}
