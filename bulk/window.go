package bulk

import "time"

const (
	minWindow, initialWindow, maxWindow = 64 << 10, 128 << 10, maxChunks * maxChunk
	// queueTarget is how long a chunk may wait behind others. It keeps a link busy while this end
	// waits for a core, and is about what a slow link can add to the end of a transfer.
	queueTarget = 4 * time.Millisecond
)

// A window is the bytes that a lane may have in flight: what it delivers in two round trips and
// queueTarget. So each link takes work in proportion to its speed. The rate is sampled as in
// BBR: what has arrived between a chunk's post and its own arrival.
type window struct {
	capacity  float64 // that many bytes, which set the lane's share of the work
	proven    float64 // as much of that as it has carried in time, which sets the size
	overshot  bool    // proven has been too large
	inFlight  int
	delivered int64
	roundTrip time.Duration // the least seen; zero until the first pong
}

// A sample is the state of a window when a chunk was posted.
type sample struct {
	at        time.Time
	delivered int64
}

func (w *window) size() int { return int(min(max(w.proven, minWindow), maxWindow)) }

func (w *window) measured(roundTrip time.Duration) {
	if w.roundTrip == 0 || roundTrip < w.roundTrip {
		w.roundTrip = max(roundTrip, 1)
	}
}

func (w *window) send(now time.Time, length int) sample {
	w.inFlight += length
	return sample{now, w.delivered}
}

func (w *window) arrived(now time.Time, length int, s sample) {
	w.inFlight -= length
	w.delivered += int64(length)
	took := max(now.Sub(s.at), time.Microsecond)
	w.measured(took)
	allowed := 2*w.roundTrip + queueTarget
	fitting := float64(w.delivered-s.delivered) * float64(allowed) / float64(took)
	// A chunk that was quick never shrinks the window: there may have been little to send.
	late, weight := took > allowed, min(2*float64(length)/float64(w.delivered-s.delivered), 0.5)
	if late == (fitting < w.capacity) {
		w.capacity += weight * (fitting - w.capacity)
	}
	// A shaper lets a burst through at any speed. So, as in TCP, the size at most doubles in each
	// round, and grows more slowly once it has been too large.
	switch {
	case late && fitting < w.proven:
		w.proven, w.overshot = w.proven+weight*(fitting-w.proven), true
		w.capacity = min(w.capacity, w.proven)
	case w.overshot:
		w.proven += float64(length) / 8
	default:
		w.proven += float64(length)
	}
	w.proven = min(w.proven, w.capacity)
}
