package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// unknownRTT is assumed until something has been timed.
const unknownRTT = 10 * time.Millisecond

// roundTrip estimates a link's round-trip time as RFC 6298 does. Its queue pairs
// share it, since each waits behind the others' packets.
type roundTrip struct {
	mean, deviation time.Duration
	measured        bool
}

// guess sets an estimate that the first measurement replaces.
func (r *roundTrip) guess(rtt time.Duration) {
	if rtt == 0 {
		rtt = unknownRTT
	}
	if !r.measured {
		r.mean, r.deviation = rtt, rtt/2
	}
}

func (r *roundTrip) measure(rtt time.Duration) {
	if !r.measured {
		r.measured, r.mean, r.deviation = true, rtt, rtt/2
	}
	surprise := rtt - r.mean
	r.deviation += (surprise.Abs() - r.deviation) / 4
	r.mean += surprise / 8
}

func (r *roundTrip) timeout(floor time.Duration) time.Duration {
	return r.mean + max(4*r.deviation, floor)
}

// A stopwatch times one packet at a time.
type stopwatch struct {
	running bool
	timed   seq
	sentAt  mono.Time
}

func (w *stopwatch) start(now mono.Time, s seq) {
	if !w.running {
		w.running, w.timed, w.sentAt = true, s, now
	}
}

// cancel is for when anything is repeated: the next answer could be to the
// repeat, and would add the timeout to the estimate (Karn's rule).
func (w *stopwatch) cancel() { w.running = false }

// answered notes that the packets before s are acknowledged.
func (w *stopwatch) answered(now mono.Time, s seq) (rtt time.Duration, ok bool) {
	if !w.running || s <= w.timed {
		return 0, false
	}
	w.running = false
	return now.Sub(w.sentAt), true
}
