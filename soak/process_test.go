//go:build interop

package soak

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
	"github.com/verbena-rdma/verbena/soak/report"
)

func TestKilledAndRestarted(t *testing.T) {
	for _, name := range []string{"listener", "dialer"} {
		t.Run(name, func(t *testing.T) {
			onEveryWire(t, func(t *testing.T, wire string) {
				m := startMixed(t, wire, fatalTimeout())
				victim, survivor := m.victim(name)
				for range length(1, 3) {
					doomed := survivor.status().Open
					victim.process.Kill()
					if result := victim.process.Wait(t); result.Signal == 0 {
						t.Fatalf("the %s had ended by itself", name)
					}
					victim.start()
					if victim == m.listener {
						// Life at the old address must not keep the old connections waiting.
						m.addConnection()
					}
					survivor.awaitEndings(doomed, report.Timeout, report.EOF)
					m.wantProgress(3)
				}
				m.finish()
			})
		})
	}
}

func TestStoppedForThreeSeconds(t *testing.T) {
	onEveryWire(t, func(t *testing.T, wire string) {
		m := startMixed(t, wire, defaultTimeout)
		for _, e := range m.ends() {
			e.signal("STOP")
			time.Sleep(3 * time.Second)
			if state := e.procStatus("State"); state != "T" {
				t.Errorf("the %s's state is %s, want T for stopped", e.name, state)
			}
			e.signal("CONT")
			m.wantProgress(3)
		}
		m.wantNoEndings()
		m.finish()
	})
}

func TestOneCPU(t *testing.T) {
	onEveryWire(t, func(t *testing.T, wire string) {
		m := newMixed(t, wire, defaultTimeout)
		allowed := m.dialer.MustRun(t, testlab.Cmd("grep", "Cpus_allowed_list", "/proc/self/status"))
		cpu := regexp.MustCompile(`\d+`).FindString(allowed)
		for _, e := range m.ends() {
			e.command = append([]string{"taskset", "--cpu-list", cpu}, e.command...)
		}
		m.start()
		m.keepWorking()
		for _, e := range m.ends() {
			if got := e.procStatus("Cpus_allowed_list"); got != cpu {
				t.Errorf("the %s may run on CPUs %s, want only %s", e.name, got, cpu)
			}
		}
		m.wantNoEndings()
		m.finish()
	})
}

// procStatus returns the first word of a field of the workload's status in /proc.
func (e *end) procStatus(field string) string {
	e.t.Helper()
	line := e.MustRun(e.t, testlab.Cmd("grep", "^"+field+":", fmt.Sprintf("/proc/%d/status", e.process.PID())))
	return strings.Fields(line)[1]
}
