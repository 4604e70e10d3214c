//go:build interop

package benchmarks

import (
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
)

// streamRows compare package stream with package net, under the same program.
func streamRows(at place) (rows []row) {
	for _, load := range []struct {
		work  string
		unit  unit
		ofTCP float64
	}{{"writes", gbps, 0.8}, {"http", thousandRate, 0.8}, {"connections", thousandRate, 0.5}} {
		tcp := goal{"tcp", streams(at, "tcp", load.work, load.unit), report.AtLeast(load.ofTCP)}
		rows = append(rows, tcp.row("stream-"+load.work+at.suffix, defaultWire, streams(at, "stream", load.work, load.unit)))
	}
	return rows
}

func streams(at place, transport, work string, u unit) measurement {
	return measurement{transport + " " + work + at.suffix, u, at, func(t *testing.T, p pair) output.Figures {
		program, address := lab.Build(t, "./benchmarks/streams"), fmt.Sprint(p.address, ":", freshPort())
		flags := fmt.Sprintf("-over %s -work %s", transport, work)
		p.server.Start(t, command(program, "-listen %s %s", address, flags)).WaitLine(t, "^listening")
		return p.runClient(t, command(program, "-dial %s -duration %v %s", address, at.duration(), flags), func(text string) (output.Figures, error) {
			if transport == "stream" {
				checkDefaultWire(t, text)
			}
			return output.Ceiling(text)
		})
	}}
}
