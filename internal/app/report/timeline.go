package report

import (
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

// A Timeline is how congestion developed, in a simulation or on a real link. Any
// of its lists may be empty, and then has no chart.
type Timeline struct {
	Times []time.Duration // of the samples, since the start

	Rates  []Trace // Gb/s since the sample before
	Limits []Trace // Gb/s that DCQCN allows
	Queues []Trace // bytes
	Paused []Trace // the share of the time since the sample before, from 0 to 1

	// These are running totals since the start.
	Marks, CNPs, Pauses, Drops []Trace
}

// A Trace has a value for each of a timeline's samples, or for the first few.
// One without a name is in no legend, and has the colour of the one before.
type Trace struct {
	Name   string
	Values []float64
	Dashed bool // for a threshold
}

// Charts draws the timeline. A trace's colour follows from its place in its chart.
func (t Timeline) Charts() (charts []Chart) {
	x, unit := Axis{Label: "seconds"}, time.Second
	if len(t.Times) > 0 && t.Times[len(t.Times)-1] <= time.Second {
		x.Label, unit = "milliseconds", time.Millisecond
	}
	same := func(v float64) float64 { return v }
	for _, c := range []struct {
		title  string
		y      Axis
		traces []Trace
		value  func(float64) float64
	}{
		{"Rate of each flow", Axis{Label: "Gb/s"}, t.Rates, same},
		{"Rate that congestion control (DCQCN) allows", Axis{Label: "Gb/s"}, t.Limits, same},
		// A queue spans three orders of magnitude, and this scale has no zero.
		{"Queue", Axis{Label: "bytes", Scale: ByteSizes}, t.Queues, func(v float64) float64 { return max(v, size.KiB) }},
		{"Congestion marks (ECN) and notification packets (CNPs)", Axis{Label: "packets so far"}, slices.Concat(t.Marks, t.CNPs), same},
		{"Pauses by priority flow control (PFC)", Axis{Label: "frames so far"}, t.Pauses, same},
		{"Time spent paused", Axis{Label: "% of the time"}, t.Paused, func(v float64) float64 { return 100 * v }},
		{"Packet loss", Axis{Label: "packets so far"}, t.Drops, same},
	} {
		chart := Lines{Title: c.title, X: x, Y: c.y}
		color := 0
		for i, trace := range c.traces {
			if i > 0 && trace.Name != "" {
				color++
			}
			series := Series{Key: Key{trace.Name, color}, Dashed: trace.Dashed}
			for i := range min(len(trace.Values), len(t.Times)) {
				series.Points = append(series.Points, Point{float64(t.Times[i]) / float64(unit), c.value(trace.Values[i])})
			}
			chart.Series = append(chart.Series, series)
		}
		if len(chart.Series) > 0 {
			charts = append(charts, chart)
		}
	}
	return charts
}
