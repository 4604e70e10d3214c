package bulk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/hostport"
)

const (
	// headStart is how long a route has before the next is dialed too, as in RFC 8305.
	headStart = 250 * time.Millisecond
	// settleTime is how long Dial waits for the further connections, beyond their round trips.
	settleTime = 100 * time.Millisecond
)

// A Route is one way to a peer.
type Route struct {
	// Address is the peer's, as HOST[:PORT].
	Address string
	// LocalAddr and Device choose this end's NIC, as in [verbena.Config]. By default the address does.
	LocalAddr netip.Addr
	Device    string
}

// Dial connects to a listener at HOST[:PORT], and then to its other addresses on the networks that
// both ends are on. It does not look for those if the first link is a tunnel, or stays on this machine.
// Once it returns, ctx no longer matters.
func (e *Engine) Dial(ctx context.Context, address string) (*Peer, error) {
	own := &e.cfg.RDMA
	return e.dial(ctx, []Route{{Address: address}}, own.Device == "" && !own.LocalAddr.IsValid())
}

// DialRoutes is like [Engine.Dial], but uses the given links and no others. It needs one of them to
// work, and keeps trying the rest.
func (e *Engine) DialRoutes(ctx context.Context, routes ...Route) (*Peer, error) {
	if len(routes) == 0 || len(routes) > maxLinks {
		return nil, invalid("%d routes; give 1 to %d", len(routes), maxLinks)
	}
	return e.dial(ctx, slices.Clone(routes), false)
}

func (e *Engine) dial(ctx context.Context, routes []Route, discover bool) (*Peer, error) {
	hosts := make([]string, len(routes))
	for i, r := range routes {
		a, err := hostport.Parse(r.Address, verbena.DefaultPort)
		if err != nil {
			return nil, fmt.Errorf("dial %s: %w: %w", r.Address, verbena.ErrInvalid, err)
		}
		hosts[i] = a.Host
	}
	if err := e.whileOpen(func() { e.workers.Add(1) }); err != nil {
		return nil, err
	}
	defer e.workers.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()

	links := make([]int, len(routes))
	for i := range links {
		links[i] = i
	}
	for {
		first, err := e.dialAny(ctx, routes, links)
		if err != nil {
			return nil, err
		}
		links = slices.DeleteFunc(links, func(link int) bool { return link == first.link })
		patience := e.cfg.RDMA.PeerTimeout
		if len(links) > 0 {
			patience = e.joinTimeout()
		}
		l, err := e.startSession(ctx, first, hosts[first.link], discover, patience)
		if err == nil {
			routes[first.link].Address = l.peer.addr.String() // a name may stand for several machines
			if discover {
				routes[first.link].LocalAddr = pinned(e.network.nics(), endsOf(first.conn.Info()))
			}
			l.peer.openLinks(ctx, routes, l)
			return l.peer, nil
		}
		if len(links) == 0 || ctx.Err() != nil {
			return nil, fmt.Errorf("dial %s: %w", routes[first.link].Address, err)
		}
	}
}

// startSession makes a peer of its first connection, and returns that one's lane once it is ready.
func (e *Engine) startSession(ctx context.Context, first dialed, host string, discover bool, patience time.Duration) (*lane, error) {
	p := e.newPeer(first.conn, first.theirs, first.session)
	d := &dialer{cfg: e.cfg.RDMA, settled: make(chan struct{}), unsettled: 1}
	if tls := d.cfg.TLS; tls != nil && tls.ServerName == "" { // the certificate need not name every address
		d.cfg.TLS = tls.Clone()
		d.cfg.TLS.ServerName = cmp.Or(host, p.addr.Addr().String())
	}
	if p.dialer = d; discover {
		if d.networks = formatPrefixes(networksOf(e.network.nics(), endsOf(first.conn.Info()))); d.networks != nil {
			d.unsettled++
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errNoGreeting)
	defer cancel()
	l, err := p.start(first.conn, first.theirs, p.link(first.link))
	if err == nil {
		err = l.awaitReady(ctx)
	}
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.end(err)
	}
	return l, err
}

// A dialed is a connection that a listener has accepted.
type dialed struct {
	conn    conn
	link    int
	session uint64
	theirs  hello
	err     error
}

// dialAny returns the first connection that comes up. The listener's program never sees the others,
// as they carry no message.
func (e *Engine) dialAny(ctx context.Context, routes []Route, links []int) (dialed, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan dialed, len(routes))
	var errs []error
	for started := 0; len(errs) < len(links); {
		var next <-chan time.Time
		if started < len(links) {
			own, link := e.newHello(), links[started]
			own.Link, own.Session = uint8(link), newID()
			go func() { results <- e.connect(ctx, e.cfg.RDMA, routes[link], own) }()
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case r := <-results:
			if r.err != nil {
				errs = append(errs, r.err)
				continue
			}
			e.workers.Go(func() {
				for range started - len(errs) - 1 {
					if late := <-results; late.err == nil {
						discard(late.conn)
					}
				}
			})
			return r, nil
		}
	}
	return dialed{}, errors.Join(errs...)
}

func (e *Engine) connect(ctx context.Context, cfg verbena.Config, r Route, own hello) dialed {
	cfg.LocalAddr, cfg.Device = cmp.Or(r.LocalAddr, cfg.LocalAddr), cmp.Or(r.Device, cfg.Device)
	c, err := e.network.dial(ctx, cfg, r.Address, func(c conn) error {
		own := own // a dial may run this more than once
		own.Token, own.Ticket = newID(), e.cfg.Ticket
		return prepare(c, own)
	})
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok && rejected.Reason == wrongTicket {
		err = fmt.Errorf("dial %s: %w: %s", r.Address, verbena.ErrAuth, wrongTicket)
	}
	if err != nil {
		return dialed{err: err}
	}
	theirs, err := parseHello(c.Info().PrivateData)
	if err != nil {
		discard(c)
		return dialed{err: fmt.Errorf("dial %s: %w", r.Address, err)}
	}
	return dialed{conn: c, link: int(own.Link), session: own.Session, theirs: theirs}
}

func (l *lane) awaitReady(ctx context.Context) error {
	select {
	case <-l.ready:
	case <-l.done:
		if !isClosed(l.ready) {
			return l.cause
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// openLinks starts the peer's other connections, and gives them a moment to come up.
func (p *Peer) openLinks(ctx context.Context, routes []Route, first *lane) {
	p.mu.Lock()
	for i, r := range routes {
		if k := p.link(i); k == first.link {
			p.keepLink(k, r, first)
		} else {
			p.keepLink(k, r, nil)
		}
	}
	p.dialer.settle()
	patience := time.NewTimer(settleTime + 16*first.window.roundTrip)
	p.mu.Unlock()
	defer patience.Stop()
	select {
	case <-p.dialer.settled:
	case <-patience.C:
	case <-p.done:
	case <-ctx.Done():
	}
}
