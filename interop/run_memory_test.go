//go:build interop

package interop

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// testRules runs a program's "common" rules on rxe and under verbena run, and its "manual" ones under verbena run.
func testRules(t *testing.T, file string, flags ...string) {
	t.Helper()
	host, program := lab.Host(t), lab.BuildC(t, "testdata/verbs/"+file, flags...)
	lab.Guest(t).MustRun(t, testlab.Cmd(program, "common").WithTimeout(programTimeout))
	for _, rules := range []string{"common", "manual"} {
		host.MustRun(t, lab.UnderRun(t, program, rules).WithTimeout(programTimeout))
	}
}

func TestRunReregistration(t *testing.T) { testRules(t, "rereg.c") }
