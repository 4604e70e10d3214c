package mesh

import (
	"iter"
	"math"
	"strings"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/report"
)

// Page returns the result with a heat map of each rail.
func (res *Result) Page() report.Page {
	verdict := report.Section{Heading: "Verdict: " + string(res.Report().Verdict)}
	for _, f := range res.Findings {
		verdict.Notes = append(verdict.Notes, report.Note{
			Label: strings.ToUpper(string(f.Severity)) + " " + string(f.Code),
			Text:  f.Subject + ": " + f.Evidence + " " + f.Fix,
		})
	}
	if len(res.Findings) == 0 {
		verdict.Text = []string{"No node, link or rail stands out."}
	}
	page := report.Page{Title: "verbena mesh: RDMA between a cluster's nodes", Sections: []report.Section{{Text: []string{
		"Measured on " + report.Date(res.began) + ", between " + res.hosts() + ".",
		"This is a " + res.Headline() + ". A path is one node sending to another, and in a round many pairs run at once.",
		"In a map, each row sends to each column, and darker is worse. A bad node is a line or a cross, and a bad link a dot. " +
			"The maps show the rounds. A path that is slow in its round is measured again alone, and is a finding only if it is still slow.",
	}}, verdict}}
	var tables []report.Section
	for _, rail := range res.Rails {
		section := res.Section(rail, math.MaxInt)
		tables = append(tables, report.Section{Heading: "The nodes of rail " + rail.Name, Text: explainColumns(rail), Table: section.Table})
		section.Table, section.Charts = nil, res.maps(rail)
		page.Sections = append(page.Sections, section)
	}
	page.Sections = append(page.Sections, tables...)
	return page
}

// hosts names the nodes, or the first few of them. The tables have all.
func (res *Result) hosts() string {
	const most = 8
	var names []string
	for _, node := range res.Nodes[:min(most, len(res.Nodes))] {
		names = append(names, node.Name)
	}
	if more := len(res.Nodes) - most; more > 0 {
		names = append(names, finding.Count(more, "more node"))
	}
	return strings.Join(names, ", ")
}

func explainColumns(rail *Rail) []string {
	text := []string{"A node's rates and round trip are the medians of its paths."}
	if len(rail.Incast) > 0 {
		text = append(text, "Incast is the total rate into a node when many send to it at once, and min is the slowest of those senders.")
	}
	return text
}

func (res *Result) maps(rail *Rail) []report.Chart {
	marks := res.marks(rail)
	labels := make([]report.Label, len(res.Nodes))
	for node := range labels {
		labels[node] = report.Label{Text: res.Nodes[node].Name, Marked: marks[node] != nil}
	}
	draw := func(title string, lowIsGood bool, value func(*Path) float64) report.Chart {
		m := report.HeatMap{Title: title, Labels: labels, LowIsGood: lowIsGood, Format: figure}
		m.Cells = res.cells(rail, value)
		var values []float64
		for cell := range m.Cells {
			if !cell.Failed {
				values = append(values, cell.Value)
			}
		}
		if len(values) > 0 && lowIsGood {
			m.Good = quantile(values, 0.25)
		} else if len(values) > 0 {
			m.Good = quantile(values, 0.75)
		}
		return m
	}
	return []report.Chart{
		draw("Bandwidth, Gb/s", false, func(p *Path) float64 { return p.Gbps }),
		draw("Whole round trip, µs", true, func(p *Path) float64 { return p.MedianRTT }),
	}
}

// cells has the paths that were measured, and as failures those that were given up
// with their node, which would otherwise leave no trace on a large map.
func (res *Result) cells(rail *Rail, value func(*Path) float64) iter.Seq[report.Cell] {
	return func(yield func(report.Cell) bool) {
		met := make([]map[int]bool, len(res.Nodes)) // for the nodes that were given up
		for node := range met {
			if res.lost[node] || rail.standing[node].aside {
				met[node] = map[int]bool{node: true}
			}
		}
		for i := range rail.Paths {
			p := &rail.Paths[i]
			if !yield(report.Cell{Row: p.From, Column: p.To, Value: value(p), Failed: p.failed()}) {
				return
			}
			if met[p.From] != nil {
				met[p.From][p.To] = true
			}
			if met[p.To] != nil {
				met[p.To][p.From] = true
			}
		}
		for a := range met {
			for b := 0; met[a] != nil && b < len(met); b++ {
				if !met[a][b] && (!yield(report.Cell{Row: a, Column: b, Failed: true}) || !yield(report.Cell{Row: b, Column: a, Failed: true})) {
					return
				}
			}
		}
	}
}
