package runs

import (
	"fmt"
	"strconv"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 0, 64) + "%" }

// describeLink names a link, how it is used, and whether it has failed.
func describeLink(k bench.LinkShare) string {
	text := k.Name()
	switch {
	case k.Wire != nil:
		text += ", wire " + string(*k.Wire)
	case k.Device != nil:
		text += ", device " + *k.Device
	}
	switch {
	case k.Connections == 0:
		text += ", down"
	case k.Drops > 0:
		text += ", failed and came back"
	}
	return text
}

// printLinks puts each link's rate under that of the row.
func (t *Table) printLinks(links []bench.LinkShare) {
	for _, k := range links {
		fmt.Fprintf(t.w, "%16s %10s   %s\n", percent(k.Share), report.Figure(k.Gbps), termtext.Escape(describeLink(k)))
	}
}

func (r *Run) linksSection() report.Section {
	table := &report.Table{Header: []string{"link", "operation", "size", "Gb/s", "share"}}
	for _, row := range r.Results {
		for _, k := range row.Links {
			table.Rows = append(table.Rows, []string{describeLink(k), row.Op, size.Bytes(row.Size).String(), report.Figure(k.Gbps), percent(k.Share)})
		}
	}
	return report.Section{Heading: "each link's share", Table: table}
}
