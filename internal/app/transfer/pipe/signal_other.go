//go:build !linux

package pipe

import (
	"context"
	"time"
)

// signalDelay is how long a signal may take to arrive. These systems cannot be asked
// whether one is on its way: Windows, for one, starts a thread in each process in turn.
const signalDelay = 250 * time.Millisecond

func recordSignals() {}

// Signalled reports whether an ending signal has been sent to this process.
func Signalled(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	case <-time.After(signalDelay):
		return false
	}
}
