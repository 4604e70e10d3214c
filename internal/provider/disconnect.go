package provider

import (
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// maxDisconnects fits a stock socket buffer, and Linux's queue of 512 connection messages.
const maxDisconnects = 32

// A DisconnectWindow bounds the disconnections that await the peer's answer. When thousands
// of connections close at once, their DREQs would overflow the peer's queue on every try.
type DisconnectWindow struct {
	inFlight  chan struct{}
	confirmed atomic.Int64 // when one last was, as a mono.Time
}

// NewDisconnectWindow returns an empty window.
func NewDisconnectWindow() *DisconnectWindow {
	return &DisconnectWindow{inFlight: make(chan struct{}, maxDisconnects)}
}

// Do runs disconnect, which reports whether the peer confirmed, once there is room. It gives
// up without running it when the peer has confirmed nothing for as long as patience.
func (w *DisconnectWindow) Do(patience time.Duration, disconnect func() (confirmed bool)) {
	start := mono.Now()
	left := func() time.Duration { return max(start, mono.Time(w.confirmed.Load())).Add(patience).Sub(mono.Now()) }
	for wait := patience; wait > 0; wait = left() {
		select {
		case w.inFlight <- struct{}{}:
			if left() > 0 && disconnect() {
				w.confirmed.Store(int64(mono.Now()))
			}
			<-w.inFlight
			return
		case <-time.After(wait):
		}
	}
}
