package iwarp

import (
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A Process is what the connections to one Verbena process share. While they are idle, a sign of
// life on one counts for all, so that thousands of them cost no more than one. It is safe for
// concurrent use.
type Process struct{ heardAt, pingedAt atomic.Int64 }

// keepalive finds a silent peer. TCP's own keepalive would be answered by the kernel of a
// process that has stopped.
type keepalive struct {
	heardAt mono.Time
	process *Process // may be nil
	// ownInterval is how long an idle connection relies on the others. A NAT may have lost it alone.
	ownInterval time.Duration

	pingedAt    mono.Time // zero unless a ping is unanswered
	silentSince mono.Time
}

// ShareKeepalive makes the connection one of p's. spread is any number that differs among them.
func (c *Conn) ShareKeepalive(p *Process, spread uint32) {
	const leastTimeouts, moreTimeouts, steps = 4, 8, 256
	k, timeout := &c.keepalive, min(c.cfg.Timeout, 24*time.Hour)
	k.process, k.ownInterval = p, leastTimeouts*timeout+moreTimeouts*timeout/steps*time.Duration(spread%steps)
	p.heardAt.Store(int64(k.heardAt))
}

func (k *keepalive) recordHeard(now mono.Time) {
	k.heardAt, k.pingedAt = now, 0
	// Connections on other cores share the cache line, so it is seldom written.
	if p := k.process; p != nil && now.Sub(mono.Time(p.heardAt.Load())) > time.Millisecond {
		p.heardAt.Store(int64(now))
	}
}

// CheckAlive pings a peer that has been silent for a quarter of the timeout, and reports when
// the peer is overdue. It returns when to call it again. An earlier call does no harm.
func (c *Conn) CheckAlive(now mono.Time) (next mono.Time, overdue bool) {
	k, timeout, quarter := &c.keepalive, c.cfg.Timeout, c.cfg.Timeout/4
	// Only Verbena can be pinged. Any other peer is left to TCP's keepalive while it owes nothing.
	pings := c.extended() && c.established
	idle := !c.midFrame && !c.fault.any() && (c.req.queue.Len() == 0 || !pings && c.req.fetches.Len() == 0)
	switch {
	case k.pingedAt != 0:
		// The peer gets time to answer even if this process was the one that stood still.
		next = max(k.silentSince.Add(timeout), k.pingedAt.Add(timeout/2))
		return min(next, now.Add(quarter)), now >= next
	case now.Sub(k.heardAt) < quarter:
		return k.heardAt.Add(quarter), false
	case idle && !pings:
		return now.Add(quarter), false
	}
	k.silentSince = k.heardAt
	if p := k.process; p != nil {
		heard, pinged := mono.Time(p.heardAt.Load()), mono.Time(p.pingedAt.Load())
		k.silentSince = max(k.heardAt, min(heard, now.Add(-quarter)))
		switch {
		case !idle, now.Sub(k.heardAt) >= k.ownInterval:
		case now.Sub(heard) < quarter:
			return heard.Add(quarter), false
		case pinged <= heard:
			p.pingedAt.Store(int64(now))
		case now.Sub(pinged) < quarter: // another has asked for all
			return pinged.Add(quarter), false
		}
	}
	k.pingedAt, c.control.wantAck = now, pings
	return now.Add(quarter), false
}

// TimeOut fails a connection whose peer is overdue, or takes no data.
func (c *Conn) TimeOut() {
	if c.finished = true; c.fault.any() {
		c.fail(c.fault.status)
	} else {
		c.req.failOldest(work.RetryExceeded)
	}
}
