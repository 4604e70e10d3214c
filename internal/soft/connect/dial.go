package connect

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

const (
	// roceDelay is the direct form's head start.
	roceDelay = 30 * time.Millisecond
	// unansweredDelay lets a REQ be sent three times before [Options.Unanswered].
	unansweredDelay = 250 * time.Millisecond
	// redialDelay is the time between a dial's tries during [Options.RelistenTime].
	redialDelay = 50 * time.Millisecond
)

// A dial races one attempt on each wire form that is allowed. Both carry one PSN, or in a lookup one
// transaction ID, so that a listener knows them for twins. The first REP wins.
type dial struct {
	*Manager
	id        *ID
	route     provider.ConnInfo
	req       wire.Message
	attempts  [2]*attempt // by wire.Form; nil until started
	startedAt mono.Time
	timers    []*timer
}

// Resolve returns the addresses and the MTU by which this machine reaches peer. It sends nothing.
func (m *Manager) Resolve(peer netip.AddrPort, opts provider.Options) (route provider.ConnInfo, err error) {
	if err := checkWire(peer, opts.Wire); err != nil {
		return route, err
	}
	if peer.Addr().IsMulticast() {
		return route, errors.New("a multicast address cannot be dialed")
	}
	path, err := m.ports.Network.Route(opts.Source, peer.Addr())
	if err != nil {
		return route, err
	}
	mtu := opts.CapMTU(wire.FitMTU(path.MTU, path.Remote))
	if mtu == 0 {
		return route, fmt.Errorf("the route's MTU of %d bytes is too small for RDMA; raise it", path.MTU)
	}
	return roceudp.Describe(netip.AddrPortFrom(path.Local, 0), netip.AddrPortFrom(path.Remote, peer.Port()), mtu), nil
}

// Dial starts a connection on a route from Resolve, whose local port the caller has named.
// ConnectResponse or an ending follows. For what notify may do, see [ID.Notify].
func (m *Manager) Dial(route provider.ConnInfo, params ConnParams, opts Options, notify func(Event)) (*ID, error) {
	maxData, serviceID := provider.MaxDialData, wire.ServiceID
	if opts.Datagrams {
		maxData, serviceID = wire.MaxSIDRREQData, wire.DatagramServiceID
	}
	if err := provider.CheckPrivateData(params.PrivateData, maxData); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	id := &ID{manager: m, opts: &opts, notify: notify}
	d := &dial{Manager: m, id: id, route: route, req: params.message(m.guid, randomPSN()), startedAt: m.now()}
	d.req.ServiceID, d.req.Dst, d.req.TransactionID = serviceID(route.Remote.Port()), route.Remote.Addr(), roceudp.Random()
	id.dial = d
	d.in(opts.PeerTimeout, d.timeOut)
	if opts.Unanswered != nil {
		d.in(min(unansweredDelay, opts.PeerTimeout/4), d.reportIfUnanswered)
	}
	if !opts.MeasureFirst || opts.Datagrams {
		d.start()
		return id, nil
	}
	m.measurePath(opts.Source, route.Remote.Addr(), route.MTU, func(mtu int) {
		if id.dial == d {
			d.route.MTU = mtu
			d.start()
		}
	})
	return id, nil
}

// in runs f later, unless the dial has ended.
func (d *dial) in(wait time.Duration, f func()) {
	d.timers = append(d.timers, d.after(wait, f))
}

func (d *dial) start() {
	d.attempts = [2]*attempt{}
	if d.id.opts.Wire == provider.WireRoCE {
		d.try(wire.RoCE)
		return
	}
	if d.id.opts.Wire != provider.WireDirect {
		d.in(roceDelay, func() { d.try(wire.RoCE) })
	}
	d.try(wire.Direct)
}

func (d *dial) reportIfUnanswered() {
	heard := func(a *attempt) bool { return a != nil && (a.answered() || a.h != nil && a.h.heard) }
	if report := d.id.opts.Unanswered; report != nil && !slices.ContainsFunc(d.attempts[:], heard) {
		report()
	}
}

// won ends the race: no other attempt runs or starts.
func (d *dial) won(a *attempt) {
	a.alone = true
	d.attempts[otherForm(a.form)].stop()
}

// failed goes on from an attempt that has ended with an error.
func (d *dial) failed(a *attempt) {
	switch other := d.attempts[otherForm(a.form)]; {
	case a.alone, isFinal(a.err):
		d.fail(a.err)
	case other == nil:
		d.try(otherForm(a.form))
	case other.err != nil:
		d.fail(d.explain(d.attempts[wire.Direct].err, d.attempts[wire.RoCE].err))
	}
}

func (d *dial) timeOut() {
	ports := fmt.Sprintf("ports %d and %d", d.route.Remote.Port(), wire.Port)
	switch d.id.opts.Wire {
	case provider.WireDirect:
		ports = fmt.Sprintf("port %d", d.route.Remote.Port())
	case provider.WireRoCE:
		ports = fmt.Sprintf("port %d", wire.Port)
	}
	if d.id.opts.Unanswered != nil {
		ports += fmt.Sprintf(", or TCP port %d", d.route.Remote.Port())
	}
	silence := fmt.Errorf("%w after %v; check that the host is up, that a server runs there, and that its firewall lets in UDP %s",
		provider.ErrTimeout, d.id.opts.PeerTimeout, ports)
	if d.attempts[wire.RoCE] == nil {
		d.attempts[wire.Direct].alone = true
	}
	for _, a := range d.attempts {
		a.fail(silence)
	}
	if d.id.dial == d { // it was waiting to dial again
		d.fail(silence)
	}
}

// explain makes one error of the two attempts' errors.
func (d *dial) explain(direct, standard error) error {
	untried := errors.Is(standard, provider.ErrAddrInUse) || errors.Is(standard, provider.ErrUnsupported)
	switch peer := d.route.Remote.Addr(); {
	case untried && peer.IsLoopback():
		return direct
	case untried:
		return &untriedError{direct, standard}
	case errors.Is(direct, provider.ErrRefused) && errors.Is(standard, provider.ErrTimeout):
		checksums := ""
		if runtime.GOOS != "linux" && peer.Is6() {
			checksums = ", and have it send UDP checksums, which this system requires"
		}
		return fmt.Errorf("%w (or, for a RoCE card or rxe, let UDP port %d through the firewalls%s)", direct, wire.Port, checksums)
	case errors.Is(direct, provider.ErrRefused):
		return standard
	}
	return direct
}

// An untriedError is worded only when it is read. Naming a port's holder is too slow for the manager's lock.
type untriedError struct{ direct, standard error }

func (e *untriedError) Unwrap() error { return e.direct }

func (e *untriedError) Error() string {
	return fmt.Sprintf("%v (RoCE cards and rxe were not tried: %v)", e.direct, e.standard)
}

func (d *dial) fail(err error) {
	e := Event{Type: Rejected, Err: err, Peer: ConnParams{PrivateData: make([]byte, provider.MaxRejectData)}}
	switch rejected, ok := errors.AsType[*rejError](err); {
	case d.id.opts.Datagrams && errors.Is(err, provider.ErrRefused):
		e = Event{Type: Unreachable, Err: err, Peer: ConnParams{PrivateData: make([]byte, wire.MaxSIDRREPData)}, Status: wire.SIDRNoService}
	case ok:
		e.Reason, e.Peer.PrivateData = rejected.reason, rejected.privateData
	case errors.Is(err, provider.ErrWithdrawn):
		e.Reason = wire.ReasonProgram
	case errors.Is(err, provider.ErrRefused): // by ICMP, where a kernel would have sent a REJ
		e.Reason = wire.ReasonNoService
	default:
		e = Event{Type: Unreachable, Err: err}
	}
	if e.Reason == wire.ReasonNoService && d.now().Sub(d.startedAt) < d.id.opts.RelistenTime && d.wasAccepted() {
		d.in(redialDelay, d.start)
		return
	}
	d.stop()
	d.id.notify(e)
}

// wasAccepted reports whether a listener at the dial's address has accepted a connection that still lasts.
func (d *dial) wasAccepted() bool {
	for _, h := range d.handshakes {
		if h.conn.State() == cm.Established && h.conn.Peer.Kind == wire.REP && h.path.Info.Remote == d.route.Remote {
			return true
		}
	}
	return false
}

// succeed gives the winner's handshake to the ID.
func (d *dial) succeed(a *attempt, rtt time.Duration) {
	h, path := a.h, &roceudp.Path{Info: a.route.Describe(a.req.MTU), RTT: rtt}
	if path.Info.Remote = d.route.Remote; a.form == wire.RoCE {
		path.Info.Local = a.req.Src
	}
	a.h = nil
	d.stop()
	d.id.adopt(h, path, a.req.StartPSN)
	d.id.notify(Event{Type: ConnectResponse, Peer: d.id.attr.Peer})
}

// stop does nothing for nil.
func (d *dial) stop() {
	if d == nil {
		return
	}
	d.id.dial = nil
	for _, a := range d.attempts {
		a.stop()
	}
	for _, t := range d.timers {
		t.stop()
	}
}

// A rejError is a REJ and its explanation.
type rejError struct {
	error
	reason      wire.Reason
	privateData []byte
}

func (e *rejError) Unwrap() error { return e.error }

func explainREJ(rej *wire.Message, port uint16) error {
	err := provider.ExplainREJ(rej.Reason, rej.PrivateData, port)
	if rej.Reason == wire.ReasonUnsupported {
		err = fmt.Errorf("%w: the peer no longer speaks version %d of the direct wire form; upgrade Verbena here",
			provider.ErrUnsupported, roceudp.Version)
	}
	return &rejError{err, rej.Reason, rej.PrivateData}
}

// isFinal reports whether the listener has refused or redirected, which the other form cannot change.
func isFinal(err error) bool {
	_, rejected := errors.AsType[*provider.RejectedError](err)
	rej, ok := errors.AsType[*rejError](err)
	return rejected || ok && rej.reason == wire.ReasonRedirect
}
