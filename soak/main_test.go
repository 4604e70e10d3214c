//go:build interop

package soak

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

var lab testlab.Lab

func TestMain(m *testing.M) {
	defer lab.Close()
	m.Run()
}

// length picks the short form's value or the full one's.
func length[T any](short, full T) T {
	if testing.Short() {
		return short
	}
	return full
}

// onBothWires runs the two side by side, as most of a fault's time is spent waiting.
func onBothWires(t *testing.T, test func(t *testing.T, wire string)) {
	for _, wire := range []string{"direct", "roce"} {
		t.Run(wire, func(t *testing.T) {
			t.Parallel()
			test(t, wire)
		})
	}
}
