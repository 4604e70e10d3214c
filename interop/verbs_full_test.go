//go:build interop && interop_full

package interop

import "testing"

func TestVerbsConformanceFull(t *testing.T) { runSuiteEveryWay(t, "", "") }

func TestVerbsConformanceUnderRaceDetector(t *testing.T) {
	const withWorkInFlight = "connect|queues|regions|cancel|endings"
	runSuiteEveryWay(t, withWorkInFlight, "cancel|endings", "-race")
}
