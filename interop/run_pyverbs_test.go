//go:build interop && interop_full

package interop

import (
	"os"
	"regexp"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

const rdmaCoreTests = "/usr/share/doc/rdma-core/tests"

// pyverbsResult matches a test's class and name, and its outcome. A line of description may come between.
var pyverbsResult = regexp.MustCompile(`(?m)^test\w+ \((tests\.\w+\.\w+)\.(\w+)\)(?:\n.*)?? \.\.\. (ok|skipped .*)$`)

type pyverbsTest struct{ class, name string }

func pyverbsScript(device string) string {
	return `cd "$(mktemp -d)"; cp -r ` + rdmaCoreTests + ` .; cd tests; gunzip *.gz; exec /usr/bin/python3 run_tests.py -v --dev ` + device
}

func pyverbsOutcomes(result testlab.Result) map[pyverbsTest]string {
	outcomes := make(map[pyverbsTest]string)
	for _, m := range pyverbsResult.FindAllStringSubmatch(result.Stderr, -1) {
		outcomes[pyverbsTest{m[1], m[2]}] = m[3]
	}
	return outcomes
}

// rdma-core's own tests skip what a device lacks. So none may fail, and each that passes on rxe must pass.
func TestRunRDMACoreTests(t *testing.T) {
	if _, err := os.Stat(rdmaCoreTests + "/run_tests.py"); err != nil {
		t.Fatalf("%v: run apt-get install python3-pyverbs, and let dpkg install /usr/share/doc", err)
	}
	result := lab.Host(t).Run(t, lab.UnderRun(t, "sh", "-ec", pyverbsScript("verbena_eth0")))
	if result.ExitCode != 0 {
		t.Fatal(result)
	}
	control := lab.Guest(t).Run(t, testlab.Cmd("sh", "-ec", pyverbsScript("rxe0")))
	ours, onRxe, onBoth := pyverbsOutcomes(result), 0, 0
	for test, outcome := range pyverbsOutcomes(control) {
		if outcome != "ok" {
			continue
		}
		if onRxe++; ours[test] == "ok" {
			onBoth++
		} else {
			t.Errorf("%s.%s passes on rxe, and here: %s", test.class, test.name, ours[test])
		}
	}
	const leastOnRxe = 80 // fewer would mean that the control has not run, or was misread
	if t.Logf("%d pass on rxe, and %d of those here", onRxe, onBoth); onRxe < leastOnRxe {
		t.Errorf("want at least %d to pass on rxe: %v", leastOnRxe, control)
	}
}
