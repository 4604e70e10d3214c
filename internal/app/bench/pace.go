package bench

import "time"

// drainTime bounds how long the messages in flight may take. Nothing posted can be
// withdrawn, and a full queue of 64 KiB messages takes 7 s to cross 10 Mb/s.
const drainTime = 500 * time.Millisecond

// pacedDepth returns how many messages a connection may have in flight, given how
// many it has completed in how long. It is no more than that count, so that a burst
// cannot mislead it. On a fast link it reaches depth early in the warm-up.
func pacedDepth(depth int, completed uint64, elapsed time.Duration) int {
	affordable := float64(completed) * float64(drainTime) / float64(max(elapsed, drainTime))
	return int(min(1+affordable, float64(depth)))
}
