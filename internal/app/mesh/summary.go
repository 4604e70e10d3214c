package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// Headline says what was measured, and on what.
func (res *Result) Headline() string {
	var providers []string
	var wires string
	var measured, planned int
	for _, rail := range res.Rails {
		providers = append(providers, string(rail.Provider()))
		if names := rail.wires(); names != nil {
			wires = ", wire " + strings.Join(names, " and ")
		}
		measured, planned = measured+len(rail.Paths), planned+rail.planned
	}
	if planned == 0 {
		return fmt.Sprintf("mesh of %d nodes: nothing to measure", len(res.Nodes))
	}
	slices.Sort(providers)
	paths := finding.Count(planned, "path")
	if measured < planned {
		paths = fmt.Sprintf("%d of %s", measured, paths)
	}
	return fmt.Sprintf("mesh of %d nodes: provider %s%s, %s, %s in %s", len(res.Nodes),
		strings.Join(slices.Compact(providers), " and "), wires, finding.Count(len(res.Rails), "rail"), paths, finding.Count(res.Rounds, "round"))
}

// A tally is one node's figures on one rail.
type tally struct {
	node                  int
	sent, received, trips []float64
	failed                int
	incast                *Incast
}

func (rail *Rail) tallies(nodes int) []tally {
	all := make([]tally, nodes)
	for _, p := range rail.Paths {
		from, to := &all[p.From], &all[p.To]
		if p.failed() {
			from.failed++
			to.failed++
			continue
		}
		from.sent, to.received = append(from.sent, p.Gbps), append(to.received, p.Gbps)
		from.trips = append(from.trips, p.MedianRTT)
	}
	for i := range rail.Incast {
		all[rail.Incast[i].To].incast = &rail.Incast[i]
	}
	for node := range all {
		all[node].node = node
	}
	return all
}

func medianText(figures []float64) string {
	if len(figures) == 0 {
		return "-"
	}
	return figure(quantile(figures, 0.5))
}

// marks returns the codes of each node's faults on a rail.
func (res *Result) marks(rail *Rail) map[int][]string {
	marks := map[int][]string{}
	for _, f := range res.Findings {
		for _, node := range f.nodes {
			if f.Severity.IsFault() && (len(f.Rails) == 0 || slices.Contains(f.Rails, rail.Name)) && !slices.Contains(marks[node], string(f.Code)) {
				marks[node] = append(marks[node], string(f.Code))
			}
		}
	}
	return marks
}

// Section sums up a rail. If it has more than maxRows nodes, the table has only
// those with a finding and the slowest.
func (res *Result) Section(rail *Rail, maxRows int) report.Section {
	section := report.Section{Heading: "rail " + rail.Name}
	var gbps, trips []float64
	for _, p := range rail.Paths {
		if !p.failed() {
			gbps, trips = append(gbps, p.Gbps), append(trips, p.MedianRTT)
		}
	}
	if len(gbps) > 0 {
		text := fmt.Sprintf("The median path has %s Gb/s and a round trip of %s µs.", medianText(gbps), medianText(trips))
		if rail.Alone > 0 {
			text += fmt.Sprintf(" A healthy one alone has %s Gb/s.", figure(rail.Alone))
		}
		section.Text = []string{text}
	}

	marks := res.marks(rail)
	tallies := slices.DeleteFunc(rail.tallies(len(res.Nodes)), func(t tally) bool { return rail.ports[t.node] == nil && marks[t.node] == nil })
	if len(tallies) > maxRows {
		section.Text = append(section.Text, fmt.Sprintf("These are the worst %d of %d nodes; --json and --html have all.", maxRows, len(tallies)))
		tallies = worst(tallies, marks, maxRows)
	}
	section.Table = &report.Table{Header: []string{"node", "sends Gb/s", "receives Gb/s", "round trip µs", "failed paths"}}
	if len(rail.Incast) > 0 {
		section.Table.Header = append(section.Table.Header, "incast Gb/s", "min Gb/s")
	}
	section.Table.Header = append(section.Table.Header, "finding")
	for _, t := range tallies {
		row := []string{res.Nodes[t.node].Name, medianText(t.sent), medianText(t.received), medianText(t.trips), fmt.Sprint(t.failed)}
		if t.incast != nil {
			row = append(row, figure(t.incast.Gbps), figure(t.incast.Least))
		} else if len(rail.Incast) > 0 {
			row = append(row, "-", "-")
		}
		codes := "-"
		if marks[t.node] != nil {
			codes = strings.Join(marks[t.node], ", ")
		}
		section.Table.Rows = append(section.Table.Rows, append(row, codes))
	}
	return section
}

func worst(tallies []tally, marks map[int][]string, n int) []tally {
	speed := map[int]float64{}
	for _, t := range tallies {
		if len(t.sent) > 0 && len(t.received) > 0 && marks[t.node] == nil {
			speed[t.node] = min(quantile(t.sent, 0.5), quantile(t.received, 0.5))
		}
	}
	slices.SortStableFunc(tallies, func(a, b tally) int { return cmp.Compare(speed[a.node], speed[b.node]) })
	return tallies[:n]
}

// Protected reports whether a key or a token protected the orders. Nothing protects the probes.
func (res *Result) Protected() bool { return res.opts.Protected }
