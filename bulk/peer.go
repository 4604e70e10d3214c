package bulk

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena"
)

// A Peer is another engine, with all the links to it.
type Peer struct {
	engine   *Engine
	id       uint64 // of the other engine
	session  uint64
	addr     netip.AddrPort
	dialer   *dialer   // nil at the listener's end
	listener *Listener // nil at the dialer's

	ctx   context.Context // ends with the peer
	stop  context.CancelFunc
	ready chan struct{} // closed when the first lane is
	done  chan struct{}

	// mu also guards the peer's links, lanes and transfers.
	mu       sync.Mutex
	err      error // why no transfer can start
	ended    bool  // and no goodbye is on its way
	links    []*link
	lanes    []*lane
	backlog  backlog
	notices  notices
	fences   fences
	liveness liveness
}

// newPeer returns a peer whose first connection is c.
func (e *Engine) newPeer(c conn, theirs hello, session uint64) *Peer {
	p := &Peer{
		engine: e, id: theirs.Engine, session: session, addr: c.Info().RemoteAddr,
		ready: make(chan struct{}), done: make(chan struct{}),
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.backlog.active, p.backlog.refused = make(map[*Transfer]struct{}), make(map[*Transfer]struct{})
	p.fences.pending = make(map[uint64]bool)
	p.notices.arrived = make(chan struct{}, 1)
	return p
}

// start takes over the peer's first connection.
func (p *Peer) start(c conn, theirs hello, k *link) (*lane, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.engine
	err := e.whileOpen(func() {
		e.peers[p] = struct{}{}
		e.workers.Go(p.watch)
	})
	if err != nil {
		p.end(err)
	}
	return p.addLane(c, theirs, k)
}

// Addr returns the peer's address on the first link.
func (p *Peer) Addr() netip.AddrPort { return p.addr }

// Done returns a channel that is closed when the peer has ended, for any reason. Its transfers
// are done by then, and it can no longer touch this end's memory.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Err returns why the peer has ended or is ending, or nil. It is [io.EOF] if the other end closed it.
func (p *Peer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// Close fails the transfers that are not done, tells the other end, and waits for [Peer.Done].
// That takes a round trip, and at most a second.
func (p *Peer) Close() error {
	p.sayGoodbye()
	<-p.done
	return nil
}

func (p *Peer) sayGoodbye() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return
	}
	p.refuse(verbena.ErrClosed)
	for _, l := range p.lanes {
		if l.isReady {
			l.sendGoodbye()
		}
	}
}

func (l *lane) sendGoodbye() {
	// Or a notice that the program has acted on could fail at its sender.
	l.send(frame{kind: frameAck, number: l.peer.notices.received})
	l.send(frame{kind: frameGoodbye})
}

// refuse fails all transfers, present and future.
func (p *Peer) refuse(cause error) {
	if p.err != nil {
		return
	}
	p.err = cause
	for t := range p.backlog.active {
		t.fail(cause)
	}
}

// end closes every lane. The last one to go finishes the peer.
func (p *Peer) end(cause error) {
	if p.ended {
		return
	}
	p.ended = true
	p.refuse(cause)
	p.stop()
	for _, l := range p.lanes {
		l.drop(cause)
	}
	p.finishIfEnded()
}

func (p *Peer) finishIfEnded() {
	if !p.ended || len(p.lanes) > 0 {
		return
	}
	p.engine.mu.Lock()
	delete(p.engine.peers, p)
	p.engine.mu.Unlock()
	close(p.done)
}

// A link is a pair of NICs.
type link struct {
	number int
	Link
	worked   bool // it has had a lane that was ready
	reported bool // as down
	lostAt   int  // the tick at which it last lost a lane
	next     int  // counts the transfers of the backlog that it has no more use for
}

// A Link describes a pair of NICs, and what has crossed it.
type Link struct {
	// Info is that of the link's latest connection. For a link that has had none, it has only
	// the addresses that are being tried.
	Info verbena.Info
	// Conns is how many connections work now. With none, the link is down.
	Conns int
	// Err is why a connection last failed, or could not be made.
	Err error
	// Drops counts the connections that have failed.
	Drops int
	// BytesWritten and BytesRead count the data of this end's transfers that has arrived.
	BytesWritten, BytesRead int64
}

func (k *link) String() string {
	return fmt.Sprintf("the link from %v to %v", k.Info.LocalAddr.Addr(), k.Info.RemoteAddr.Addr())
}

// Links describes the links that work or have worked, and at the dialer also those that it tries.
func (p *Peer) Links() []Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	links := make([]Link, len(p.links))
	for i, k := range p.links {
		links[i] = k.Link
	}
	return links
}

// link returns the link with the dialer's number, which it adds if need be.
func (p *Peer) link(number int) *link {
	i, found := slices.BinarySearchFunc(p.links, number, func(k *link, n int) int { return k.number - n })
	if !found {
		p.links = slices.Insert(p.links, i, &link{number: number})
	}
	return p.links[i]
}
