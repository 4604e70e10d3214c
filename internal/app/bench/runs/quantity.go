package runs

import (
	"slices"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// A quantity is what rows must share to be drawn on one axis.
type quantity struct {
	mode       bench.Mode
	title      string
	axis       report.Axis
	trip       string // how much of a round trip a latency is
	convention string
}

var (
	microseconds = report.Axis{Label: "microseconds", Scale: report.Log}

	bandwidth = quantity{mode: bench.Bandwidth, title: "Bandwidth", axis: report.Axis{Label: "gigabits a second (Gb/s)"}}
	halfTrip  = quantity{
		bench.Latency, "Median latency one way (half a round trip)", microseconds, "half",
		"For write, send and tcp, a message goes to the server and another comes back, and the latency is half of that round trip, as in the perftest tools.",
	}
	wholeTrip = quantity{
		bench.Latency, "Median latency there and back (a whole round trip)", microseconds, "whole",
		"A read or an atomic needs an answer, so its latency is a whole round trip. Halve it to compare it with a write or a send.",
	}
	writeTime = quantity{bench.Latency, "Median time of one write, with the work on its memory", microseconds, "whole", registerConvention}

	quantities = []quantity{bandwidth, halfTrip, wholeTrip, writeTime}
)

func (r Row) quantity() quantity {
	var op bench.Op
	_ = op.UnmarshalText([]byte(r.Op)) // the rows that name no operation have cases of their own
	switch {
	case r.Mode != bench.Latency:
		return bandwidth
	case r.Op == TCP || op.HalvesLatency():
		return halfTrip
	case r.Op == reuse || r.Op == allocate || op == bench.Register:
		return writeTime
	}
	return wholeTrip
}

// of returns the rows that measure q.
func (q quantity) of(rows []Row) []Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return row.quantity() != q })
}

// conventions says what the latencies among rows are the times of.
func conventions(rows []Row) (text []string) {
	for _, q := range quantities {
		if q.mode == bench.Latency && len(q.of(rows)) > 0 {
			text = append(text, q.convention)
		}
	}
	return text
}
