package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

const (
	initialWindow    = 256 << 10
	minWindowPackets = 4
)

// A window limits the bytes in flight. Every loss costs a whole window when the
// sender goes back, so on a lossy path a small one is the faster.
type window struct {
	size, limit int
	packet      int
	lost        bool // ever; until then the window doubles each round trip
	credit      int
}

func newWindow(limit, packet int) window {
	return window{size: min(initialWindow, limit), limit: limit, packet: packet}
}

func (w *window) grow(acknowledged int) {
	if w.size >= w.limit {
		return
	}
	if !w.lost {
		w.size = min(w.size+acknowledged, w.limit)
	} else if w.credit += acknowledged; w.credit >= w.size {
		w.size, w.credit = min(w.size+w.packet, w.limit), 0
	}
}

func (w *window) shrink() {
	w.size, w.credit, w.lost = max(w.size*7/10, min(minWindowPackets*w.packet, w.limit)), 0, true
}

// unknownRTT is assumed until something has been timed.
const unknownRTT = 10 * time.Millisecond

// roundTrip estimates the round-trip time as RFC 6298 does, one packet at a time.
type roundTrip struct {
	mean, deviation time.Duration
	measured        bool
	timing          bool
	timed           seq
	sentAt          mono.Time
}

func newRoundTrip(guess time.Duration) roundTrip {
	if guess == 0 {
		guess = unknownRTT
	}
	return roundTrip{mean: guess, deviation: guess / 2}
}

func (r *roundTrip) start(now mono.Time, s seq) {
	if !r.timing {
		r.timing, r.timed, r.sentAt = true, s, now
	}
}

func (r *roundTrip) cancel() { r.timing = false }

// acknowledged notes that every packet before s has been answered.
func (r *roundTrip) acknowledged(now mono.Time, s seq) {
	if !r.timing || s <= r.timed {
		return
	}
	r.timing = false
	if !r.measured {
		r.measured, r.mean, r.deviation = true, now.Sub(r.sentAt), now.Sub(r.sentAt)/2
	}
	surprise := now.Sub(r.sentAt) - r.mean
	r.deviation += (surprise.Abs() - r.deviation) / 4
	r.mean += surprise / 8
}

func (r *roundTrip) timeout(floor time.Duration) time.Duration {
	return r.mean + max(4*r.deviation, floor)
}
