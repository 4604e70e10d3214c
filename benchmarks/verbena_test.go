//go:build interop

package benchmarks

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
)

// A job is work for "verbena bench". What it leaves unsaid keeps the command's default.
type job struct {
	name  string
	op    string
	size  int
	unit  unit
	place place
	mtu   int
	flags string   // for the client
	env   []string // for both ends
}

// at moves the job to a place.
func (j job) at(p place) job {
	j.name, j.place = j.name+p.suffix, p
	return j
}

// defaultWire is the one that two Verbena ends must pick when no flag names any.
const defaultWire = "iwarp"

// checkDefaultWire looks for the wire's name in what a program says about its connection.
// An earlier revision may pick another wire.
func checkDefaultWire(t *testing.T, said string) {
	if lab.Checkout == "" && !strings.Contains(said, defaultWire) {
		t.Fatalf("it did not run on wire %s: %s", defaultWire, said)
	}
}

// byDefault names only the provider, which a guest's RDMA device would otherwise decide.
func (j job) byDefault() measurement {
	return j.measurement(defaultWire, "--provider soft", func(t *testing.T, got output.Path) { checkDefaultWire(t, got.Wire) })
}

func (j job) onSoft(wire string) measurement {
	return j.measurement(wire, "--provider soft --wire "+wire, j.wantPath("soft", wire))
}

func (j job) onVerbs() measurement {
	return j.measurement("verbs", "--provider verbs", j.wantPath("verbs", ""))
}

func (j job) wantPath(provider, wire string) func(*testing.T, output.Path) {
	want := output.Path{Provider: provider, Wire: wire, MTU: cmp.Or(j.mtu, j.place.rdmaMTU())}
	return func(t *testing.T, got output.Path) {
		if got != want {
			t.Fatalf("ran on %+v, want %+v", got, want)
		}
	}
}

func (j job) measurement(variant, pathFlags string, checkPath func(*testing.T, output.Path)) measurement {
	return measurement{"verbena " + j.name + "/" + variant, j.unit, j.place, func(t *testing.T, p pair) output.Figures {
		if j.place == guests && variant == "roce" {
			unloadRxe(t, p.client)
			unloadRxe(t, p.server)
		}
		verbena := lab.Build(t, "./cmd/verbena")
		server := p.server.Start(t, command(verbena, "serve --listen %s %s", p.address, pathFlags).WithEnv(j.env...))
		server.WaitLine(t, "^listening")
		client := command(verbena, "bench %s --json %s %s", p.address, pathFlags, j.clientFlags()).WithEnv(j.env...)
		return p.runClient(t, client, func(text string) (output.Figures, error) {
			figures, path, err := output.Verbena(text)
			if err == nil {
				checkPath(t, path)
			}
			return figures, err
		})
	}}
}

func (j job) clientFlags() string {
	mode := "bw"
	if j.unit == micros {
		mode = "lat"
	}
	flags := fmt.Sprintf("--op %s --mode %s -s %d -D %g %s", j.op, mode, j.size, j.place.duration().Seconds(), j.flags)
	if j.mtu != 0 {
		flags += fmt.Sprint(" -m ", j.mtu)
	}
	return flags
}
