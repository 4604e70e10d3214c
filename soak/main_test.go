//go:build interop

package soak

import (
	"flag"
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

var (
	lab   testlab.Lab
	wires = []string{"iwarp", "direct", "roce"}
)

func TestMain(m *testing.M) {
	defer lab.Close()
	_ = flag.Set("test.parallel", fmt.Sprint(len(wires))) // also with fewer cores; the command line overrides it
	m.Run()
}

// length picks the short form's value or the full one's.
func length[T any](short, full T) T {
	if testing.Short() {
		return short
	}
	return full
}

// onEveryWire runs them side by side, as most of a fault's time is spent waiting.
func onEveryWire(t *testing.T, test func(t *testing.T, wire string)) {
	for _, wire := range wires {
		t.Run(wire, func(t *testing.T) {
			t.Parallel()
			test(t, wire)
		})
	}
}
