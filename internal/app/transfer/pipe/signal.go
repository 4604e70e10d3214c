package pipe

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// endingSignals are those that a terminal, a shell or a supervisor sends to a whole pipeline.
var endingSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// NotifyContext returns a context for [Send] and [Receive] that ends when the process
// is told to end. A second signal of the same kind kills it.
//
// Such a signal also ends the producer, and the end of input can overtake it on its
// way to the context. After this call, a stream that was cut so cannot pass for whole.
func NotifyContext(parent context.Context) (context.Context, context.CancelFunc) {
	var caught []os.Signal
	for _, sig := range endingSignals {
		if !signal.Ignored(sig) { // as under nohup
			caught = append(caught, sig)
		}
	}
	ctx, stop := signal.NotifyContext(parent, caught...)
	context.AfterFunc(ctx, stop)
	recordSignals()
	return ctx, stop
}
