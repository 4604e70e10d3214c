package channel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	// maxCandidates bounds the connections that have yet to prove the key. Only one
	// who replays a recorded hello gets that far without it. The oldest makes way.
	maxCandidates = 16
	proofTimeout  = 10 * time.Second
)

// configure returns cfg as a channel needs it, with greet in its Setup hook.
func configure(cfg verbena.Config, greet func(*Channel) error) verbena.Config {
	cfg.SendDepth, cfg.RecvDepth, cfg.MaxMessage = slots, receives, messageSize
	cfg.Domain, cfg.Queue = nil, nil
	cfg.Setup = func(conn *verbena.Conn) error {
		c := newChannel(conn)
		if err := greet(c); err != nil {
			return err
		}
		return c.postReceives()
	}
	return cfg
}

// Dial connects to a [Listener]. Once it returns, ctx no longer matters.
func Dial(ctx context.Context, cfg verbena.Config, address string, opts Options) (*Channel, error) {
	var c *Channel // of the last address that was tried
	g := newGreeter(opts)
	conn, err := configure(cfg, func(attempt *Channel) error {
		c = attempt
		return c.conn.SetPrivateData(g.signedHello())
	}).Dial(ctx, address)
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok && rejected.Reason == ErrWrongKey.Error() {
		return nil, fmt.Errorf("dial %s: %w", address, ErrWrongKey)
	} else if err != nil {
		return nil, err
	}
	if err := c.greetListener(ctx, g); err != nil {
		c.drop()
		return nil, fmt.Errorf("dial %s: %w", conn.Info().RemoteAddr, err)
	}
	c.start()
	return c, nil
}

func (c *Channel) greetListener(ctx context.Context, g *greeter) error {
	hello, _, err := cutHello(c.Info().PrivateData)
	if err != nil {
		return err
	}
	if c.out.sealer, c.in.sealer, err = g.agree(hello, true); err != nil {
		return err
	}
	if err := c.offerRing(ctx); err != nil { // iWARP needs the dialer to send first
		return err
	}
	return c.awaitRing(ctx)
}

// A Listener waits for the one dialer that has the key.
type Listener struct {
	ln       *verbena.Listener
	opts     Options
	stranger func(netip.AddrPort, error)
}

// Listen listens at [HOST][:PORT]. It tells cfg.Warn of the first stranger.
// It takes the TCP port of that number too, so that a firewall can let iWARP in.
func Listen(cfg verbena.Config, address string, opts Options) (*Listener, error) {
	cfg.ListenTCP = true
	l := &Listener{opts: opts}
	var once sync.Once
	l.stranger = func(from netip.AddrPort, why error) {
		if cfg.Warn != nil {
			once.Do(func() { cfg.Warn(fmt.Sprintf("ignored a connection from %s: %v", from.Addr(), why)) })
		}
	}
	var err error
	if l.ln, err = configure(cfg, l.greetDialer).Listen(address); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Listener) greetDialer(c *Channel) error {
	info := c.Info()
	hello, err := l.opts.checkSignedHello(info.PrivateData)
	if err != nil {
		l.stranger(info.RemoteAddr, err)
		if errors.Is(err, errNoHello) {
			return &verbena.RejectedError{Reason: "this port awaits one transfer by verbena cp or verbena pipe"}
		}
		return &verbena.RejectedError{Reason: err.Error()}
	}
	g := newGreeter(l.opts)
	if c.out.sealer, c.in.sealer, err = g.agree(hello, false); err != nil {
		return err
	}
	c.conn.SetValue(c)
	return c.conn.SetPrivateData(g.hello)
}

// Accept waits for a dialer that proves the key, and drops all others. Once it
// returns, ctx no longer matters, and the listener may be closed.
func (l *Listener) Accept(ctx context.Context) (*Channel, error) {
	search, stop := context.WithCancel(ctx)
	defer stop()
	var candidates sync.WaitGroup
	proven := make(chan *Channel, 1)
	err := l.eachCandidate(search, func(ctx context.Context, c *Channel) {
		candidates.Go(func() {
			if c.awaitRing(ctx) == nil {
				select {
				case proven <- c:
					stop()
					return
				default:
				}
			}
			c.drop()
		})
	})
	stop()
	candidates.Wait()
	if len(proven) == 0 {
		return nil, err
	}
	c := <-proven
	if err := c.offerRing(ctx); err != nil {
		c.Abort(err)
		return nil, err
	}
	c.start()
	return c, nil
}

// eachCandidate gives each connection to try, with a context that ends when it
// must make way.
func (l *Listener) eachCandidate(ctx context.Context, try func(context.Context, *Channel)) error {
	var evict [maxCandidates]context.CancelFunc
	for i := 0; ; i = (i + 1) % maxCandidates {
		conn, err := l.ln.Accept(ctx)
		if err != nil {
			return err
		}
		if evict[i] != nil {
			evict[i]()
		}
		turn, cancel := context.WithCancel(ctx)
		evict[i] = cancel
		try(turn, conn.Value().(*Channel))
	}
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() netip.AddrPort { return l.ln.Addr() }

// Providers returns those that the listener accepts on.
func (l *Listener) Providers() []verbena.Provider { return l.ln.Providers() }

// Close stops listening. A channel that Accept has returned stays open.
func (l *Listener) Close() error { return l.ln.Close() }

// offerRing registers this end's buffers, and tells the peer where to write.
func (c *Channel) offerRing(ctx context.Context) (err error) {
	if c.out.ring, err = c.conn.Alloc(ringSize, verbena.LocalOnly); err != nil {
		return err
	}
	if c.in.ring, err = c.conn.Alloc(ringSize, verbena.RemoteWrite); err != nil {
		return err
	}
	remote, err := c.conn.Remote(c.in.ring)
	if err != nil {
		return err
	}
	body, err := remote.MarshalBinary()
	if err != nil {
		return err
	}
	return c.conn.Send(ctx, c.out.sealControl(kindRing, 0, body))
}

// awaitRing takes the peer's first message, which proves that it has the key.
func (c *Channel) awaitRing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	for c.out.theirs.Len == 0 {
		if err := c.step(ctx); errors.Is(err, ErrForged) {
			return ErrWrongKey
		} else if errors.Is(err, context.DeadlineExceeded) {
			return errors.New("the other end connected, but did not prove that it has the key")
		} else if err != nil {
			return err
		}
	}
	return nil
}
