//go:build !race

package verbena_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// A checksum must cover the bytes that were sent, and not those that the memory has by then.
// The race detector would report the changes, which are the point.
func TestChangingMemoryNeverEndsAConnection(t *testing.T) {
	onBothTransports(t, func(t *testing.T, cfg verbena.Config) {
		const size = 1 << 20
		reader, owner := pair(t, cfg, cfg)
		memory, copied := alloc(t, owner, size, everyRight), alloc(t, reader, size, everyRight)
		source, target := expect.Value(owner.Remote(memory))(t), expect.Value(reader.Remote(copied))(t)
		var stop atomic.Bool
		var changer sync.WaitGroup
		defer changer.Wait()
		defer stop.Store(true)
		changer.Go(func() {
			for b := memory.Bytes(); !stop.Load(); {
				for i := 0; i < size; i += 509 {
					b[i]++
				}
			}
		})
		ctx := expect.Within(t, patience)
		for range 20 {
			for _, n := range []int{8, 5000, 64 << 10, size} {
				expect.OK(t, reader.Read(ctx, copied.Slice(0, n), source))
				expect.OK(t, owner.Write(ctx, memory.Slice(0, n), target))
			}
		}
		if bad := reader.Stats().BadChecksum; cfg.Wire == verbena.WireIWARP && bad > 0 {
			t.Errorf("%d frames had a bad CRC", bad)
		}
		exchange(t, reader, owner)
	})
}
