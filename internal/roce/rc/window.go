package rc

const (
	initialWindow    = 256 << 10
	minWindowPackets = 4
	// Behind a queue the link is already busy, and the next overflow will waste all that the queue
	// holds. So the window then takes this many round trips to grow by a packet. It must still
	// grow, or TCP on the same link would starve it.
	queueingRounds = 4
)

// A window is a queue pair's congestion window: a limit on the cost of its packets in flight.
// Go-back-N resends a whole window for each loss, so on a lossy path a small window is faster. As
// in TCP, it doubles each round trip until the first loss, and then grows by one packet each round
// trip. It does not double behind a queue, which would overflow before DCQCN could slow it.
type window struct {
	size, limit int
	packet      int
	sawLoss     bool
	acked       int // cost acknowledged since the window last changed
	delivered   int // cost acknowledged since the last loss, up to limit
}

func newWindow(limit, packet int) window {
	return window{size: min(initialWindow, limit), limit: limit, packet: packet}
}

func (w *window) grow(acknowledged int, rtt *rttEstimator) {
	if w.delivered = min(w.delivered+acknowledged, w.limit); w.size >= w.limit {
		return
	}
	if !w.sawLoss && !rtt.queueing() {
		w.size = min(w.size+acknowledged, w.limit)
	} else if w.acked += acknowledged; w.acked >= w.size && (w.acked >= queueingRounds*w.size || !rtt.queueing()) {
		w.size, w.acked = min(w.size+w.packet, w.limit), 0
	}
}

// shrink follows a loss. A queue that overflowed may have held only a small part of the window,
// and then no more than it has delivered since the last loss.
func (w *window) shrink(overflow bool) {
	if overflow {
		w.size = min(w.size, w.delivered)
	}
	w.delivered = 0
	w.size, w.acked, w.sawLoss = max(w.size*7/10, min(minWindowPackets*w.packet, w.limit)), 0, true
}
