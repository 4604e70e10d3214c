package spin

import (
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// Counts of idle turns, which take about a microsecond each. They stand in for
// times because on an emulated machine everything is ten times slower.
const (
	// minTurns outlasts the answer's round trip.
	minTurns = 1000
	// A turn as long as busyTurns went to a process that used its whole time slice.
	busyTurns   = 500
	longestTurn = 10 * time.Millisecond
)

var oneCPU = runtime.NumCPU() == 1

// pollOnOneCPU gives way before each poll, since whatever brings the answer needs
// this CPU: a peer process, or rxe's kernel thread. That does not pay beside a
// busy process, which a sleeper would preempt.
func (p *Policy) pollOnOneCPU(now mono.Time, poll func() bool) (ready, paid bool) {
	oneProcessor := runtime.GOMAXPROCS(0) == 1
	paid = true
	for turns := 0; paid && !ready && turns < minTurns; turns++ {
		before := now
		if oneProcessor {
			runtime.Gosched()
		}
		yieldCPU()
		ready, now = poll(), mono.Now()
		turn := now.Sub(before)
		if p.quickest == 0 || turn < p.quickest {
			p.quickest = turn
		}
		paid = turn <= min(busyTurns*p.quickest, longestTurn)
	}
	return ready, ready && paid
}
