package memlimit

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// A collection is forced only when it can return this much.
	worthReleasing = 64 << 20
	// releaseDelay lets the owner drop its references. It starts again while more is
	// released, since a program that keeps allocating reuses the memory.
	releaseDelay = time.Second
	// maxPostponement keeps a server's small clients from putting it off for ever.
	maxPostponement = 3 * time.Second
)

var released struct {
	sync.Mutex
	bytes int64
	timer *time.Timer // nil unless a release is due
	since time.Time
}

// Release notes that size bytes from [Make] are about to become garbage. Once there is
// much of that, it soon goes back to the system. An idle process would otherwise keep it
// for minutes, because only allocation or a two-minute timer starts Go's collector.
func Release(size int) {
	released.Lock()
	defer released.Unlock()
	released.bytes += int64(size)
	switch {
	case released.bytes < worthReleasing:
	case released.timer == nil:
		released.timer, released.since = time.AfterFunc(releaseDelay, releaseNow), time.Now()
	case time.Since(released.since) < maxPostponement:
		released.timer.Reset(releaseDelay)
	}
}

func releaseNow() {
	released.Lock()
	released.timer = nil
	worthIt := worthCollecting(released.bytes)
	if worthIt {
		released.bytes = 0
	}
	released.Unlock()
	if worthIt {
		debug.FreeOSMemory()
	}
}

// worthCollecting leaves alone a program that has turned the collector off, and one whose
// heap would cost more to scan than it gets back.
func worthCollecting(garbage int64) bool {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()) >= 0 && uint64(garbage) >= samples[1].Value.Uint64()
}
