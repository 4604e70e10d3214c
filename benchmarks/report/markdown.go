package report

import (
	"fmt"
	"strings"
)

// Fewer rounds than this are for trying things out.
const quotableRounds = 5

// Markdown returns the ratios, then the absolute figures, then the setting.
func (r Report) Markdown() string {
	var b strings.Builder
	r.writeRatios(&b)
	r.writeMeasurements(&b)
	for _, fact := range r.Setting {
		fmt.Fprintf(&b, "- %s: %s\n", fact.Name, fact.Value)
	}
	return b.String()
}

func (r Report) writeRatios(b *strings.Builder) {
	b.WriteString("| Row | Against | Ratio | Range | Target | Holds |\n|---|---|--:|--:|---|---|\n")
	held, targets := 0, 0
	for _, row := range r.Rows {
		ratio, extent, verdict := "", "", "**failed to run**"
		if s := row.Ratio; s != nil {
			ratio, extent, verdict = fmt.Sprintf("%.3f", s.Median), fmt.Sprintf("%.2f–%.2f", s.Min, s.Max), "**no**"
		}
		if row.Target != (Target{}) {
			targets++
		} else if row.Ratio != nil {
			verdict = ""
		}
		if row.Holds {
			held, verdict = held+1, "yes"
		}
		writeCells(b, label(row.Name, row.Emulated), row.Baseline, ratio, extent, row.Target.String(), verdict)
	}
	fmt.Fprintf(b, "\n%d of %d targets hold. Each ratio is the median of the rounds' ratios. Rounds: %d",
		held, targets, r.Rounds)
	if r.Rounds < quotableRounds {
		b.WriteString(", too few to quote")
	}
	b.WriteString(".\n\n")
}

func (r Report) writeMeasurements(b *strings.Builder) {
	b.WriteString("| Measurement | Median | Unit | Range | Spread |\n|---|--:|---|--:|--:|\n")
	for _, m := range r.Measurements {
		median, extent, spread := "**failed to run**", "", ""
		if s := m.Summary; s != nil {
			median, extent = fmt.Sprintf("%.4g", s.Median), fmt.Sprintf("%.4g–%.4g", s.Min, s.Max)
			spread = fmt.Sprintf("%.0f%%", 100*(s.Max-s.Min)/s.Median)
		}
		writeCells(b, label(m.Name, m.Emulated), median, m.Unit, extent, spread)
	}
	b.WriteString("\n")
}

func label(name string, emulated bool) string {
	if emulated {
		return name + " (emulated)"
	}
	return name
}

func writeCells(b *strings.Builder, cells ...string) {
	fmt.Fprintf(b, "| %s |\n", strings.Join(cells, " | "))
}
