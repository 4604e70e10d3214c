//go:build interop

package benchmarks

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// pathDuration is long enough that slow start counts for little at a round trip of 50 ms.
const pathDuration = 3 * time.Second

// A queue of 256 KiB is twice what 100 Mb/s carries in 10 ms, so it limits nothing.
var (
	reorderingPath = hardPath("-100M-10ms-reorder1", testlab.Path{Mbps: 100, QueueBytes: 256 * kib, RoundTrip: 10 * time.Millisecond, SwapPercent: 1})
	longPaths      = []place{
		reorderingPath,
		hardPath("-100M-10ms-loss1", testlab.Path{Mbps: 100, QueueBytes: 256 * kib, RoundTrip: 10 * time.Millisecond, LossPercent: 1}),
		hardPath("-100M-50ms-queue64K", testlab.Path{Mbps: 100, QueueBytes: 64 * kib, RoundTrip: 50 * time.Millisecond}),
	}
	slowPath        = hardPath("-2M-queue32K", testlab.Path{Mbps: 2, QueueBytes: 32 * kib})
	shortLossyPaths = []place{
		hardPath("-1G-loss1", testlab.Path{Mbps: 1000, QueueBytes: mib, LossPercent: 1}),
		hardPath("-1G-loss5", testlab.Path{Mbps: 1000, QueueBytes: mib, LossPercent: 5}),
	}
)

func hardPath(suffix string, path testlab.Path) place {
	return place{network: routed, suffix: suffix, congestion: "cubic", path: path}
}

// pathRows compare goodput on hard paths. Both sides count what has reached the receiver:
// iperf3 by the receiver's report, and Verbena by completions.
func pathRows() (rows []row) {
	write := job{name: "path", op: "write", size: 64 * kib, unit: gbps}
	ofIperf := func(at place) goal { return goal{"iperf3", iperf(at), report.AtLeast(0.9)} }
	for _, path := range longPaths {
		for _, at := range []place{path, path.withBBR()} {
			rows = append(rows, onDefaultWire(write.at(at), ofIperf(at))...)
		}
	}
	for _, at := range []place{slowPath, slowPath.withBBR()} {
		rows = append(rows, ofIperf(at).row(write.at(at).name, defaultWire, pipe(at, defaultWire, "")))
	}
	for _, path := range shortLossyPaths {
		direct := goal{name: "direct", baseline: write.at(path).onSoft("direct")} // which TCP's algorithm does not touch
		for _, at := range []place{path, path.withBBR()} {
			rows = append(rows, onDefaultWire(write.at(at), ofIperf(at), direct)...)
		}
	}
	// Go-back-N must not collapse on a slow link, nor take a swap for a loss. Long paths are for iwarp.
	ofCUBIC := func(at place, share float64) goal { return goal{"iperf3", iperf(at), report.AtLeast(share)} }
	rows = append(rows, onBothWires(write.at(reorderingPath), ofCUBIC(reorderingPath, 0.7))...)
	for _, wire := range wires {
		rows = append(rows, ofCUBIC(slowPath, 0.8).row(write.at(slowPath).name, wire, pipe(slowPath, wire, "--wire "+wire)))
	}
	for _, path := range slices.Concat(longPaths[1:], shortLossyPaths) {
		rows = append(rows, goal{name: "iperf3", baseline: iperf(path)}.row(write.at(path).name, "direct", write.at(path).onSoft("direct")))
	}
	return rows
}

// pipe sends what the path carries in its duration. The time runs from the sender's start until the
// receiver has written everything and exited. Unlike "verbena bench", it does not adapt its load to the link.
func pipe(at place, wire, flags string) measurement {
	size := int(float64(at.path.Mbps) * 1e6 / 8 * at.duration().Seconds())
	return measurement{"verbena pipe path" + at.suffix + "/" + wire, gbps, at, func(t *testing.T, p pair) output.Figures {
		verbena, address := lab.Build(t, "./cmd/verbena"), fmt.Sprint(p.address, ":", freshPort())
		receiver := p.server.Start(t, command(verbena, "pipe -q %s --listen %s", flags, address))
		words := strings.Fields(receiver.WaitLine(t, "listening"))
		key := words[len(words)-1]

		start := time.Now()
		sent := p.client.Run(t, testlab.Shell(fmt.Sprintf("head -c %d /dev/zero | %s pipe %s %s", size, verbena, flags, address)).WithEnv("VERBENA_KEY="+key))
		if sent.ExitCode != 0 {
			t.Fatalf("the sender: %v", sent)
		}
		received := receiver.Wait(t)
		elapsed := time.Since(start)

		if received.ExitCode != 0 || len(received.Stdout) != size {
			t.Fatalf("%d of %d bytes arrived: %s", len(received.Stdout), size, received.Stderr)
		}
		if wire == defaultWire {
			checkDefaultWire(t, sent.Stderr)
		} else if !strings.Contains(sent.Stderr, wire) {
			t.Fatalf("it did not run on wire %s: %s", wire, sent.Stderr)
		}
		return output.Figures{Gbps: float64(size) * 8 / 1e9 / elapsed.Seconds()}
	}}
}
