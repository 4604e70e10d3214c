package mesh

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

// newSoftCluster has no devices. Its direct wire has a third of iwarp's bandwidth, and
// noTCP and noUDP pick the paths on which a firewall stops those.
func newSoftCluster(nodes int, noTCP, noUDP func(modelPath) bool) *cluster {
	c := newCluster(nodes, 0, 1)
	for i := range c.nodes {
		c.nodes[i].Inventory.Ports[0].Wires = []verbena.Wire{verbena.WireIWARP, verbena.WireDirect, verbena.WireRoCE}
	}
	c.faults = append(c.faults, func(p modelPath, o *agent.Outcome) {
		if o.Wire = p.wire; p.wire == verbena.WireAuto {
			if o.Wire = verbena.WireIWARP; noTCP(p) {
				o.Wire = verbena.WireDirect
			}
		}
		if o.Wire != verbena.WireIWARP {
			o.Gbps /= 3
		}
		if o.Wire == verbena.WireIWARP && noTCP(p) || o.Wire != verbena.WireIWARP && noUDP(p) {
			fail(o)
		}
	})
	return c
}

func nowhere(modelPath) bool    { return false }
func everywhere(modelPath) bool { return true }

func wantWires(t *testing.T, result *Result, wires string) {
	t.Helper()
	if got := result.Headline(); !strings.Contains(got, ", wire "+wires+",") {
		t.Errorf("got %q, want wire %s", got, wires)
	}
}

func TestAClosedPortIsNamedAndBreaksNoPath(t *testing.T) {
	for name, test := range map[string]struct {
		noTCP, noUDP func(modelPath) bool
		wires        string
		want         []string
	}{
		"healthy":           {nowhere, nowhere, "iwarp", nil},
		"no TCP to a node":  {receiver(3), nowhere, "iwarp and direct", []string{"tcp-unreachable n3"}},
		"no TCP on a link":  {link(2, 5), nowhere, "iwarp and direct", []string{"tcp-unreachable n2 <-> n5"}},
		"no TCP at all":     {everywhere, nowhere, "direct", []string{"tcp-unreachable rail soft"}},
		"no UDP at a node":  {nowhere, node(3), "iwarp", []string{"udp-unreachable n3"}},
		"no UDP on a link":  {nowhere, link(2, 5), "iwarp", []string{"udp-unreachable n2 <-> n5"}},
		"no UDP at all":     {nowhere, everywhere, "iwarp", []string{"udp-unreachable rail soft"}},
		"neither at a node": {node(3), node(3), "iwarp", []string{"node-unreachable n3"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := newSoftCluster(8, test.noTCP, test.noUDP).run(t, Options{})
			wantFaults(t, result, test.want...)
			wantWires(t, result, test.wires)
		})
	}
}

func TestANodeOnUDPIsStillJudgedAgainstUDP(t *testing.T) {
	c := newSoftCluster(8, node(3), nowhere)
	c.harm(slowed(0.3), node(3))
	result := c.run(t, Options{})
	wantFaults(t, result, "node-slow n3", "tcp-unreachable n3")
	if got := result.Findings[0].Evidence; !strings.Contains(got, "on direct") || strings.Contains(got, "iwarp") {
		t.Errorf("got %q", got)
	}
}

func TestBlockedUDPCostsFewTimeouts(t *testing.T) {
	c := newSoftCluster(64, nowhere, node(3))
	wantFaults(t, c.run(t, Options{}), "udp-unreachable n3")
	if got := c.failures.Load(); got > maxUDPFailures+1 {
		t.Errorf("%d orders failed", got)
	}
}

func TestTheWireThatIsAskedFor(t *testing.T) {
	for _, wire := range []verbena.Wire{verbena.WireDirect, verbena.WireRoCE} {
		result := newSoftCluster(6, nowhere, node(3)).run(t, Options{Wire: wire})
		wantFaults(t, result, "node-unreachable n3")
		wantWires(t, result, string(wire))
	}
	wantFaults(t, newSoftCluster(6, node(3), node(4)).run(t, Options{Wire: verbena.WireIWARP}), "node-unreachable n3")
	wantWires(t, newSoftCluster(6, nowhere, nowhere).run(t, Options{Incast: true}), "direct")
}

func TestANodeOfTheFirstRelease(t *testing.T) {
	run := func(wire verbena.Wire) *Result {
		c := newSoftCluster(6, nowhere, nowhere)
		c.nodes[2].Inventory.Ports[0].Wires = nil
		return c.run(t, Options{Wire: wire})
	}
	result := run(verbena.WireAuto)
	wantFaults(t, result)
	wantWires(t, result, "direct")
	if !slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.Code == "wire-unavailable" && f.Subject == "n2" }) {
		t.Errorf("nothing says why: %+v", result.Findings)
	}
	wantFaults(t, run(verbena.WireDirect))
	result = run(verbena.WireIWARP)
	wantFaults(t, result, "wire-unavailable n2")
	if got := len(result.Rails[0].Paths); got != 5*4 {
		t.Errorf("the others measured %d paths", got)
	}
}
