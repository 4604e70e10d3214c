// Package report turns rounds of measurements into ratios, and prints them.
package report

import (
	"fmt"
	"slices"
)

// A Report is one whole comparison. It marshals as JSON.
type Report struct {
	Rounds       int           `json:"rounds"`
	Rows         []Row         `json:"rows"`
	Measurements []Measurement `json:"measurements"`
	Setting      []Fact        `json:"setting"`
}

// A Fact is something that the figures depend on, such as the CPU or a peer's version.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Measurement has one sample for each round, in order, up to the round in which it failed.
type Measurement struct {
	Name     string    `json:"name"`
	Unit     string    `json:"unit"`
	Emulated bool      `json:"emulated"`
	Failed   bool      `json:"failed"`
	Samples  []float64 `json:"samples"`
	Summary  *Summary  `json:"summary"` // nil if it failed
}

// A Row holds one of our measurements to a target, relative to a baseline.
type Row struct {
	Name     string   `json:"name"`
	Ours     string   `json:"ours"`
	Baseline string   `json:"baseline"`
	Emulated bool     `json:"emulated"`
	Target   Target   `json:"target"`
	Ratio    *Summary `json:"ratio"` // nil if either measurement failed
	Holds    bool     `json:"holds"`
}

// Compare makes a row. It divides round by round, so that the machine's drift cancels.
func Compare(name string, ours, baseline Measurement, target Target) Row {
	row := Row{Name: name, Ours: ours.Name, Baseline: baseline.Name, Emulated: ours.Emulated, Target: target}
	if ours.Failed || baseline.Failed {
		return row
	}
	ratios := make([]float64, min(len(ours.Samples), len(baseline.Samples)))
	for i := range ratios {
		ratios[i] = ours.Samples[i] / baseline.Samples[i]
	}
	row.Ratio = Summarize(ratios)
	row.Holds = row.Ratio != nil && target.holds(row.Ratio.Median)
	return row
}

// A Summary is the middle and the ends of some samples.
type Summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

// Summarize returns nil for no samples.
func Summarize(samples []float64) *Summary {
	n := len(samples)
	if n == 0 {
		return nil
	}
	sorted := slices.Sorted(slices.Values(samples))
	return &Summary{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

// A Target bounds a ratio. The zero value is none, for a row that only informs.
type Target struct {
	Relation string  `json:"relation"`
	Bound    float64 `json:"bound"`
}

// AtLeast is met by bound or more.
func AtLeast(bound float64) Target { return Target{"≥", bound} }

// AtMost is met by bound or less.
func AtMost(bound float64) Target { return Target{"≤", bound} }

// Above is met by more than bound.
func Above(bound float64) Target { return Target{">", bound} }

// Below is met by less than bound.
func Below(bound float64) Target { return Target{"<", bound} }

func (t Target) String() string {
	if t == (Target{}) {
		return "none"
	}
	return fmt.Sprint(t.Relation, " ", t.Bound)
}

func (t Target) holds(ratio float64) bool {
	switch {
	case ratio > t.Bound:
		return t == AtLeast(t.Bound) || t == Above(t.Bound)
	case ratio < t.Bound:
		return t == AtMost(t.Bound) || t == Below(t.Bound)
	}
	return t == AtLeast(ratio) || t == AtMost(ratio)
}
