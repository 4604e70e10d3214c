package bench

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// slowestLink, in bytes a second, is what a large message is given time for.
	slowestLink = 10e6 / 8
	// messageOverhead stands for the headers of a message and its acknowledgement.
	messageOverhead = 128
	maxPatience     = 24 * time.Hour
)

// patience is how long a round may go without an answer. It is above the peer
// timeout, whose error says more about a server that has died.
func (g *group) patience() time.Duration {
	messages := float64(len(g.flows))
	if g.bidirectional { // the server may have all its messages left when ours are done
		messages *= float64(max(g.iters, 1))
	}
	transfer := 2 * messages * float64(g.size+messageOverhead) / slowestLink
	return g.timeout*3/2 + time.Duration(min(transfer, maxPatience.Seconds())*float64(time.Second))
}

// A watchdog ends a context when a count stands still. It catches a server whose
// device acknowledges everything while its program does nothing.
type watchdog struct {
	progress atomic.Uint64
	stop     context.CancelFunc
}

func watch(ctx context.Context, patience time.Duration) (context.Context, *watchdog) {
	w := new(watchdog)
	ctx, w.stop = context.WithCancel(ctx)
	go w.run(ctx, patience)
	return ctx, w
}

func (w *watchdog) note(progress uint64) { w.progress.Store(progress) }

// run counts ticks, not time, so that it forgives a pause of our own process.
func (w *watchdog) run(ctx context.Context, patience time.Duration) {
	const ticks = 8
	ticker := time.NewTicker(patience / ticks)
	defer ticker.Stop()
	defer w.stop()
	for seen, idle := uint64(0), 0; idle < ticks; idle++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if progress := w.progress.Load(); progress != seen {
			seen, idle = progress, -1
		}
	}
}
