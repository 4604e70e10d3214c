package report

import (
	"slices"
	"testing"
)

func TestAPageExplainsTheTermsThatItUses(t *testing.T) {
	page := Page{Title: "PREDICTED items", Sections: []Section{{
		Notes:  []Note{{Label: "DCQCN", Command: "verbena lab incast"}},
		Charts: []Chart{Bars{Unit: "time (µs)"}},
		Table:  &Table{Header: []string{"p99.9"}, Rows: [][]string{{"64 KiB"}}},
	}}}
	var got []string
	for _, note := range page.Terms() {
		got = append(got, note.Label)
	}
	// The explanation of DCQCN brings CNP and RoCE, and that of RoCE brings RDMA and UDP.
	if want := []string{"CNP", "DCQCN", "KiB, MiB", "ms, µs", "p50, p99, p99.9", "RDMA", "RoCE", "UDP"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
