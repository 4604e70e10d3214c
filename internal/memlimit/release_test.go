package memlimit

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestCollectionIsForcedOnlyWhereItPays(t *testing.T) {
	pointers := make([]*byte, worthReleasing/4)
	runtime.GC()
	if worthCollecting(worthReleasing) || !worthCollecting(4*worthReleasing) {
		t.Error("want a collection only for more garbage than there is heap to scan")
	}
	runtime.KeepAlive(pointers)
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	if worthCollecting(4 * worthReleasing) {
		t.Error("a collection although the collector is off")
	}
}
