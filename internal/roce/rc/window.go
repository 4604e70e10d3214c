package rc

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
