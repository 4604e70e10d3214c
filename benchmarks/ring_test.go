//go:build interop

package benchmarks

import (
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
)

var (
	rawFrameSends = job{name: "send-4K-latency", op: "send", size: 4 * kib, unit: micros, place: loopback}
	rawFrameBulk  = bulk("write", mib)
)

// ringRows give the cost of package ring over the operations that it is made of.
func ringRows() []row {
	return []row{
		goal{"raw", rawFrameSends.onSoft("direct"), report.AtMost(1.3)}.row("ring-4K-latency", "direct", goFrames(rawFrameSends)),
		goal{"raw", rawFrameBulk.onSoft("direct"), report.AtLeast(0.9)}.row("ring-1M", "direct", goFrames(rawFrameBulk)),
	}
}

func goFrames(like job) measurement {
	return frames("ring", like, func(t *testing.T) string { return lab.Build(t, "./benchmarks/frames") })
}

// frames runs a program with the flags of ./frames at both ends.
func frames(name string, like job, build func(*testing.T) string) measurement {
	return measurement{name + " " + sizeName(like.size), like.unit, loopback, func(t *testing.T, p pair) output.Figures {
		program, flags := build(t), fmt.Sprint("-size ", like.size)
		if like.unit == micros {
			flags += " -echo"
		}
		p.server.Start(t, command(program, "-listen %s %s", p.address, flags)).WaitLine(t, "^listening")
		return p.runClient(t, command(program, "-dial %s -duration %dms %s", p.address, loopback.duration().Milliseconds(), flags), output.Ceiling)
	}}
}
