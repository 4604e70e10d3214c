//go:build interop_full

package soak

import (
	"fmt"
	"maps"
	"slices"
	"testing"
)

type figures = map[string]float64

// runJob runs one of the workload's jobs of scale, and logs and returns both ends' figures.
func runJob(t *testing.T, wire, job string, count int) (listeners, dialers figures) {
	t.Helper()
	listener, dialer := newEnds(t, "-wire", wire, "-job", job, "-count", fmt.Sprint(count))
	for _, e := range []*end{listener, dialer} {
		e.SetOffload(t, true)
		// A process has as many sockets as cores, and the machine may have one.
		if job == "sockets" {
			e.command = append([]string{"env", "GOMAXPROCS=4"}, e.command...)
		}
		e.start()
	}
	// Go's maps and its list of goroutines never shrink, and connections that end together have a goroutine each.
	const keptPerConnection = 768
	slack := heapSlack
	if job != "large" {
		slack += keptPerConnection * count
	}
	collect := func(e *end) figures {
		t.Helper()
		got := e.wantCleanExit(slack).Figures
		for _, name := range slices.Sorted(maps.Keys(got)) {
			t.Logf("%s of %d, %s: %s: %.3f", job, count, e.name, name, got[name])
		}
		return got
	}
	dialers = collect(dialer)
	return collect(listener), dialers
}

// oneWireAtATime keeps them from spoiling each other's figures.
func oneWireAtATime(t *testing.T, test func(t *testing.T, wire string)) {
	for _, wire := range wires {
		t.Run(wire, func(t *testing.T) { test(t, wire) })
	}
}

func logGrowth(t *testing.T, small, large figures, names ...string) {
	t.Helper()
	for _, name := range names {
		t.Logf("%s: changes by a factor of %.2f", name, large[name]/small[name])
	}
}

func TestTenThousandConnections(t *testing.T) {
	const maxKiB, maxIdlePercent = 32, 1
	oneWireAtATime(t, func(t *testing.T, wire string) {
		_, tenth := runJob(t, wire, "idle", 1000)
		listener, dialer := runJob(t, wire, "idle", 10_000)
		logGrowth(t, tenth, dialer, "set-up, s", "fresh, KiB each", "used, KiB each")
		const idle = "idle, % of a core" // CPU time, which other load on the machine hardly changes
		if got := max(listener[idle], dialer[idle]); got >= maxIdlePercent {
			t.Errorf("%s: %.2f, want under %d", idle, got, maxIdlePercent)
		}
		for _, name := range []string{"fresh, KiB each", "used, KiB each"} {
			if got := max(listener[name], dialer[name]); got > maxKiB {
				t.Errorf("%s: %.1f, want at most %d", name, got, maxKiB)
			}
		}
	})
}

func TestThousandBusyConnections(t *testing.T) {
	oneWireAtATime(t, func(t *testing.T, wire string) {
		_, one := runJob(t, wire, "busy", 1)
		_, thousand := runJob(t, wire, "busy", 1000)
		logGrowth(t, one, thousand, "total, Gb/s")
	})
}

func TestGibibyteMessages(t *testing.T) {
	oneWireAtATime(t, func(t *testing.T, wire string) {
		_, tenth := runJob(t, wire, "large", 1<<30/10)
		_, whole := runJob(t, wire, "large", 1<<30)
		logGrowth(t, tenth, whole, slices.Sorted(maps.Keys(whole))...)
	})
}

// Standard RoCE has the one socket, UDP 4791, and iWARP has one for each connection.
func TestSeparateQueuesUseSeveralSockets(t *testing.T) {
	listener, dialer := runJob(t, "direct", "sockets", 32)
	const name = "dialer's sockets"
	if dialer[name] < 2 || listener[name] != dialer[name] {
		t.Errorf("the dialer used %v sockets and the listener heard from %v, want several", dialer[name], listener[name])
	}
}
