package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

// Print writes the section for a terminal, without its charts.
func (s Section) Print(w io.Writer) {
	if s.Heading != "" {
		fmt.Fprintf(w, "\n%s\n", termtext.Escape(s.Heading))
	}
	for _, line := range s.Text {
		fmt.Fprintln(w, termtext.Escape(line))
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, note := range s.Notes {
		fmt.Fprintf(columns, "%s\t%s\n", termtext.Escape(note.Label), termtext.Escape(note.Text))
		if note.Command != "" {
			fmt.Fprintf(columns, "\t%s\n", termtext.Escape(note.Command))
		}
	}
	_ = columns.Flush()
	if s.Table != nil {
		s.Table.print(w)
	}
}

func (t *Table) print(w io.Writer) {
	rows := append([][]string{t.Header}, t.Rows...)
	widths := make([]int, len(t.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len([]rune(termtext.Escape(cell))))
		}
	}
	widths[0] = -widths[0] // to the left
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = fmt.Sprintf("%*s", widths[i], termtext.Escape(cell))
		}
		fmt.Fprintln(w, strings.Join(cells, "   "))
	}
}
