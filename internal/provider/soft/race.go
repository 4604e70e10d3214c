package soft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
	"github.com/verbena-rdma/verbena/internal/soft/iwarptcp"
)

const (
	// leastSYNInterval is the time between two tries of a TCP connection, unless the path is long.
	leastSYNInterval = 100 * time.Millisecond
	// replyPatience is how long an offered port that has connected may stay silent, before UDP is
	// tried as well. Something between the ends may accept every connection, or drop full segments.
	replyPatience = time.Second
)

// A race chooses the wire of one dial. The first reply wins.
//
// It asks by UDP first, because the TCP port of a listener's number may be another server of the
// same program. A listener that has iWARP answers with an offer of a port, and any other goes
// on with UDP's handshake. TCP is tried without an offer only when UDP leads nowhere, and
// UDP is asked again when the offered port does.
type race struct {
	*dialer
	qp          *qp
	privateData []byte
	began       time.Time
	limit       time.Duration // PeerTimeout, or less if the caller has a deadline
	unanswered  chan struct{}
	impatience  *time.Timer // with the TCP attempt

	udp    *udpEndpoint // nil unless it is dialing
	udpErr error
	tcp    *tcpAttempt // nil unless it is dialing
	// triedTCP is set by the first attempt, and redirected by an offer in this race.
	triedTCP, redirected bool
}

type tcpAttempt struct {
	offer     *iwarptcp.Offer // nil for the port that was dialed, open to anybody
	cancel    context.CancelFunc
	connected atomic.Bool
	waited    bool // for replyPatience
	result    chan tcpResult
}

type tcpResult struct {
	handshake *iwarptcp.Handshake
	err       error
}

// errGoOn is a step's result if the race is not over.
var errGoOn = errors.New("the race goes on")

func (r *race) run(ctx context.Context) error {
	deadline, hasDeadline := ctx.Deadline()
	r.began, r.unanswered, r.impatience = time.Now(), make(chan struct{}, 1), time.NewTimer(r.opts.PeerTimeout)
	defer r.stop()
	if r.limit = r.opts.PeerTimeout; hasDeadline {
		r.limit = min(r.limit, time.Until(deadline))
	}
	err := r.start()
	for err == errGoOn { //nolint:errorlint // it is never wrapped
		var byUDP <-chan connect.Event
		var byTCP <-chan tcpResult
		if r.udp != nil {
			byUDP = r.udp.outcome
		}
		if r.tcp != nil {
			byTCP = r.tcp.result
		}
		select {
		case e := <-byUDP:
			err = r.handleUDP(e)
		case result := <-byTCP:
			err = r.handleTCP(ctx, result)
		case <-r.unanswered:
			if !r.triedTCP {
				r.dialTCP(nil)
			}
		case <-r.impatience.C:
			err = r.losePatience()
		case <-r.closed:
			err = net.ErrClosed
		case <-ctx.Done():
			err = r.giveUp(context.Cause(ctx))
		}
	}
	return err
}

// giveUp follows the end of the caller's context. A caller with little patience still learns of a
// refusal, and its next dial avoids an offered port that has led nowhere.
func (r *race) giveUp(cause error) error {
	if errors.Is(r.udpErr, provider.ErrRefused) {
		return fmt.Errorf("%w (on TCP: %w)", r.udpErr, cause)
	}
	if r.redirected && r.udp != nil && errors.Is(cause, context.DeadlineExceeded) {
		r.learn(lesson{tcpBlocked: true})
	}
	return cause
}

func (r *race) key() offerKey  { return offerKey{r.route.Local.Addr(), r.route.Remote} }
func (r *race) learn(l lesson) { r.provider.offers.learn(r.key(), l) }

func (r *race) start() error {
	switch known := r.provider.offers.recall(r.key()); {
	case r.opts.Wire == provider.WireIWARP:
		r.dialTCP(nil)
	case r.qp.dcqcn.Load() != provider.DefaultDCQCN: // the Setup hook has changed it
		r.triedTCP = true
		return r.dialUDP(false)
	case known.tcpBlocked:
		return r.dialUDP(false)
	case known.udpBlocked:
		r.dialTCP(nil)
		return r.dialUDP(true)
	case known.offer != nil:
		r.dialTCP(known.offer)
	default:
		return r.dialUDP(true)
	}
	return errGoOn
}

func (r *race) stop() {
	r.impatience.Stop()
	r.stopUDP()
	r.stopTCP()
}

func (r *race) stopUDP() {
	if r.udp != nil {
		_ = r.udp.Close()
	}
	r.udp = nil
}

func (r *race) stopTCP() {
	if r.tcp != nil {
		r.tcp.cancel()
	}
	r.tcp = nil
}

func (r *race) timeLeft() time.Duration {
	return max(r.opts.PeerTimeout-time.Since(r.began).Truncate(10*time.Millisecond), 0)
}

func (r *race) dialUDP(redirectable bool) error {
	if r.udp != nil {
		return errGoOn
	}
	opts := connect.Options{Options: udpOptions(r.opts), Redirectable: redirectable}
	if opts.PeerTimeout = r.timeLeft(); !r.triedTCP {
		opts.Unanswered = func() {
			select {
			case r.unanswered <- struct{}{}:
			default:
			}
		}
	}
	r.udp = r.provider.newUDPEndpoint(udpOptions(r.opts), r.route)
	return cmp.Or(r.udp.start(r.qp, r.privateData, opts), errGoOn)
}

// synInterval allows for a round trip as long as the race has been.
func (r *race) synInterval() time.Duration {
	return min(max(leastSYNInterval, 2*time.Since(r.began)), r.limit/(2*iwarptcp.Tries))
}

func (r *race) dialTCP(offer *iwarptcp.Offer) {
	r.stopTCP()
	peer, interval := r.route.Remote, r.synInterval()
	if offer != nil && offer.Port != 0 {
		peer = netip.AddrPortFrom(peer.Addr(), offer.Port)
	}
	ctx, cancel := context.WithCancel(context.Background())
	a := &tcpAttempt{offer: offer, cancel: cancel, result: make(chan tcpResult)}
	r.tcp, r.triedTCP = a, true
	r.impatience.Reset(iwarptcp.Tries * interval)
	request, timeout := iwarptcp.Request{PrivateData: r.privateData, Offer: offer, QP: r.qp.Number()}, r.timeLeft()
	go func() {
		limited, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		var h *iwarptcp.Handshake
		conn, strayed, err := iwarptcp.Dial(limited, r.opts.Source, peer, interval)
		if err == nil {
			if a.connected.Store(true); strayed {
				r.warnOfStraying()
			}
			h, err = r.provider.tcp.Request(limited, conn, request, r.opts)
		}
		switch {
		case err != nil && limited.Err() != nil:
			err = r.explainSilence(a.connected.Load(), peer.Port())
		case r.opts.TLS != nil && !a.connected.Load() && errors.Is(err, provider.ErrRefused):
			err = fmt.Errorf("%w on TCP port %d; start the server there with a key or certificate too, as one without may take only UDP",
				provider.ErrRefused, peer.Port())
		}
		select {
		case a.result <- tcpResult{h, err}:
		case <-ctx.Done():
			if err == nil {
				h.Close()
			}
		}
	}()
}

// warnOfStraying warns once for each source address.
func (d *dialer) warnOfStraying() {
	from := d.opts.Source.Addr
	if _, warned := d.provider.strayed.LoadOrStore(from, nil); !warned {
		d.opts.Warn(fmt.Sprintf("%v did not answer on the interface of %v, so TCP from that address leaves by another; "+
			"check its cable, and for several NICs in one subnet set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2",
			d.route.Remote.Addr(), from))
	}
}

func (d *dialer) explainSilence(connected bool, port uint16) error {
	if connected {
		return fmt.Errorf("%w after %v: TCP port %d took the connection, but gave no iWARP reply; check that an RDMA server has that port",
			provider.ErrTimeout, d.opts.PeerTimeout, port)
	}
	return fmt.Errorf("%w after %v; check that the host is up, that a server runs there, and that its firewall lets in TCP port %d",
		provider.ErrTimeout, d.opts.PeerTimeout, port)
}

func isRejection(err error) bool {
	_, ok := errors.AsType[*provider.RejectedError](err)
	return ok
}

func (r *race) handleUDP(e connect.Event) error {
	if e.Type == connect.ConnectResponse {
		if r.redirected {
			r.learn(lesson{tcpBlocked: true})
		}
		winner := r.udp
		r.udp = nil
		r.stopTCP()
		if err := r.choose(winner); err != nil {
			return err
		}
		return winner.finish(r.qp, e)
	}
	r.stopUDP()
	switch r.udpErr = e.Err; {
	case e.Reason == wire.ReasonRedirect && !r.redirected:
		r.follow(iwarptcp.ParseOffer(e.Peer.PrivateData))
	case isRejection(e.Err), errors.Is(e.Err, provider.ErrWithdrawn), r.timeLeft() == 0 && (r.tcp == nil || !r.tcp.connected.Load()):
		return e.Err
	case !r.triedTCP:
		r.dialTCP(nil)
	case r.tcp == nil:
		return e.Err
	default:
		r.impatience.Reset(leastSYNInterval)
	}
	return errGoOn
}

// follow dials an offered port, unless an attempt is on its way there.
func (r *race) follow(offer iwarptcp.Offer) {
	r.redirected, r.udpErr = true, nil
	if a := r.tcp; a != nil && (a.offer == nil && offer.Port == 0 || a.offer != nil && *a.offer == offer) {
		a.offer = &offer
		r.impatience.Reset(iwarptcp.Tries * r.synInterval())
	} else {
		r.dialTCP(&offer)
	}
}

func (r *race) handleTCP(ctx context.Context, result tcpResult) error {
	offer := r.tcp.offer
	r.stopTCP()
	switch {
	case result.err == nil:
		// An offer that was only recalled is not renewed, so that a dialer keeps needing UDP.
		if r.redirected {
			r.learn(lesson{offer: offer})
		} else if offer == nil && r.udp != nil {
			r.learn(lesson{udpBlocked: true})
		}
		r.stopUDP()
		winner := &tcpEndpoint{provider: r.provider, opts: r.opts, handshake: result.handshake}
		if err := r.choose(winner); err != nil {
			return err
		}
		return winner.Establish(ctx, r.qp, nil)
	case isRejection(result.err), r.opts.Wire == provider.WireIWARP:
		return result.err
	case r.udp != nil:
		return errGoOn
	case r.udpErr != nil && (!errors.Is(r.udpErr, provider.ErrRefused) || !errors.Is(result.err, provider.ErrUnsupported)):
		return r.udpErr
	case r.udpErr != nil, r.timeLeft() == 0:
		return result.err
	}
	r.learn(lesson{})
	r.triedTCP = r.redirected // an offer that was only recalled says nothing of today's listener
	return r.dialUDP(!r.redirected)
}

// losePatience is for a TCP attempt that has had time to connect.
func (r *race) losePatience() error {
	switch a := r.tcp; {
	case a == nil, r.opts.Wire == provider.WireIWARP:
	case r.udpErr != nil && !a.connected.Load():
		return r.udpErr
	case r.udpErr != nil, a.offer == nil:
	case a.connected.Load() && !a.waited:
		a.waited = true
		r.impatience.Reset(min(replyPatience, (r.limit-time.Since(r.began))/2))
	default:
		return r.dialUDP(!r.redirected)
	}
	return errGoOn
}
