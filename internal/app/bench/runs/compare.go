package runs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
)

// MaxCompared gives each run a colour of its own.
const MaxCompared = report.Colors

// A Comparison sets runs against the first of them.
type Comparison struct {
	runs    []*Run
	figures []map[measurement]float64 // of each run
	rows    []Row                     // one for each measurement of any run
}

// Compare reads from two to MaxCompared files.
func Compare(files []string) (*Comparison, error) {
	runs := make([]*Run, len(files))
	for i, file := range files {
		var err error
		if runs[i], err = ReadFile(file); err != nil {
			return nil, err
		}
	}
	return compare(runs)
}

func compare(runs []*Run) (*Comparison, error) {
	c := &Comparison{runs: runs}
	seen := make(map[measurement]bool)
	for _, run := range runs {
		c.figures = append(c.figures, run.headlines())
		if !slices.ContainsFunc(run.Results, func(row Row) bool { _, ok := c.figures[0][row.measurement()]; return ok }) {
			return nil, fmt.Errorf("%s and %s have no measurement in common; run both with the same --op, --mode and --size",
				runs[0].File, run.File)
		}
		for _, row := range run.rows() {
			if !seen[row.measurement()] {
				seen[row.measurement()], c.rows = true, append(c.rows, row)
			}
		}
	}
	ops := opsOf(c.rows)
	slices.SortFunc(c.rows, func(a, b Row) int {
		return cmp.Or(slices.Index(ops, a.Op)-slices.Index(ops, b.Op), cmp.Compare(a.Size, b.Size))
	})
	return c, nil
}

func letter(run int) string { return string(rune('A' + run)) }

// Sections are the runs' descriptions, and a table for each mode.
func (c *Comparison) Sections() []report.Section {
	sections := make([]report.Section, 1)
	for i, run := range c.runs {
		sections[0].Notes = append(sections[0].Notes,
			report.Note{Label: letter(i), Text: run.File + ", to " + run.describe()}, report.Note{Text: run.origin()})
	}
	for _, mode := range modes {
		s := report.Section{Heading: "bandwidth in Gb/s; a ratio above 1 is faster than A", Table: c.table(mode)}
		if mode == bench.Latency {
			s.Heading, s.Text = "median latency in µs; a ratio below 1 is faster than A", conventions(c.rows)
		}
		if len(s.Table.Rows) > 0 {
			sections = append(sections, s)
		}
	}
	return sections
}

func (c *Comparison) table(mode bench.Mode) *report.Table {
	t := &report.Table{Header: []string{"operation", "size", letter(0)}}
	for i := 1; i < len(c.runs); i++ {
		t.Header = append(t.Header, letter(i), letter(i)+"/A")
	}
	for _, row := range c.rows {
		if row.Mode != mode {
			continue
		}
		cells := []string{row.Op, size.Bytes(row.Size).String()}
		first := c.figures[0][row.measurement()]
		for i, figures := range c.figures {
			figure, ratio := "-", "-"
			if value, ok := figures[row.measurement()]; ok {
				if figure = report.Figure(value); first > 0 {
					ratio = report.Figure(value / first)
				}
			}
			if cells = append(cells, figure); i > 0 {
				cells = append(cells, ratio)
			}
		}
		t.Rows = append(t.Rows, cells)
	}
	return t
}

// Page adds the charts, and each run's explanation.
func (c *Comparison) Page() report.Page {
	sections := c.Sections()
	for _, q := range quantities {
		sections[0].Charts = append(sections[0].Charts, c.charts(q)...)
	}
	var explanations []report.Section
	for i, run := range c.runs {
		if s := run.explanationSection(); s.Heading != "" {
			s.Heading = letter(i) + ", " + s.Heading
			explanations = append(explanations, s)
		}
	}
	return report.Page{Title: "verbena bench: RDMA runs compared", Sections: slices.Insert(sections, 1, explanations...)}
}
