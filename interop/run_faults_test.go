//go:build interop

package interop

import "testing"

func TestRunSurvivesVanishedMemory(t *testing.T) {
	host, faults := lab.Host(t), lab.BuildC(t, "testdata/verbs/faults.c")
	for _, check := range []string{"no_handler", "early_handler", "late_handler"} {
		t.Run(check, func(t *testing.T) { host.MustRun(t, lab.UnderRun(t, faults, check).WithTimeout(programTimeout)) })
	}
}
