package runs

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// The widths are fixed, so that each row can be printed as soon as it is measured.
const (
	bandwidthRow = "%-6v %9v %10s %11s %12s"
	latencyRow   = "%-6v %9v %10s %11s %12s %11s %12s"
)

// A Table prints results under a heading for each mode.
type Table struct {
	w       io.Writer
	opts    bench.Options
	mode    bench.Mode // of the last row
	tcpMode bench.Mode // of the baseline's last row
}

// NewTable returns the table of a run with those options.
func NewTable(w io.Writer, opts bench.Options) *Table { return &Table{w: w, opts: opts} }

// Print adds a row.
func (t *Table) Print(r bench.Result) {
	if r.Op == bench.Register {
		t.printRegistration(r)
		return
	}
	if r.Mode != t.mode {
		t.mode = r.Mode
		t.printHeading()
	}
	t.printResult(r.Op.String(), r)
	t.printLinks(r.Links)
}

// PrintTCP starts tables of its own, as the baseline is measured last.
func (t *Table) PrintTCP(r bench.Result) {
	if r.Mode != t.tcpMode {
		t.mode, t.tcpMode, t.opts = r.Mode, r.Mode, bench.Options{}
		t.printHeading()
	}
	t.printResult(TCP, r)
}

func (t *Table) printResult(op string, r bench.Result) {
	retransmits, verified := "-", "-"
	if r.Retransmits != nil {
		retransmits = strconv.FormatUint(*r.Retransmits, 10)
	}
	if r.Verified != nil {
		verified = map[bool]string{true: "yes", false: "FAILED"}[*r.Verified]
	}
	if r.Mode == bench.Bandwidth {
		t.printRow(verified, bandwidthRow, op, size.Bytes(r.Size),
			report.Figure(*r.Gbps), messageRate(*r.MsgPerSecond), retransmits)
		return
	}
	trip := "whole"
	if r.Op.HalvesLatency() {
		trip = "half"
	}
	t.printRow(verified, latencyRow, op, size.Bytes(r.Size),
		report.Figure(*r.P50), report.Figure(*r.P99), report.Figure(*r.P999), trip, retransmits)
}

func (t *Table) printHeading() {
	fmt.Fprintln(t.w)
	if t.tcpMode != 0 {
		fmt.Fprint(t.w, "one TCP stream's ")
	}
	if t.mode == bench.Latency {
		fmt.Fprint(t.w, "latency, by perftest's convention\n")
		t.printRow("verified", latencyRow, "op", "size", "p50 µs", "p99 µs", "p99.9 µs", "round trip", "retransmits")
		return
	}
	fmt.Fprint(t.w, "bandwidth")
	if len(t.opts.Via) > 0 {
		fmt.Fprint(t.w, ", and each link's share")
	} else if t.opts.Conns > 1 {
		fmt.Fprintf(t.w, " of %d connections", t.opts.Conns)
	}
	if t.opts.Bidirectional {
		fmt.Fprint(t.w, ", both directions added")
	}
	fmt.Fprintln(t.w)
	t.printRow("verified", bandwidthRow, "op", "size", "Gb/s", "msg/s", "retransmits")
}

func (t *Table) printRow(verified, format string, cells ...any) {
	fmt.Fprintf(t.w, format, cells...)
	if t.opts.Verify {
		fmt.Fprintf(t.w, " %9s", verified)
	}
	fmt.Fprintln(t.w)
}

// PrintGPUs says where each end keeps its messages.
func (t *Table) PrintGPUs(gpus bench.GPUs) {
	for _, line := range describeGPUs(&gpus, true) {
		fmt.Fprintln(t.w, termtext.Escape(line))
	}
}

// PrintSummary prints what follows the last row.
func (t *Table) PrintSummary(run *Run) {
	if slices.Contains(t.opts.Ops, bench.Register) {
		explainRegistration(t.w, run)
	}
	printTimeline(t.w, run)
	run.explanationSection().Print(t.w)
}

func printTimeline(w io.Writer, run *Run) {
	if run.Timeline == nil {
		return
	}
	table := run.TimelineTotals()
	fmt.Fprintln(w)
	for _, row := range append([][]string{table.Header}, table.Rows...) {
		fmt.Fprintf(w, "%-28s %14s %14s\n", row[0], row[1], row[2])
	}
	if len(table.Rows) == 0 {
		fmt.Fprintln(w, "not measured: no device gave such counters")
	}
}
