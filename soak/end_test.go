//go:build interop

package soak

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
	"github.com/verbena-rdma/verbena/soak/report"
)

const (
	// patience bounds every wait. It is long because the machine may be loaded.
	patience = 90 * time.Second
	// heapSlack allows for tables built on first use. One leaked mixed connection is larger.
	heapSlack = 256 << 10
)

// An end is a host and the workload on it.
type end struct {
	*testlab.Machine
	t       *testing.T
	name    string
	command []string
	process *testlab.Process
}

// newEnds returns two hosts whose workloads have not started.
func newEnds(t *testing.T, args ...string) (listener, dialer *end) {
	command := append([]string{lab.Build(t, "./soak/workload")}, args...)
	listener = &end{Machine: lab.Host(t), t: t, name: "listener", command: command}
	dialer = &end{Machine: lab.Host(t), t: t, name: "dialer", command: slices.Concat(command, []string{"-dial", listener.IPv4.String()})}
	return listener, dialer
}

func (e *end) start() {
	e.t.Helper()
	e.process = e.Start(e.t, testlab.Cmd(e.command[0], e.command[1:]...).AsNobody().WithTimeout(10*time.Minute))
	e.await("a start", func(s report.Status) bool { return s.PeakResident > 0 && (s.Listening || e.name == "dialer") })
}

// signal goes by name, as not every platform's package syscall has them all.
func (e *end) signal(name string) {
	e.t.Helper()
	e.MustRun(e.t, testlab.Shell(fmt.Sprintf("kill -%s %d", name, e.process.PID())))
}

func (e *end) status() (s report.Status) {
	e.t.Helper()
	stdout, stderr := e.process.Output()
	if strings.Contains(stderr, report.Fatal) || strings.Contains(stderr, "\ngoroutine ") {
		e.t.Fatalf("the %s failed", e.name)
	}
	whole := stdout[:max(0, strings.LastIndexByte(stdout, '\n'))]
	if last := whole[strings.LastIndexByte(whole, '\n')+1:]; last != "" {
		if err := json.Unmarshal([]byte(last), &s); err != nil {
			e.t.Fatal(err)
		}
	}
	return s
}

func (e *end) await(what string, reached func(report.Status) bool) report.Status {
	e.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if s := e.status(); reached(s) {
			return s
		}
	}
	e.signal("QUIT") // for the goroutines' stacks
	e.process.Wait(e.t)
	e.t.Fatalf("the %s waited %v for %s", e.name, patience, what)
	return report.Status{}
}

// wantCleanExit waits for the workload to end, and checks that it leaked nothing.
func (e *end) wantCleanExit(heapSlack int) report.Status {
	e.t.Helper()
	s := e.await("everything to close", func(s report.Status) bool { return s.After != nil })
	if result := e.process.Wait(e.t); result.ExitCode != 0 {
		e.t.Fatalf("the %s's exit status is %d", e.name, result.ExitCode)
	}
	if s.After.Goroutines > s.Before.Goroutines || s.After.Descriptors > s.Before.Descriptors || s.After.Heap > s.Before.Heap+heapSlack {
		e.t.Errorf("the %s leaks: it began with %+v and ended with %+v", e.name, *s.Before, *s.After)
	}
	return s
}
