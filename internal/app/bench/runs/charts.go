package runs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

// opColors keeps an operation's colour from page to page.
var opColors = []string{"write", "read", "send", "atomic", TCP, reuse, "register", allocate}

func againstSize(title string, y report.Axis) report.Lines {
	return report.Lines{Title: title, X: report.Axis{Label: "message size", Scale: report.ByteSizes}, Y: y}
}

func (m measurement) label() string { return fmt.Sprintf("%s %v", m.op, size.Bytes(m.size)) }

// opsOf lists operations in order of appearance.
func opsOf(rows []Row) (ops []string) {
	for _, row := range rows {
		if !slices.Contains(ops, row.Op) {
			ops = append(ops, row.Op)
		}
	}
	return ops
}

func curve(rows []Row, op string, mode bench.Mode) (points []report.Point) {
	for _, row := range rows {
		if row.Op == op && row.Mode == mode {
			points = append(points, report.Point{X: float64(row.Size), Y: *row.headline()})
		}
	}
	slices.SortFunc(points, func(a, b report.Point) int { return cmp.Compare(a.X, b.X) })
	return points
}

// chartByOp shows one run's rows of a quantity. One size makes no line, so it gets bars.
func chartByOp(q quantity, rows []Row) report.Chart {
	key := func(op string) report.Key {
		return report.Key{Color: (slices.Index(opColors, op) + report.Colors) % report.Colors}
	}
	ops := opsOf(rows)
	if len(ops) == len(rows) {
		bars := report.Bars{Title: q.title, Unit: q.axis.Label}
		for _, row := range rows {
			bar := report.Bar{Key: key(row.Op), Value: *row.headline(), Text: report.Figure(*row.headline())}
			bars.Groups = append(bars.Groups, report.Group{Label: row.measurement().label(), Bars: []report.Bar{bar}})
		}
		return bars
	}
	lines := againstSize(q.title, q.axis)
	for _, op := range ops {
		series := report.Series{Key: key(op), Points: curve(rows, op, q.mode), Dashed: op == TCP}
		series.Name = op
		lines.Series = append(lines.Series, series)
	}
	return lines
}

func (c *Comparison) key(run int) report.Key {
	return report.Key{Name: letter(run) + ": " + c.runs[run].File, Color: run}
}

// charts overlays the runs: a chart of lines for each operation that some run
// measured at several sizes, and one of bars for the rest.
func (c *Comparison) charts(q quantity) (charts []report.Chart) {
	rows := q.of(c.rows)
	bars := report.Bars{Title: q.title, Unit: q.axis.Label}
	for _, op := range opsOf(rows) {
		lines, longest := againstSize(q.title+": "+op, q.axis), 0
		for i, run := range c.runs {
			if points := curve(run.rows(), op, q.mode); len(points) > 0 {
				lines.Series, longest = append(lines.Series, report.Series{Key: c.key(i), Points: points}), max(longest, len(points))
			}
		}
		if longest > 1 {
			charts = append(charts, lines)
			continue
		}
		for _, row := range rows {
			if row.Op == op {
				bars.Groups = append(bars.Groups, c.group(row.measurement()))
			}
		}
	}
	if len(bars.Groups) > 0 {
		charts = append(charts, bars)
	}
	return charts
}

func (c *Comparison) group(m measurement) report.Group {
	group := report.Group{Label: m.label()}
	for i, figures := range c.figures {
		if value, ok := figures[m]; ok {
			group.Bars = append(group.Bars, report.Bar{Key: c.key(i), Value: value, Text: report.Figure(value)})
		}
	}
	return group
}
