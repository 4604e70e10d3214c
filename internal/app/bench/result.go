package bench

import (
	"fmt"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Result is one measurement. A figure that does not apply is nil.
type Result struct {
	Op   Op   `json:"op"`
	Mode Mode `json:"mode"`
	Size int  `json:"size"`

	// Payload that completed, over all connections and both directions.
	Gbps         *float64 `json:"gbps"`
	MsgPerSecond *float64 `json:"msg_per_s"`

	// Latency in microseconds: see [Op.HalvesLatency].
	P50  *float64 `json:"p50_us"`
	P99  *float64 `json:"p99_us"`
	P999 *float64 `json:"p999_us"`

	// Verified is nil unless verification came to a verdict.
	Verified *bool `json:"verified"`
	// Retransmits counts packets at both ends. Only the soft provider knows them.
	Retransmits *uint64 `json:"retransmits"`
	// Links is nil without Options.Via.
	Links []LinkShare `json:"links,omitempty"`

	Alternatives *Alternatives `json:"-"` // of Register

	cost *cost // nil if the measurement was cut short
}

// HalvesLatency reports whether op's latency is half of a ping-pong's round trip.
// Otherwise it is the whole round trip of one operation. So it is in perftest.
func (op Op) HalvesLatency() bool { return op == Write || op == Send }

func (r *Result) setBandwidth(messages float64, elapsed time.Duration) {
	rate := messages / max(elapsed, time.Nanosecond).Seconds()
	r.MsgPerSecond, r.Gbps = &rate, new(rate*float64(r.Size)*8/1e9)
}

// roundTrips holds any number of times in fixed memory, to three figures.
type roundTrips struct{ histogram *hdrhistogram.Histogram }

const longestRoundTrip = time.Hour

func newRoundTrips() roundTrips { return roundTrips{hdrhistogram.New(1, int64(longestRoundTrip), 3)} }

func (t roundTrips) record(d time.Duration) {
	_ = t.histogram.RecordValue(int64(min(d, longestRoundTrip))) // fails only out of range
}

func (r *Result) setLatency(t roundTrips) {
	at := func(percentile float64) *float64 {
		ns := float64(t.histogram.ValueAtPercentile(percentile))
		if r.Op.HalvesLatency() {
			ns /= 2
		}
		return new(math.Round(ns) / 1e3)
	}
	r.P50, r.P99, r.P999 = at(50), at(99), at(99.9)
}

// checkMinimum holds each operation's best size to MinGbps. Atomics move too
// little to be held to it, unless there is nothing else.
func (o Options) checkMinimum(results []Result) error {
	for _, op := range o.ops() {
		var best float64
		for _, r := range results {
			if r.Op == op && r.Gbps != nil {
				best = max(best, *r.Gbps)
			}
		}
		if best < o.MinGbps && (op != Atomic || o.onlyAtomics()) {
			return fmt.Errorf("%v reached %.4g Gb/s, which is below --min-gbps %g", op, best, o.MinGbps)
		}
	}
	return nil
}
