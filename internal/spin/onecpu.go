package spin

import (
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// Counts of idle polls, which take under a microsecond each. They stand in for
// times because on an emulated machine everything is ten times slower.
const (
	// minTurns outlasts the answer's round trip.
	minTurns = 1000
	// A turn as long as busyPolls went to a process that used its whole time slice.
	busyPolls   = 500
	longestTurn = 10 * time.Millisecond
)

var oneCPU = runtime.NumCPU() == 1

// pollOnOneCPU gives way before each poll, since whatever brings the answer needs
// this CPU: a peer process, or rxe's kernel thread. That does not pay beside a
// busy process, which a sleeper would preempt.
func (p *Policy) pollOnOneCPU(now mono.Time, poll func() bool) (ready, paid bool) {
	oneProcessor := runtime.GOMAXPROCS(0) == 1
	if poll() {
		return true, true
	}
	if idle := mono.Now().Sub(now); p.quickest == 0 || idle < p.quickest {
		p.quickest = idle
	}
	paid = true
	for turns := 0; paid && !ready && turns < minTurns; turns++ {
		before := now
		if oneProcessor {
			runtime.Gosched()
		}
		yieldCPU()
		ready, now = poll(), mono.Now()
		paid = now.Sub(before) <= min(busyPolls*p.quickest, longestTurn)
	}
	return ready, ready && paid
}
