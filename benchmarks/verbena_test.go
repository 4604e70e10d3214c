//go:build interop

package benchmarks

import (
	"cmp"
	"fmt"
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

func (j job) onSoft(wire string) measurement {
	return j.measurement(wire, "--provider soft --wire "+wire, output.Path{Provider: "soft", Wire: wire})
}

func (j job) onVerbs() measurement {
	return j.measurement("verbs", "--provider verbs", output.Path{Provider: "verbs"})
}

func (j job) measurement(variant, pathFlags string, want output.Path) measurement {
	want.MTU = cmp.Or(j.mtu, 4096)
	return measurement{"verbena " + j.name + "/" + variant, j.unit, j.place, func(t *testing.T, p pair) output.Figures {
		if j.place == guests && want.Wire == "roce" {
			unloadRxe(t, p.client)
			unloadRxe(t, p.server)
		}
		verbena := lab.Build(t, "./cmd/verbena")
		server := p.server.Start(t, command(verbena, "serve --listen %s %s", p.address, pathFlags).WithEnv(j.env...))
		server.WaitLine(t, "^listening")
		client := command(verbena, "bench %s --json %s %s", p.address, pathFlags, j.clientFlags()).WithEnv(j.env...)
		return p.runClient(t, client, func(text string) (output.Figures, error) {
			figures, path, err := output.Verbena(text)
			if err == nil && path != want {
				err = fmt.Errorf("ran on %+v, want %+v", path, want)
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
