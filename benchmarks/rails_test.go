//go:build interop

package benchmarks

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// railRows measure package bulk, mostly through "verbena bench --via".
func railRows() (rows []row) {
	for _, at := range []place{loopback, veth} {
		for _, op := range []string{"write", "read"} {
			plain := bulk(op, mib).at(at)
			via := plain
			via.name, via.flags = "bulk-"+plain.name, "--via all"
			rows = append(rows, onDefaultWire(via, goal{"plain", plain.byDefault(), report.AtLeast(0.95)})...)
		}
	}
	for _, r := range []struct {
		work string
		ours measurement
		goal
	}{
		{"bulk-2+2G", together("", 2000, 2000), goal{"one", apart(2000), report.AtLeast(1.85)}},
		{"bulk-2+0.5G", together("", 2000, 500), goal{"sum", apart(2000, 500), report.AtLeast(0.9)}},
		// One transfer at a time, so each waits for what the slow link has taken of it.
		{"bulk-10+0.1G", together("-t 1 -s 16M", 10000, 100), goal{"faster", apart(10000), report.AtLeast(0.9)}},
		{"bulk-cut-dropped", costOfCut("dropped", (*testlab.Rail).Drop, 2), within(1500 * time.Millisecond)},
		{"bulk-cut-dropped-deep", costOfCut("dropped", (*testlab.Rail).Drop, 128), within(1500 * time.Millisecond)},
		{"bulk-cut-down", costOfCut("down", (*testlab.Rail).SetDown, 2), within(1500 * time.Millisecond)},
		{"bulk-pieces-posted", scatteredPieces("posted", ""), within(10 * time.Millisecond)},
		{"bulk-pieces-landed", scatteredPieces("landed", "-whole"), goal{"posted", scatteredPieces("posted", ""), report.Target{}}},
	} {
		rows = append(rows, r.row(r.work, defaultWire, r.ours))
	}
	return rows
}

// within is a goal that is a time, and not another program's figure.
func within(limit time.Duration) goal {
	allowed := func(*testing.T, pair) output.Figures { return output.Figures{Micros: float64(limit.Microseconds())} }
	return goal{"limit", measurement{fmt.Sprint("the limit of ", limit), micros, loopback, allowed}, report.AtMost(1)}
}

// shapedRails are two hosts that serve one sample, since a cut leaves its traces in them.
type shapedRails struct {
	pair
	rails   []*testlab.Rail
	verbena string
}

func newShapedRails(t *testing.T, mbps ...int) shapedRails {
	s := shapedRails{verbena: lab.Build(t, "./cmd/verbena")}
	for _, rate := range mbps {
		s.rails = append(s.rails, &testlab.Rail{Mbps: rate})
	}
	s.client, s.server = lab.RailHosts(t, s.rails...)
	s.client.SetCongestionControl(t, "cubic")
	s.server.SetCongestionControl(t, "cubic")
	s.server.Start(t, command(s.verbena, "serve --provider soft")).WaitLine(t, "^listening")
	return s
}

func (s shapedRails) writes(to *testlab.Rail, flags string) testlab.Command {
	return command(s.verbena, "bench %v --provider soft --op write --mode bw -s 1M --json %s", to.B, flags)
}

func (s shapedRails) measure(t *testing.T, to *testlab.Rail, flags string) output.Figures {
	return s.runClient(t, s.writes(to, fmt.Sprint("-D ", *duration, " ", flags)), func(text string) (output.Figures, error) {
		figures, path, err := output.Verbena(text)
		checkDefaultWire(t, path.Wire)
		return figures, err
	})
}

func together(flags string, mbps ...int) measurement {
	return measurement{fmt.Sprint("bulk on links of ", mbps, " Mb/s"), gbps, loopback, func(t *testing.T, _ pair) output.Figures {
		s := newShapedRails(t, mbps...)
		return s.measure(t, s.rails[0], "--via all "+flags)
	}}
}

// apart adds up what plain writes reach on each link by itself.
func apart(mbps ...int) measurement {
	return measurement{fmt.Sprint("plain on links of ", mbps, " Mb/s"), gbps, loopback, func(t *testing.T, _ pair) (sum output.Figures) {
		s := newShapedRails(t, mbps...)
		for _, rail := range s.rails {
			sum.Gbps += s.measure(t, rail, "").Gbps
		}
		return sum
	}}
}

// costOfCut cuts the link that was dialed, for good. The cost beyond its bandwidth is the time
// for which the other link was not carrying what it does by itself. With little in flight
// it soon runs out of work, which is the worst case.
func costOfCut(name string, cut func(*testlab.Rail, testing.TB) func(), depth int) measurement {
	const messages, beforeCut = 300, 80 * mib // the warm-up puts up to 50 MiB on each link
	return measurement{fmt.Sprintf("bulk with a link %s, %d MiB in flight", name, depth), micros, loopback, func(t *testing.T, _ pair) output.Figures {
		s := newShapedRails(t, 2000, 2000)
		alone := s.measure(t, s.rails[1], "").Gbps
		client := s.client.Start(t, s.writes(s.rails[0], fmt.Sprint("--via all -n ", messages, " -t ", depth)))
		s.rails[0].AwaitTraffic(t, beforeCut)
		cut(s.rails[0], t)

		type link struct {
			Gbps  float64
			Drops int
		}
		var run struct {
			Results []struct {
				output.Figures
				Links []link
			}
		}
		ended := client.Wait(t)
		expect.OK(t, json.Unmarshal([]byte(ended.Stdout), &run))
		r := run.Results[0]
		if len(r.Links) != 2 || r.Links[0].Drops == 0 || r.Links[1].Drops > 0 || slices.ContainsFunc(r.Links, func(k link) bool { return k.Gbps == 0 }) {
			t.Fatalf("the cut did not come in mid-transfer, or stopped the other link: %v", ended)
		}
		return output.Figures{Micros: messages / r.MsgPerSecond * (1 - r.Links[1].Gbps/alone) * 1e6}
	}}
}

func scatteredPieces(name, flags string) measurement {
	return measurement{"15,000 pieces " + name, micros, loopback, func(t *testing.T, p pair) output.Figures {
		program := lab.Build(t, "./benchmarks/pieces")
		p.server.Start(t, command(program, "-listen %s", p.address)).WaitLine(t, "^listening")
		return p.runClient(t, command(program, "-dial %s %s", p.address, flags), output.Ceiling)
	}}
}
