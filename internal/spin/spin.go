// Package spin decides how long a waiter polls before it sleeps.
//
// Sleeping costs several round trips, but pure spinning collapses when the
// peer or another goroutine needs this CPU. So a spin is short, yields to other
// goroutines part-way, and is skipped more and more often while it is fruitless.
package spin

import (
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

const (
	yieldAfter = 15 * time.Microsecond
	limit      = 50 * time.Microsecond
	maxPenalty = 255
)

// A Policy remembers how recent spins went. The zero value is ready, for one
// goroutine at a time.
type Policy struct {
	penalty int // waits to skip after the next fruitless spin, halved
	skips   int
}

// Until polls until poll returns true or spinning stops being worthwhile, and
// reports which.
func (p *Policy) Until(poll func() bool) bool {
	if p.skips > 0 {
		p.skips--
		return false
	}
	for start := mono.Now(); !poll(); {
		spent := mono.Now().Sub(start)
		if spent > limit {
			p.penalty = min(2*p.penalty+1, maxPenalty)
			p.skips = p.penalty
			return false
		}
		if spent > yieldAfter {
			runtime.Gosched()
		}
	}
	p.penalty /= 2
	return true
}
