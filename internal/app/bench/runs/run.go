// Package runs keeps a benchmark's outcome as a document, and shows such documents
// alone or side by side.
package runs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/bench/explain"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// format rises only when a reader of the last one would misread a document. New
// keys do not raise it.
const format = 1

// TCP is the operation of the baseline's rows.
const TCP = "tcp"

// A Run is the document of `verbena bench --json`.
type Run struct {
	report.Connection
	Results []Row `json:"results"`

	Format        int                  `json:"format"`
	Connections   int                  `json:"connections"`
	Bidirectional bool                 `json:"bidirectional"`
	TCP           *Baseline            `json:"tcp"` // nil unless it was asked for, as are Timeline and GPUs
	Explanation   *explain.Explanation `json:"explanation"`
	Timeline      *bench.Timeline      `json:"timeline"`
	GPUs          *bench.GPUs          `json:"gpus"`

	Origin

	File string `json:"-"` // that it was read from
}

// A Row is a result whose operation is a name, so it may be one that this release lacks.
type Row struct {
	Op string `json:"op"`
	bench.Result
}

// A Baseline is what one TCP stream did on the same path.
type Baseline struct {
	Results []Row   `json:"results"`
	Error   *string `json:"error"`
}

// New describes an outcome that has results.
func New(version string, opts bench.Options, outcome bench.Outcome) *Run {
	run := &Run{
		Connection: report.NewConnection(version, outcome.Info), Format: format, Timeline: outcome.Timeline, GPUs: outcome.GPUs,
		Connections: max(opts.Conns, 1), Bidirectional: opts.Bidirectional, Explanation: outcome.Explanation,
	}
	for _, r := range outcome.Results {
		run.Results = append(run.Results, rowsOf(r)...)
	}
	if len(opts.Via) > 0 {
		run.Connections = 0
		for _, k := range outcome.Results[0].Links {
			run.Connections += k.Connections
		}
	}
	if opts.TCP {
		run.TCP = &Baseline{Results: []Row{}}
		for _, r := range outcome.TCP {
			run.TCP.Results = append(run.TCP.Results, Row{TCP, r})
		}
		if outcome.TCPErr != nil {
			run.TCP.Error = new(outcome.TCPErr.Error())
		}
	}
	return run
}

// rows includes the baseline's.
func (r *Run) rows() []Row {
	if r.TCP == nil {
		return r.Results
	}
	return slices.Concat(r.Results, r.TCP.Results)
}

// A measurement is what rows must share to be compared.
type measurement struct {
	op   string
	mode bench.Mode
	size int
}

func (r Row) measurement() measurement { return measurement{r.Op, r.Mode, r.Size} }

// headline is the figure that stands for a row: Gb/s, or the median in µs.
func (r Row) headline() *float64 {
	if r.Mode == bench.Latency {
		return r.P50
	}
	return r.Gbps
}

func (r *Run) headlines() map[measurement]float64 {
	figures := make(map[measurement]float64)
	for _, row := range r.rows() {
		figures[row.measurement()] = *row.headline()
	}
	return figures
}

// describe says how the run was made, as far as that bears on its figures.
func (r *Run) describe() string {
	text := fmt.Sprintf("%s: provider %s, device %s, %s", r.Peer, r.Provider, r.Device, cmp.Or(r.LinkLayer, "unknown link"))
	text += ", " + r.DescribeWire()
	if r.Encrypted {
		text += ", encrypted"
	}
	if n := len(r.Results[0].Links); n > 1 {
		text += fmt.Sprintf(", %d links", n)
	}
	if r.Connections > 1 {
		text += fmt.Sprintf(", %d connections", r.Connections)
	}
	if r.Bidirectional {
		text += ", both directions added"
	}
	for _, gpu := range describeGPUs(r.GPUs, false) {
		text += ", " + gpu
	}
	switch {
	case slices.ContainsFunc(r.Results, func(row Row) bool { return row.Verified != nil && !*row.Verified }):
		text += ", verification FAILED"
	case r.Results[0].Verified == nil:
	case slices.ContainsFunc(r.Results, func(row Row) bool { return row.Verified == nil }): // as after Ctrl-C
		text += ", verified in part"
	default:
		text += ", verified"
	}
	return text
}

// messageRate has decimals only when it is slow.
func messageRate(perSecond float64) string {
	if perSecond < 100 {
		return report.Figure(perSecond)
	}
	return strconv.FormatFloat(perSecond, 'f', 0, 64)
}
