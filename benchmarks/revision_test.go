//go:build interop

package benchmarks

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// againstRevision returns a row for each of our measurements in rows, whose baseline is the
// same measurement of an earlier build.
func againstRevision(t *testing.T, rows []row, revision string) (compared []row) {
	checkout := t.TempDir()
	export := exec.Command("bash", "-o", "pipefail", "-c", `git -C .. archive "$0" | tar -x -C "$1"`, revision, checkout)
	if out, err := export.CombinedOutput(); err != nil {
		t.Fatalf("export %s: %v\n%s", revision, err, out)
	}
	// A revision from before the program that measures streams gets today's.
	if program := filepath.Join(checkout, "benchmarks", "streams"); !exists(program) {
		expect.OK(t, os.CopyFS(program, os.DirFS("streams")))
	}
	for _, r := range rows {
		if slices.ContainsFunc(compared, func(listed row) bool { return listed.ours.name == r.ours.name }) {
			continue
		}
		earlier := r.ours
		earlier.name += " at " + revision
		earlier.run = func(t *testing.T, p pair) output.Figures {
			lab.Checkout = checkout
			defer func() { lab.Checkout = "" }()
			return r.ours.run(t, p)
		}
		noSlower := report.AtLeast(1)
		if r.ours.unit == micros {
			noSlower = report.AtMost(1)
		}
		compared = append(compared, row{path.Dir(r.name) + "/" + revision, r.ours, earlier, noSlower})
	}
	return compared
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
