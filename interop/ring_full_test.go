//go:build interop && interop_full

package interop

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestRingOnRxe(t *testing.T) { testRingOnDevice(t, lab.Guest(t)) }
func TestRingOnSIW(t *testing.T) { testRingOnDevice(t, lab.SIWGuest(t)) }

func testRingOnDevice(t *testing.T, guest *testlab.Machine) {
	tests := testlab.Cmd(lab.BuildTest(t, "./ring"), "-test.v", "-test.run", "^Test", "-test.skip", "SurviveLoss", "-verbs", guest.IPv4.String())
	output := guest.MustRun(t, tests.AsNobody().WithTimeout(10*time.Minute))
	wantText(t, output, "--- PASS: TestKilledPeer ")
	t.Log(output)
}

// siw has no immediates, and ends a connection if a message finds no receive.
func TestRingBetweenSoftAndSIW(t *testing.T) {
	host, guest := hostAndSIWGuest(t)
	analysis, machine := lab.Build(t, "./examples/sensor-pipeline/analysis"), lab.Build(t, "./examples/sensor-pipeline/machine")
	node := guest.Start(t, testlab.Cmd(analysis, "-size", "20000").AsNobody())
	node.WaitLine(t, "^listening")
	line := testlab.Cmd(machine, "-sensors", "2", "-frames", "50", "-size", "20000", "-period", "20ms", guest.IPv4.String())
	wantText(t, host.MustRun(t, line.AsNobody().WithTimeout(2*time.Minute)), "100 frames: ", "p99.9")
}
