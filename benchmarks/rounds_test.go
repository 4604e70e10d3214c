//go:build interop

package benchmarks

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
)

// A measurement is one program doing one kind of work. Its name identifies it.
type measurement struct {
	name  string
	unit  unit
	place place
	run   func(*testing.T, pair) output.Figures
}

type unit string

const (
	gbps         unit = "Gb/s"
	millionRate  unit = "M msg/s"
	thousandRate unit = "thousand/s"
	micros       unit = "µs"
	mebibytes    unit = "MiB"
)

func (u unit) of(f output.Figures) float64 {
	return map[unit]float64{gbps: f.Gbps, millionRate: f.MsgPerSecond / 1e6, thousandRate: f.MsgPerSecond / 1e3, micros: f.Micros, mebibytes: f.MiB}[u]
}

// measurementsOf lists each measurement once, near those that it is compared with.
func measurementsOf(rows []row) (plan []measurement) {
	for _, r := range rows {
		for _, m := range []measurement{r.ours, r.baseline} {
			if !slices.ContainsFunc(plan, func(listed measurement) bool { return listed.name == m.name }) {
				plan = append(plan, m)
			}
		}
	}
	return plan
}

// interleave takes every measurement once a round. One that fails is not tried again.
func interleave(t *testing.T, results map[string]*report.Measurement, plan []measurement) {
	pairs := map[place]pair{}
	for _, m := range plan {
		results[m.name] = &report.Measurement{Name: m.name, Unit: string(m.unit), Emulated: m.place.emulated()}
		if _, made := pairs[m.place]; !made {
			pairs[m.place] = m.place.make(t)
		}
	}
	for round := 1; round <= *rounds; round++ {
		for _, m := range plan {
			if result := results[m.name]; !result.Failed {
				sample(t, round, m, pairs[m.place], result)
			}
		}
		slices.Reverse(plan) // so that nobody always goes first
	}
	for _, m := range plan {
		if result := results[m.name]; !result.Failed {
			result.Summary = report.Summarize(result.Samples)
		}
	}
}

func sample(t *testing.T, round int, m measurement, p pair, result *report.Measurement) {
	start, outcome := time.Now(), "FAILED"
	// The end of a subtest ends its processes, so none competes with the next.
	result.Failed = !t.Run(m.name, func(t *testing.T) {
		value := m.unit.of(m.run(t, p))
		if !(value > 0) || math.IsInf(value, 0) {
			t.Fatalf("%v %s is no result", value, m.unit)
		}
		result.Samples = append(result.Samples, value)
		outcome = fmt.Sprintf("%.4g %s", value, m.unit)
	})
	fmt.Fprintf(os.Stderr, "round %d/%d  %-46s %-16s %.1fs\n", round, *rounds, m.name, outcome, time.Since(start).Seconds())
}
