//go:build interop

package benchmarks

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

func describeMachine(t *testing.T) []report.Fact {
	ask := func(script string) string {
		answer, err := exec.CommandContext(t.Context(), "sh", "-c", script).Output()
		if err != nil || len(answer) == 0 {
			return "unknown"
		}
		return strings.TrimSpace(string(answer))
	}
	facts := []report.Fact{
		{Name: "Date", Value: time.Now().UTC().Format(time.RFC3339)},
		{Name: "CPU", Value: fmt.Sprint(runtime.NumCPU(), " × ", ask("sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo"))},
		{Name: "Load average at the start", Value: ask("cut -d ' ' -f 1 /proc/loadavg")},
		{Name: "Kernel", Value: ask("uname -r")},
		{Name: "Verbena", Value: ask("git describe --always --dirty") + ", " + runtime.Version()},
		{Name: "Measured time", Value: fmt.Sprintf("%v on loopback and the veth, %v with loss, %v on hard paths, %v between guests",
			loopback.duration(), lossyLink.duration(), pathDuration, guests.duration())},
		{Name: "TCP congestion control", Value: "CUBIC for every contender, or BBR where a name says so"},
	}
	for _, peer := range []string{"ucx-utils", "libfabric-bin", "iperf3", "perftest"} {
		facts = append(facts, report.Fact{Name: peer, Value: ask("dpkg-query --show --showformat '${Version}' " + peer)})
	}
	return facts
}

func describeGuests(t *testing.T) report.Fact {
	kernel := strings.TrimSpace(lab.Guest(t).MustRun(t, testlab.Cmd("uname", "-r")))
	return report.Fact{Name: "Guests", Value: kernel + ", emulated by QEMU, which distorts costs: their ratios are hints"}
}
