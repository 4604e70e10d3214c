package channel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena"
)

// maxCandidates bounds the dialers that have yet to prove the key. The oldest makes way.
// On one connection, only one who replays a recorded hello gets that far without the key.
const maxCandidates = 16

// A Listener waits for the one dialer that has the key.
type Listener struct {
	port     port
	opts     Options
	stranger func(netip.AddrPort, error)
}

// A port gives channels whose dialers have yet to prove the key.
type port interface {
	accept(ctx context.Context) (*Channel, error)
	addr() netip.AddrPort
	close() error
}

func newListener(cfg verbena.Config, opts Options) *Listener {
	var once sync.Once
	return &Listener{opts: opts, stranger: func(from netip.AddrPort, why error) {
		if cfg.Warn != nil {
			once.Do(func() { cfg.Warn(fmt.Sprintf("ignored a connection from %s: %v", from.Addr(), why)) })
		}
	}}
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
			if l.awaitProof(ctx, c) == nil {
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
	return (<-proven).admit(ctx)
}

func (l *Listener) awaitProof(ctx context.Context, c *Channel) error {
	if c.out.sealer == nil { // the hello was not in private data
		if err := c.awaitGreeting(ctx, l.opts); err != nil {
			if errors.Is(err, ErrWrongKey) || errors.Is(err, errNoHello) {
				l.stranger(c.Info().RemoteAddr, err)
			}
			return err
		}
	}
	return c.awaitRing(ctx)
}

// eachCandidate gives each connection to try, with a context that ends when it
// must make way.
func (l *Listener) eachCandidate(ctx context.Context, try func(context.Context, *Channel)) error {
	var evict [maxCandidates]context.CancelFunc
	for i := 0; ; i = (i + 1) % maxCandidates {
		c, err := l.port.accept(ctx)
		if err != nil {
			return err
		}
		if evict[i] != nil {
			evict[i]()
		}
		turn, cancel := context.WithCancel(ctx)
		evict[i] = cancel
		try(turn, c)
	}
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() netip.AddrPort { return l.port.addr() }

// Close stops listening. A channel that Accept has returned stays open.
func (l *Listener) Close() error { return l.port.close() }
