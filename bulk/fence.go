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
	seen    uint64          // the engine's count of fences, when they were last taken on
	// failedWrites counts those whose chunks are still on lanes, where they may yet complete.
	failedWrites int
}

// An unfenced is such a lane with writes in flight. The engine keeps it, since the program
// may go on with another Peer that leads to the same memory.
type unfenced struct {
	engine uint64
	since  time.Time
}

// unfencedLifetime is far longer than a silent connection lasts, or a packet.
const unfencedLifetime = time.Hour

// fence asks the peer to close a lane that has ended here.
func (p *Peer) fence(l *lane) {
	if !l.isReady {
		return
	}
	hadWrites := false
	for i := range l.chunks.Len() {
		hadWrites = hadWrites || l.chunks.At(i).transfer.isWrite()
	}
	if p.addFence(l.theirToken, hadWrites); hadWrites {
		e, now := p.engine, time.Now()
		e.mu.Lock()
		defer e.mu.Unlock()
		maps.DeleteFunc(e.unfenced, func(_ uint64, u unfenced) bool { return now.Sub(u.since) > unfencedLifetime })
		e.unfenced[l.theirToken] = unfenced{p.id, now}
		e.fenceCount.Add(1)
	}
}

func (p *Peer) addFence(token uint64, holds bool) {
	f := &p.fences
	if _, asked := f.pending[token]; asked {
		return
	}
	if f.pending[token] = holds; holds {
		f.holding++
	}
	for _, l := range p.lanes {
		if l.works() {
			l.send(frame{kind: frameFence, number: token})
		}
	}
}

// mustHold reports whether older writes may still land, so that nothing can be sent. It first
// takes on the fences of other peers with the same engine.
func (p *Peer) mustHold() bool {
	f, e := &p.fences, p.engine
	if count := e.fenceCount.Load(); count != f.seen {
		f.seen = count
		e.mu.Lock()
		for token, u := range e.unfenced {
			if u.engine == p.id {
				p.addFence(token, true)
			}
		}
		e.mu.Unlock()
	}
	return f.holding > 0 || f.failedWrites > 0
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
