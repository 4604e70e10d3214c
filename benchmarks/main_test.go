//go:build interop

package benchmarks

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

var (
	rounds   = flag.Int("rounds", 0, "take each measurement this many times")
	rowNames = flag.String("rows", "", "only the rows whose names match this regular expression")
	base     = flag.String("base", "", "compare with this git `revision` of Verbena, in place of the peers")
	jsonPath = flag.String("save", "", "save the report in this file, as JSON")
	// With start-up and warm-up, a measurement then takes about 0.6 s.
	duration = flag.Duration("duration", 500*time.Millisecond, "the measured time of a run on loopback or the veth")
)

var lab testlab.Lab

func TestMain(m *testing.M) {
	defer lab.Close()
	m.Run()
}

// TestComparison fails if a measurement does, but not for a missed target.
func TestComparison(t *testing.T) {
	if *rounds < 1 {
		t.Skip("no -rounds; use make bench")
	}
	rows := selectRows(t)
	if *base != "" {
		rows = againstRevision(t, rows, *base)
	}
	plan := measurementsOf(rows)

	// Even idle guests use the CPU, so they boot only when all else is done.
	results := map[string]*report.Measurement{}
	setting := describeMachine(t)
	for _, phase := range [][]network{{ownLoopback, cable, fastSwitch, lossySwitch}, {routed}, {rxeGuests}, {siwGuests}} {
		interleave(t, results, slices.DeleteFunc(slices.Clone(plan), func(m measurement) bool {
			return !slices.Contains(phase, m.place.network)
		}))
	}
	if slices.ContainsFunc(plan, func(m measurement) bool { return m.place.emulated() }) {
		setting = append(setting, describeGuests(t))
	}

	r := report.Report{Rounds: *rounds, Setting: setting}
	for _, row := range rows {
		r.Rows = append(r.Rows, report.Compare(row.name, *results[row.ours.name], *results[row.baseline.name], row.target))
	}
	for _, m := range plan {
		r.Measurements = append(r.Measurements, *results[m.name])
	}
	fmt.Printf("\n%s\n", r.Markdown())
	if *jsonPath != "" {
		save(t, r)
	}
}

func selectRows(t *testing.T) []row {
	pattern, err := regexp.Compile(*rowNames)
	expect.OK(t, err)
	var selected []row
	var names string
	for _, r := range allRows() {
		names += "\n" + r.name
		if pattern.MatchString(r.name) {
			selected = append(selected, r)
		}
	}
	if len(selected) == 0 {
		t.Fatalf("no row matches %q; the rows are:%s", pattern, names)
	}
	return selected
}

func save(t *testing.T, r report.Report) {
	text, err := json.MarshalIndent(r, "", "  ")
	expect.OK(t, err)
	expect.OK(t, os.MkdirAll(filepath.Dir(*jsonPath), 0o755))
	expect.OK(t, os.WriteFile(*jsonPath, append(text, '\n'), 0o644))
	saveChart(t, r, strings.TrimSuffix(*jsonPath, ".json")+".svg")
	fmt.Fprintln(os.Stderr, "saved as", *jsonPath)
}
