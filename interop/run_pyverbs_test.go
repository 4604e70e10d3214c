//go:build interop && interop_full

package interop

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

// rdma-core's own tests skip what a device lacks, so enough of them must also have run.
func TestRunRDMACoreTests(t *testing.T) {
	const suite, leastPassed = "/usr/share/doc/rdma-core/tests", 72
	if _, err := os.Stat(suite + "/run_tests.py"); err != nil {
		t.Fatalf("%v: run apt-get install python3-pyverbs, and let dpkg install /usr/share/doc", err)
	}
	script := `cd "$(mktemp -d)"; cp -r ` + suite + ` .; cd tests; gunzip *.gz; exec /usr/bin/python3 run_tests.py -v --dev verbena_eth0`
	result := lab.Host(t).Run(t, lab.UnderRun(t, "sh", "-ec", script))
	summary := regexp.MustCompile(`(?m)^Ran (\d+) tests.*\n\nOK \(skipped=(\d+)\)`).FindStringSubmatch(result.Stderr)
	if result.ExitCode != 0 || summary == nil {
		t.Fatal(result)
	}
	ran, _ := strconv.Atoi(summary[1])
	skipped, _ := strconv.Atoi(summary[2])
	if t.Logf("%d passed, %d skipped", ran-skipped, skipped); ran-skipped < leastPassed {
		t.Errorf("want at least %d to pass: %v", leastPassed, result)
	}
}
