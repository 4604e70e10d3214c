package bulk

import (
	"errors"
	"maps"
	"time"
)

// A write that was lost with its lane may only be late, and could land on newer data. So the
// receiver must have closed that lane before anything else is sent. Its confirmation is the fence.

// fences are the dropped lanes that the peer has not confirmed.
type fences struct {
	pending map[uint64]bool // by the peer's token; true if writes were in flight
	holding int             // how many are true
}

// An unfenced is such a lane with writes in flight. It outlives its Peer, since the program
// may connect to the same engine again.
type unfenced struct {
	engine uint64
	since  time.Time
}

// unfencedLifetime is far longer than a silent connection lasts, or a packet.
const unfencedLifetime = time.Hour

// fence asks the peer to close a lane that has ended here.
func (p *Peer) fence(l *lane) {
	hadWrites := false
	for i := range l.chunks.Len() {
		hadWrites = hadWrites || l.chunks.At(i).transfer.isWrite()
	}
	if !l.isReady {
		return
	}
	p.fences.add(l.theirToken, hadWrites)
	for _, other := range p.lanes {
		if other.works() {
			other.send(frame{kind: frameFence, number: l.theirToken})
		}
	}
	if e, now := p.engine, time.Now(); hadWrites {
		e.mu.Lock()
		defer e.mu.Unlock()
		maps.DeleteFunc(e.unfenced, func(_ uint64, u unfenced) bool { return now.Sub(u.since) > unfencedLifetime })
		e.unfenced[l.theirToken] = unfenced{p.id, now}
	}
}

func (f *fences) add(token uint64, holds bool) {
	if f.pending == nil {
		f.pending = make(map[uint64]bool)
	}
	if holds && !f.pending[token] {
		f.holding++
	}
	f.pending[token] = holds || f.pending[token]
}

// inheritFences takes on those of earlier peers with the same engine. The engine's lock is held.
func (p *Peer) inheritFences() {
	for token, u := range p.engine.unfenced {
		if u.engine == p.id {
			p.fences.add(token, true)
		}
	}
}

func (p *Peer) fenced(token uint64) {
	held := p.fences.pending[token]
	if delete(p.fences.pending, token); !held {
		return
	}
	p.fences.holding--
	p.engine.mu.Lock()
	delete(p.engine.unfenced, token)
	p.engine.mu.Unlock()
	p.wakeLanes()
}

var errDroppedByPeer = errors.New("the peer has dropped the connection")

// closeForPeer closes the lane with that token, which may be another Peer's, and confirms it. The
// peer writes only on a lane that has answered it, so one that is not in the table is closed already.
func (l *lane) closeForPeer(token uint64) {
	p, e := l.peer, l.peer.engine
	p.mu.Unlock()
	e.mu.Lock()
	target := e.lanes[token]
	e.mu.Unlock()
	if target != nil {
		target.peer.mu.Lock()
		target.drop(errDroppedByPeer)
		target.peer.mu.Unlock()
		target.conn.Abort()
	}
	p.mu.Lock()
	l.send(frame{kind: frameFenced, number: token})
}
