package runs

import (
	"slices"
	"strconv"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

var modes = []bench.Mode{bench.Bandwidth, bench.Latency}

// Page shows one run.
func (r *Run) Page() report.Page {
	summary := report.Section{Text: []string{r.origin(), "The server was at " + r.describe() + "."}}
	for _, q := range quantities {
		if rows := q.of(r.rows()); len(rows) > 0 {
			summary.Charts = append(summary.Charts, chartByOp(q, rows))
		}
	}
	var tables []report.Section
	for _, mode := range modes {
		rows := slices.DeleteFunc(slices.Clone(r.rows()), func(row Row) bool { return row.Mode != mode })
		if len(rows) > 0 {
			tables = append(tables, tabulate(mode, rows))
		}
	}
	if len(r.Results[0].Links) > 0 {
		tables = append(tables, r.linksSection())
	}
	if r.Timeline != nil {
		tables = append([]report.Section{r.timelineSection()}, tables...)
	}
	return report.Page{Title: "verbena bench: RDMA bandwidth and latency", Sections: append([]report.Section{summary, r.explanationSection()}, tables...)}
}

func tabulate(mode bench.Mode, rows []Row) report.Section {
	s := report.Section{Heading: "bandwidth", Table: &report.Table{Header: []string{"operation", "size", "Gb/s", "messages a second", "retransmits"}}}
	if mode == bench.Latency {
		s.Heading, s.Text = "latency", conventions(rows)
		s.Table.Header = []string{"operation", "size", "round trip", "p50 µs", "p99 µs", "p99.9 µs", "retransmits"}
	}
	for _, row := range rows {
		figures := []string{cell(row.Gbps, report.Figure), cell(row.MsgPerSecond, messageRate)}
		if mode == bench.Latency {
			figures = []string{row.quantity().trip, cell(row.P50, report.Figure), cell(row.P99, report.Figure), cell(row.P999, report.Figure)}
		}
		retransmits := cell(row.Retransmits, func(n uint64) string { return strconv.FormatUint(n, 10) })
		s.Table.Rows = append(s.Table.Rows, slices.Concat([]string{row.Op, size.Bytes(row.Size).String()}, figures, []string{retransmits}))
	}
	return s
}

func cell[T any](value *T, format func(T) string) string {
	if value == nil {
		return "-"
	}
	return format(*value)
}
