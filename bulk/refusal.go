package bulk

import (
	"slices"
	"time"
)

// A device may be unable to reach a region: the soft one a GPU's memory, or a card what it cannot
// lock. The transfers that use it are left to the other links.

// A refusal is a local region that a lane's device cannot use.
type refusal struct {
	region *Region
	why    error
}

// takeBack undoes the newest n chunks, since the connection has refused the first of them.
func (l *lane) takeBack(n int, why error) {
	refused := *l.chunks.At(l.chunks.Len() - n)
	for range n {
		c := *l.chunks.At(l.chunks.Len() - 1)
		l.chunks.Retract()
		l.posted--
		l.giveUp(c)
	}
	if refused.transfer.isWrite() { // a read can be refused for other reasons
		l.unreachable = refusal{refused.local, why}
	}
	l.refuse(refused.transfer, why)
}

func (l *lane) refuse(t *Transfer, why error) {
	if t.err == nil {
		if t.refusals == nil {
			t.refusals = make(map[*link]error)
		}
		t.refusals[l.link], l.peer.backlog.refused[t] = why, struct{}{}
	}
	l.peer.wakeLanes()
}

// failRefused fails the transfers that every link has refused, but for those that have been down for timeout.
func (p *Peer) failRefused(timeout time.Duration) {
	for t := range p.backlog.refused {
		willing := func(k *link) bool {
			return t.refusals[k] == nil && k.worked && (k.Conns > 0 || p.liveness.ticks-k.lostAt < int(timeout/tick))
		}
		if t.queued > 0 && !slices.ContainsFunc(p.links, willing) {
			for _, why := range t.refusals {
				t.fail(why)
			}
		}
	}
}
