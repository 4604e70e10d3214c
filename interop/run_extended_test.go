//go:build interop

package interop

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestRunExtendedVerbs(t *testing.T) {
	host, extended := lab.Host(t), lab.BuildC(t, "testdata/verbs/extended.c", "-pthread")
	lab.Guest(t).MustRun(t, testlab.Cmd(extended, "common").WithTimeout(programTimeout))
	for _, rules := range []string{"common", "manual"} {
		host.MustRun(t, lab.UnderRun(t, extended, rules).WithTimeout(programTimeout))
	}
}

// With -N, ibv_rc_pingpong posts through ibv_wr_*.
func TestRunPingpongWithBuilders(t *testing.T) {
	for _, ends := range allVerbsEnds(t) {
		pingpongProgram("rc", "-N").test(t, ends)
	}
}
