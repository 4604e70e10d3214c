package channel

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

// A linksCarrier is a bulk peer. A record is a write, and a message is a notice.
type linksCarrier struct {
	engine *engine
	peer   *bulk.Peer
	out    *bulk.Region
	theirs bulk.Remote

	ctx      context.Context // ends with abort
	cancel   context.CancelFunc
	records  chan *bulk.Transfer // in flight, the oldest first
	retiring sync.WaitGroup

	mu   sync.Mutex
	last *bulk.Transfer // notices keep their order, so it is done after all others
	told []share        // by the peer, at the end of its stream
}

// An engine is closed by the last of its users: a port, and the carriers that came from it.
type engine struct {
	*bulk.Engine
	users atomic.Int32
}

// newEngine returns one with one user.
func newEngine(cfg verbena.Config, opts Options) (*engine, error) {
	// One connection carries more than the one core that seals records can give it.
	inner, err := bulk.New(bulk.Config{ConnsPerLink: 1, Ticket: opts.ticket(), RDMA: cfg})
	e := &engine{Engine: inner}
	e.users.Store(1)
	return e, err
}

// ticket keeps strangers from costing the listener anything. One who has overheard it fails the hello.
func (o Options) ticket() (t [16]byte) {
	return [len(t)]byte(infallible(hkdf.Key(sha256.New, o.Key[:], nil, "verbena ticket "+o.Purpose, len(t))))
}

func (e *engine) release() {
	if e.users.Add(-1) == 0 {
		_ = e.Close()
	}
}

func (e *engine) newChannel(peer *bulk.Peer) *Channel {
	e.users.Add(1)
	k := &linksCarrier{engine: e, peer: peer, records: make(chan *bulk.Transfer, slots)}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	return newChannel(k)
}

// DialLinks connects to the listener of [ListenLinks], with a link to each address. Given only
// one, it adds a link on every other network that the ends share. Once it returns, ctx no longer matters.
func DialLinks(ctx context.Context, cfg verbena.Config, addresses []string, opts Options) (*Channel, error) {
	e, err := newEngine(cfg, opts)
	if err != nil {
		return nil, err
	}
	defer e.release()
	var peer *bulk.Peer
	if len(addresses) == 1 {
		peer, err = e.Dial(ctx, addresses[0])
	} else {
		routes := make([]bulk.Route, len(addresses))
		for i, address := range addresses {
			routes[i].Address = address
		}
		peer, err = e.DialRoutes(ctx, routes...)
	}
	if errors.Is(err, verbena.ErrAuth) {
		return nil, fmt.Errorf("dial %s: %w", strings.Join(addresses, ", "), ErrWrongKey)
	}
	if err != nil {
		return nil, err
	}
	c := e.newChannel(peer)
	if err := c.greet(ctx, opts); err != nil {
		c.drop()
		return nil, fmt.Errorf("dial %s: %w", strings.Join(addresses, ", "), err)
	}
	return c, nil
}

// ListenLinks is like [Listen], for a channel over several links. The port stays open
// for those to rejoin, until the channel ends.
func ListenLinks(cfg verbena.Config, address string, opts Options) (*Listener, error) {
	cfg.ListenTCP = true
	e, err := newEngine(cfg, opts)
	if err != nil {
		return nil, err
	}
	ln, err := e.Listen(address)
	if err != nil {
		e.release()
		return nil, err
	}
	l := newListener(cfg, opts)
	l.port = &linksPort{engine: e, ln: ln}
	return l, nil
}

type linksPort struct {
	engine  *engine
	ln      *bulk.Listener
	closing sync.Once
}

func (p *linksPort) addr() netip.AddrPort { return p.ln.Addr() }

func (p *linksPort) close() error {
	defer p.closing.Do(p.engine.release)
	return p.ln.Close()
}

func (p *linksPort) accept(ctx context.Context) (*Channel, error) {
	peer, err := p.ln.Accept(ctx)
	if err != nil {
		return nil, err
	}
	return p.engine.newChannel(peer), nil
}

// openRings comes after the listener's choice, so no stranger is there to reach the engine's memory.
func (k *linksCarrier) openRings(written chan<- struct{}) (out, in, address []byte, err error) {
	if k.out, err = k.engine.Alloc(ringSize, verbena.LocalOnly); err != nil {
		return nil, nil, nil, err
	}
	ring, err := k.engine.Alloc(ringSize, verbena.RemoteWrite)
	if err != nil {
		return nil, nil, nil, err
	}
	k.retiring.Go(func() { k.retire(written) })
	address, err = ring.Remote().MarshalBinary()
	return k.out.Bytes(), ring.Bytes(), address, err
}

func (k *linksCarrier) retire(written chan<- struct{}) {
	for {
		select {
		case t := <-k.records:
			if t.Wait() != nil {
				_ = k.peer.Close() // the stream cannot go on without that record
				return
			}
			written <- struct{}{}
		case <-k.peer.Done():
			return
		}
	}
}

func (k *linksCarrier) aim(address []byte) error {
	if k.theirs.UnmarshalBinary(address) != nil || k.theirs.Len() != ringSize {
		return errOutOfTurn
	}
	return nil
}

func (k *linksCarrier) start(pieces []bulk.Piece, message []byte) (*bulk.Transfer, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t, err := k.peer.StartWrite(k.ctx, pieces, message)
	if err == nil {
		k.last = t
	}
	return t, err
}

func (k *linksCarrier) sendRecord(_ context.Context, offset, size int, message []byte) error {
	t, err := k.start([]bulk.Piece{{Local: k.out.Slice(offset, size), Remote: k.theirs.Slice(offset, size)}}, message)
	if err == nil {
		k.records <- t
	}
	return err
}

func (k *linksCarrier) send(_ context.Context, message []byte) error {
	_, err := k.start(nil, message)
	return err
}

func (k *linksCarrier) receive(ctx context.Context) ([]byte, error) { return k.peer.NextNotice(ctx) }

func (k *linksCarrier) ended() bool { return k.peer.Err() != nil }
func (k *linksCarrier) abort()      { k.cancel() }

// drain waits until all that was sent has arrived, or never will.
func (k *linksCarrier) drain() {
	k.mu.Lock()
	last := k.last
	k.mu.Unlock()
	if last != nil {
		<-last.Done()
	}
}

func (k *linksCarrier) close() {
	k.drain()
	_ = k.peer.Close()
	k.cancel()
	k.retiring.Wait()
	k.engine.release()
}

// info is that of the first link that has worked.
func (k *linksCarrier) info() verbena.Info {
	for _, link := range k.peer.Links() {
		if link.Info.Provider != "" {
			return link.Info
		}
	}
	return verbena.Info{RemoteAddr: k.peer.Addr()}
}
