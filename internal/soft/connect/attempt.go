package connect

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// knockDelay lets a listener that is there answer before we test for a closed port.
	knockDelay = 10 * time.Millisecond
	// A RoCE card takes valid packets before its host's kernel and firewall see them, so it
	// may answer a REQ although they refuse a knock.
	cardGrace = time.Second
)

// An attempt is a dial on one wire form. It sends a REQ, again with a lower MTU if it must,
// and checks the path before it takes the REP.
type attempt struct {
	dial      *dial
	form      wire.Form
	route     roceudp.Route
	alone     bool // no other form is tried
	startedAt mono.Time
	cleanups  []func()

	req      wire.Message
	h        *handshake // nil while the path's MTU is measured
	sentAt   mono.Time
	probe    *mtuProbe // from the REP on
	tooLarge int       // the latest MTU that the path dropped

	stopped bool
	err     error
}

func (d *dial) try(form wire.Form) {
	if other := d.attempts[otherForm(form)]; d.attempts[form] != nil || other != nil && other.alone {
		return
	}
	a := &attempt{dial: d, form: form, req: d.req, startedAt: d.now()}
	d.attempts[form], a.alone = a, d.id.opts.Wire == provider.WireDirect || d.id.opts.Wire == provider.WireRoCE
	if err := a.openRoute(); err != nil {
		a.fail(err)
		return
	}
	a.cleanups = append(a.cleanups, a.route.Release, a.route.ExpectREP(a.route.Remote.Addr()))
	a.req.Src, a.req.Extension = netip.AddrPortFrom(a.route.Local, d.route.Local.Port()), a.route.Extension
	a.req.Extension.Redirectable = d.id.opts.Redirectable
	d.in(knockDelay, a.knock)
	if form == wire.RoCE && !d.id.opts.Datagrams {
		d.measurePath(d.id.opts.Source, a.route.Remote.Addr(), d.route.MTU, a.request)
	} else {
		a.request(d.route.MTU)
	}
}

func (a *attempt) openRoute() (err error) {
	d := a.dial
	local, peer := d.route.Local.Addr(), d.route.Remote.Addr()
	a.route.Interface = d.id.opts.Source.Interface
	if a.route.Local, a.route.Remote = local, d.route.Remote; a.form == wire.Direct {
		a.route.Lease, err = d.ports.DialerPort(local, d.req.QP, d.id.opts.Tap)
		return err
	}
	a.route.Remote = netip.AddrPortFrom(peer, wire.Port)
	a.route.Lease, err = d.ports.RoCEPort(d.id.opts.Tap, roceLocals(local, peer, d.id.opts.Source.Addr.IsValid())...)
	if err == nil && !a.route.Addr.Addr().IsUnspecified() {
		a.route.Local = a.route.Addr.Addr()
	}
	return err
}

// roceLocals returns where to take UDP 4791, in order of preference. A local address that the
// program has chosen is never replaced.
func roceLocals(local, peer netip.Addr, chosen bool) (locals []netip.Addr) {
	switch {
	case !peer.IsLoopback():
		// The wildcard can serve a listener that this process starts later.
		return []netip.Addr{udp.Wildcard(local), local}
	case local.Is6(), chosen:
		return []netip.Addr{local}
	}
	// A server on this machine has one loopback address, and there are others.
	for next := netip.AddrFrom4([4]byte{127, 0, 0, 2}); len(locals) < 32; next = next.Next() {
		if next != peer {
			locals = append(locals, next)
		}
	}
	return locals
}

// request starts a new handshake, in place of any earlier one.
func (a *attempt) request(mtu int) {
	if a.stopped {
		return
	}
	d := a.dial
	a.endHandshake()
	a.h, a.sentAt = d.newHandshake(a.route, a.changed), d.now()
	if a.req.MTU, a.req.LocalID = mtu, a.h.id; d.id.opts.Datagrams {
		a.h.conn = cm.Lookup(a.sentAt, a.req, a.route.SendMessage)
	} else {
		a.req.TransactionID = roceudp.Random()
		a.h.conn = cm.Dial(a.sentAt, a.req, a.route.SendMessage)
	}
	if a.form == wire.RoCE {
		a.h.conn.Postpone(a.sentAt.Add(d.id.opts.FirstRetryDelay))
	}
	a.h.update()
}

func (a *attempt) changed() {
	switch state, answer := a.h.conn.State(), &a.h.conn.Peer; {
	case state == cm.Replied && a.probe == nil:
		a.dial.won(a)
		a.startProbe()
	case state != cm.Closed:
	case a.h.conn.Ending() == cm.Answered:
		a.lookedUp(answer)
	case answer.Kind != wire.REJ || a.probe != nil:
		a.fail(provider.ErrWithdrawn)
	case answer.Reason == wire.ReasonInvalidMTU && answer.MTU != 0 && answer.MTU < a.req.MTU:
		a.request(answer.MTU)
	default:
		a.fail(explainREJ(answer, a.dial.route.Remote.Port()))
	}
}

// narrow rejects the REP of a path that drops full packets, and asks again with half the MTU.
func (a *attempt) narrow() {
	if a.req.MTU == wire.MinMTU {
		a.tooLarge = 0
		a.fail(errors.New("the path drops even the smallest full RDMA packets; check its MTU"))
		return
	}
	a.h.conn.Reject(wire.Message{Reason: wire.ReasonInvalidMTU, MTU: a.req.MTU / 2})
	a.tooLarge, a.req.StartPSN = a.req.MTU, randomPSN()
	a.request(a.req.MTU / 2)
}

// knock asks the network whether the peer's port is closed. [udp.Knock] hears ICMP on every
// system, but Linux answers one host only once a second (icmp_ratelimit), and any of our
// packets may draw that answer. So the refusal of any packet to that port counts too.
func (a *attempt) knock() {
	if a.stopped || a.answered() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := a.dial.usePeer(a.route.Remote)
	p.attempts[a] = struct{}{}
	a.cleanups = append(a.cleanups, cancel, p.release, func() { delete(p.attempts, a) })
	go func() {
		err := p.ports.Network.Knock(ctx, a.dial.id.opts.Source, p.addr, 0)
		p.locked(func() { a.unreachable(err) })
	}()
}

func (a *attempt) answered() bool { return a.probe != nil || a.tooLarge != 0 }

// unreachable takes what the network has said of the peer's port.
func (a *attempt) unreachable(cause error) {
	var err error
	switch port := a.route.Remote.Port(); {
	case a.stopped:
		return
	case errors.Is(cause, udp.ErrBlocked):
		err = fmt.Errorf("%w; let it send to UDP port %d", udp.ErrBlocked, port)
	case errors.Is(cause, udp.ErrRefused):
		err = provider.Refusal(a.dial.route.Remote.Port())
	case errors.Is(cause, udp.ErrUnreachable):
		err = fmt.Errorf("%w: the network says that the host is down or that UDP port %d is blocked; "+
			"check the address and the firewall", provider.ErrTimeout, port)
	default:
		return
	}
	var wait time.Duration
	if a.form == wire.RoCE && !a.route.Remote.Addr().IsLoopback() && !errors.Is(cause, udp.ErrBlocked) {
		wait = a.startedAt.Add(cardGrace).Sub(a.dial.now())
		if direct := a.dial.attempts[wire.Direct]; direct != nil && direct.err != nil {
			a.dial.reportIfUnanswered()
		}
	}
	a.dial.in(wait, func() {
		if !a.answered() {
			a.fail(err)
		}
	})
}

// fail does nothing for an attempt that is nil or has stopped.
func (a *attempt) fail(err error) {
	if a == nil || a.stopped {
		return
	}
	if a.err = err; a.tooLarge != 0 {
		a.err = fmt.Errorf("the path drops packets of RDMA MTU %d, so give both links one MTU or set a lower one; "+
			"dialing again failed: %s", a.tooLarge, err.Error())
	}
	a.stop()
	a.dial.failed(a)
}

// stop does nothing for an attempt that is nil or has stopped.
func (a *attempt) stop() {
	if a == nil || a.stopped {
		return
	}
	a.stopped = true
	a.endHandshake()
	for _, cleanup := range a.cleanups {
		cleanup()
	}
}

func (a *attempt) endHandshake() {
	if a.probe != nil {
		a.probe.stop()
	}
	if a.h != nil {
		a.h.abandon()
	}
	a.probe, a.h = nil, nil
}
