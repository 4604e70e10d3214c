package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	// A connection is dialed again after a pause that doubles. A link that has never worked may be none.
	firstPause, maxPause, maxPauseUnproven = 10 * time.Millisecond, time.Second, 30 * time.Second
	// A lane that fails sooner than stableAfter does not reset the pause.
	stableAfter = 2 * time.Second
)

// A dialer is what the dialing end needs to keep its lanes up. The peer's lock guards it.
type dialer struct {
	cfg      verbena.Config
	networks []byte // for the listener; nil once it has answered, or if there is no need to ask
	// unsettled counts that answer, and the connections whose first dial has not ended.
	unsettled int
	settled   chan struct{}
}

func (d *dialer) settle() {
	if d.unsettled--; d.unsettled == 0 && !isClosed(d.settled) {
		close(d.settled)
	}
}

// takeOffer adds the links to the listener's other addresses.
func (p *Peer) takeOffer(text []byte) error {
	d := p.dialer
	offered, err := parsePrefixes(text)
	if d == nil || err != nil {
		return violation("an offer of addresses that is malformed, or not a listener's")
	}
	if d.networks == nil {
		return nil
	}
	d.networks = nil
	for i, pair := range pair(p.engine.network.nics(), endsOf(p.links[0].Info), offered) {
		address := netip.AddrPortFrom(pair.remote, p.addr.Port())
		p.keepLink(p.link(i+1), Route{Address: address.String(), LocalAddr: pair.local}, nil)
	}
	d.settle()
	return nil
}

// keepLink keeps a link's lanes up, starting from first if that is not nil. Only one is dialed until
// the link has worked.
func (p *Peer) keepLink(k *link, r Route, first *lane) {
	if first == nil {
		k.Info.LocalAddr = netip.AddrPortFrom(r.LocalAddr, 0)
		k.Info.RemoteAddr, _ = netip.ParseAddrPort(r.Address) // unless it is a name
	}
	p.keepLane(k, r, first, p.engine.cfg.ConnsPerLink-1)
}

// keepLane dials a connection whenever there is none, until the peer ends. Once it has one, it starts
// its siblings.
func (p *Peer) keepLane(k *link, r Route, l *lane, siblings int) {
	p.dialer.unsettled++
	p.engine.workers.Go(func() {
		for pause, isFirst := firstPause, true; ; l, isFirst = nil, false {
			if l == nil {
				l = p.join(k, r)
			}
			p.mu.Lock()
			for ; l != nil && siblings > 0; siblings-- {
				p.keepLane(k, r, nil, 0)
			}
			if isFirst {
				p.dialer.settle()
			}
			longest := maxPauseUnproven
			if k.worked {
				longest = maxPause
			}
			p.mu.Unlock()
			if joined := time.Now(); l != nil {
				if cause := p.follow(l, r); time.Since(joined) > stableAfter || !blamesLink(cause) {
					pause = firstPause
				}
			}
			select {
			case <-time.After(min(pause, longest)):
				pause = min(2*pause, longest)
			case <-p.ctx.Done():
				return
			}
		}
	})
}

func blamesLink(cause error) bool { return !isMemoryFault(cause) && !errors.Is(cause, errWithdrawn) }

// follow returns why l has ended. While no lane answers it dials another, since only the connections
// may be dead: a firewall can forget them, and TCP waits ever longer to retransmit.
func (p *Peer) follow(l *lane, r Route) error {
	for {
		select {
		case <-l.done:
			return l.cause
		case <-l.stuck:
		}
		if fresh := p.join(l.link, r); fresh != nil {
			p.mu.Lock()
			if l.silence.unanswered > dropAfter || l.cause != nil {
				l.drop(errStopped)
				l = fresh
			} else {
				fresh.spare = true
				fresh.drop(verbena.ErrClosed)
			}
			p.mu.Unlock()
		}
	}
}

var errNoGreeting = fmt.Errorf("%w: a connection came up, but its first message got no answer; check the link's MTU", verbena.ErrTimeout)

// joinTimeout is short, as a dial that began before its link healed may not notice.
func (e *Engine) joinTimeout() time.Duration { return max(2*time.Second, e.cfg.RDMA.PeerTimeout/8) }

// join returns a new lane that is ready, or nil.
func (p *Peer) join(k *link, r Route) *lane {
	e := p.engine
	ctx, cancel := context.WithTimeout(p.ctx, e.joinTimeout())
	defer cancel()
	own := e.newHello()
	own.Joins, own.Link, own.Session = true, uint8(k.number), p.session
	d := e.connect(ctx, p.dialer.cfg, r, own)
	if d.err == nil && d.theirs.Engine != p.id {
		discard(d.conn)
		d.err = violation("another engine's ID")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var l *lane
	if d.err == nil {
		l, d.err = p.addLane(d.conn, d.theirs, k)
	}
	if d.err != nil {
		if !p.ended {
			p.joinFailed(k, d.err)
		}
		return nil
	}
	p.mu.Unlock()
	err := l.awaitReady(ctx)
	if p.mu.Lock(); err != nil {
		l.drop(errNoGreeting)
		return nil
	}
	return l
}

// joinFailed ends the peer if no lane answers, and a link that used to lead to it shows that it has gone.
func (p *Peer) joinFailed(k *link, err error) {
	var engine uint64
	rejected, refusedSession := errors.AsType[*verbena.RejectedError](err)
	if refusedSession {
		_, scanErr := fmt.Sscanf(rejected.Reason, noSession, &engine)
		refusedSession = scanErr == nil
	}
	// A firewall can refuse a dial to a peer that has only paused, so that counts only once no lane is left.
	answers := func(l *lane) bool { return !refusedSession || l.silence.unanswered <= dropAfter }
	gone := k.worked && !slices.ContainsFunc(p.lanes, answers)
	switch {
	case refusedSession && engine == p.id:
		err = fmt.Errorf("%w: %v has given up on this end", io.ErrUnexpectedEOF, p.addr)
	case refusedSession && k.worked:
		err = fmt.Errorf("%w at %v; dial it again", ErrRestarted, p.addr)
	case refusedSession:
		err = fmt.Errorf("%w: another engine listens at that address", verbena.ErrRefused)
	case errors.Is(err, verbena.ErrRefused) && gone:
		err = fmt.Errorf("%w: the program at %v has exited", verbena.ErrTimeout, p.addr)
	case errors.Is(err, context.DeadlineExceeded):
		err, gone = fmt.Errorf("%w: no answer to a dial", verbena.ErrTimeout), false
	default:
		gone = false
	}
	if k.Err = err; gone {
		p.end(err)
	}
}
