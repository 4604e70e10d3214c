//go:build interop

package interop

import "testing"

func TestRunKeepsTheFileFunctions(t *testing.T) {
	host, files := lab.Host(t), lab.BuildC(t, "testdata/verbs/files.c")
	for _, check := range []string{
		"keep_dlerror",
	} {
		t.Run(check, func(t *testing.T) { host.MustRun(t, lab.UnderRun(t, files, check).WithTimeout(programTimeout)) })
	}
}
