package bulk

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena"
)

// maxWaiting bounds the peers that have connected and await Accept.
const maxWaiting = 1024

// A Listener accepts peers.
type Listener struct {
	engine  *Engine
	inner   acceptor
	peers   chan *Peer
	closing chan struct{}
	release func() // closes inner, once

	mu       sync.Mutex
	err      error // why it takes no new peer
	sessions map[uint64]*Peer
	waiting  int
}

// Listen listens at [HOST][:PORT]. With no host, a dialer is also offered this machine's addresses
// on the other networks that they share. With port 0 it picks a free port.
func (e *Engine) Listen(address string) (*Listener, error) {
	cfg := e.cfg.RDMA
	cfg.LocalAddr = netip.Addr{} // is for dials
	return e.listen(func(setup func(conn) error) (acceptor, error) { return e.network.listen(cfg, address, setup) })
}

func (e *Engine) listen(open func(setup func(conn) error) (acceptor, error)) (*Listener, error) {
	ln := &Listener{engine: e, peers: make(chan *Peer), closing: make(chan struct{}), sessions: make(map[uint64]*Peer)}
	inner, err := open(ln.setup)
	if err != nil {
		return nil, err
	}
	ln.inner, ln.release = inner, sync.OnceFunc(func() { _ = inner.Close() })
	err = e.whileOpen(func() {
		e.listeners[ln] = struct{}{}
		e.workers.Go(ln.run)
	})
	if err != nil {
		ln.release()
		return nil, err
	}
	return ln, nil
}

// Addr returns the address that the listener is bound to.
func (ln *Listener) Addr() netip.AddrPort { return ln.inner.Addr() }

// Accept waits for the next peer. One that is waiting is returned even if ctx is done.
func (ln *Listener) Accept(ctx context.Context) (*Peer, error) {
	select {
	case p := <-ln.peers:
		return p, nil
	default:
	}
	select {
	case p := <-ln.peers:
		return p, nil
	case <-ln.closing:
		return nil, ln.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close refuses new peers. Those that Accept has returned stay open, and the port stays open for
// their links until the last of them has ended.
func (ln *Listener) Close() error {
	ln.stop(verbena.ErrClosed)
	return nil
}

func (ln *Listener) stop(cause error) {
	ln.mu.Lock()
	if ln.err == nil {
		ln.err = cause
		close(ln.closing)
	}
	ln.mu.Unlock()
	ln.releaseIfUnused()
}

func (ln *Listener) releaseIfUnused() {
	ln.mu.Lock()
	unused := ln.err != nil
	for _, p := range ln.sessions {
		unused = unused && isClosed(p.done)
		if !unused {
			break
		}
	}
	ln.mu.Unlock()
	if unused {
		ln.release()
	}
}

func (ln *Listener) setup(c conn) error {
	theirs, err := parseHello(c.Info().PrivateData)
	if err == nil {
		ln.mu.Lock()
		_, err = ln.admit(theirs)
		ln.mu.Unlock()
	}
	if err != nil {
		return &verbena.RejectedError{Reason: err.Error()}
	}
	return prepare(c, ln.engine.newHello())
}

// admit returns the peer that a connection joins, or nil if it may start one.
func (ln *Listener) admit(theirs hello) (*Peer, error) {
	switch p := ln.sessions[theirs.Session]; {
	case subtle.ConstantTimeCompare(theirs.Ticket[:], ln.engine.cfg.Ticket[:]) == 0:
		return nil, errors.New(wrongTicket)
	case theirs.Joins && p != nil && p.id == theirs.Engine && p.ctx.Err() == nil:
		return p, nil
	case theirs.Joins || p != nil:
		return nil, fmt.Errorf(noSession, ln.engine.id)
	case ln.err != nil:
		return nil, errors.New("the listener is closed")
	case ln.waiting >= maxWaiting:
		return nil, fmt.Errorf("%d peers already wait for the listener's program", maxWaiting)
	}
	return nil, nil
}

func (ln *Listener) run() {
	for {
		c, err := ln.inner.accept()
		if err != nil {
			ln.stop(err)
			break
		}
		ln.take(c)
	}
	e := ln.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.listeners, ln)
}

func (ln *Listener) take(c conn) {
	theirs, _ := parseHello(c.Info().PrivateData) // as in setup
	ln.mu.Lock()
	p, err := ln.admit(theirs)
	if err == nil && !theirs.Joins {
		p = ln.engine.newPeer(c, theirs, theirs.Session)
		p.listener, ln.sessions[p.session] = ln, p
		ln.waiting++
	}
	ln.mu.Unlock()
	switch {
	case err != nil:
		discard(c)
	case theirs.Joins:
		p.mu.Lock()
		defer p.mu.Unlock()
		_, _ = p.addLane(c, theirs, p.link(int(theirs.Link)))
	default:
		_, _ = p.start(c, theirs, p.link(int(theirs.Link)))
		ln.engine.workers.Go(func() { ln.deliver(p) })
	}
}

// deliver hands a peer to Accept once it has spoken, and forgets it when it has ended.
func (ln *Listener) deliver(p *Peer) {
	select {
	case <-p.ready:
	case <-p.done:
	}
	if isClosed(p.ready) { // even if it has ended, since it may have left notices
		select {
		case ln.peers <- p:
		case <-ln.closing:
			p.mu.Lock()
			p.end(verbena.ErrClosed) // with no goodbye: nobody has read its notices
			p.mu.Unlock()
		}
	}
	ln.mu.Lock()
	ln.waiting--
	ln.mu.Unlock()
	<-p.done
	ln.mu.Lock()
	delete(ln.sessions, p.session)
	ln.mu.Unlock()
	ln.releaseIfUnused()
}

func (l *lane) answerNetworks(text []byte) error {
	ln := l.peer.listener
	networks, err := parsePrefixes(text)
	if ln == nil || err != nil {
		return violation("a list of networks that is malformed, or not a dialer's")
	}
	offered := offer(ln.engine.network.nics(), endsOf(l.peer.links[0].Info), ln.Addr().Addr(), networks)
	l.send(frame{kind: frameOffer, body: formatPrefixes(offered)})
	return nil
}
