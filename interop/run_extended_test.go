//go:build interop

package interop

import "testing"

func TestRunExtendedVerbs(t *testing.T) { testRules(t, "extended.c", "-pthread") }

// With -N, ibv_rc_pingpong posts through ibv_wr_*.
func TestRunPingpongWithBuilders(t *testing.T) {
	for _, ends := range allVerbsEnds(t) {
		pingpongProgram("rc", "-N").test(t, ends)
	}
}
