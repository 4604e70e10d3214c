package tcpshare

import (
	"container/list"
	"context"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxUnclaimed bounds the connections that no listener has yet, as does a quarter of the
	// descriptors. More wait in the kernel.
	maxUnclaimed = 2048
	// grace is how long one of them keeps its place when all are taken. So the kernel's usual
	// queue of 4,096 is through in a second, however many of them stall.
	grace = 500 * time.Millisecond
)

// A lobby holds the connections that have not shown yet what they are for, or who they are.
// When it is full, the source that has the most loses its oldest. So strangers who stall push out only each other.
type lobby struct {
	size int
	left chan struct{}

	mu      sync.Mutex
	count   int
	sources map[netip.Prefix]*list.List // of the visitors that may be ejected, the oldest first
}

type visitor struct {
	lobby  *lobby
	source netip.Prefix
	since  time.Time
	eject  func()
	place  *list.Element // nil once settled
}

func newLobby(size int) *lobby {
	return &lobby{size: size, left: make(chan struct{}, 1), sources: make(map[netip.Prefix]*list.List)}
}

// enter adds a connection, which eject must end. Its owner calls leave in either case.
func (l *lobby) enter(from netip.Addr, eject func()) *visitor {
	from = from.Unmap()
	v := &visitor{lobby: l, since: time.Now(), eject: eject}
	v.source, _ = from.Prefix(min(from.BitLen(), 64)) // one IPv6 host can use its whole subnet
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sources[v.source] == nil {
		l.sources[v.source] = list.New()
	}
	l.count++
	v.place = l.sources[v.source].PushBack(v)
	return v
}

// settle lets a visitor keep its place.
func (v *visitor) settle() {
	l := v.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if visitors := l.sources[v.source]; v.place != nil {
		if visitors.Remove(v.place); visitors.Len() == 0 {
			delete(l.sources, v.source)
		}
		v.place = nil
	}
}

func (v *visitor) leave() {
	v.settle()
	l := v.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count--
	select {
	case l.left <- struct{}{}:
	default:
	}
}

// makeRoom returns once there is a place, or ctx has ended.
func (l *lobby) makeRoom(ctx context.Context) {
	for l.full() && ctx.Err() == nil {
		select {
		case <-time.After(l.evict()):
		case <-l.left:
		case <-ctx.Done():
		}
	}
}

func (l *lobby) full() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count >= l.size
}

// evict ejects one of the connections whose grace is over, if any. It returns when to try again.
func (l *lobby) evict() (wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var victim *visitor
	wait, most, now := grace, 0, time.Now()
	for _, visitors := range l.sources {
		switch v := visitors.Front().Value.(*visitor); {
		case now.Sub(v.since) < grace:
			wait = min(wait, grace-now.Sub(v.since))
		case visitors.Len() > most, visitors.Len() == most && v.since.Before(victim.since):
			victim, most = v, visitors.Len()
		}
	}
	if victim != nil {
		victim.eject()
	}
	return wait
}
