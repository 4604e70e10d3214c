package mesh

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

// A cluster is a model of one, in which a measurement takes no time.
type cluster struct {
	nodes   []Node
	agents  []*modelAgent
	faults  []fault
	noise   func(random float64) float64 // a factor, from a number between 0 and 1
	seed    uint64
	senders float64 // in an incast

	orders, failures atomic.Int64
}

// A fault changes what a path gives.
type fault func(p modelPath, o *agent.Outcome)

type modelPath struct {
	rail, from, to int
	nth            int // of the sender's orders
	incast         bool
	wire           verbena.Wire
}

type modelAgent struct {
	*cluster
	node   int
	served atomic.Int64
	lostAt int64 // the number of orders after which it is lost
	lost   error
}

const firstService = 1000 // and one more for each rail

// newCluster has ports of 400 Gb/s without IP addresses.
func newCluster(nodes, rails int, seed uint64) *cluster {
	c := &cluster{seed: seed, senders: float64(min(nodes-1, 12)), noise: func(random float64) float64 { return 1 - 0.1*random }}
	for node := range nodes {
		a := &modelAgent{cluster: c, node: node}
		n := Node{Name: fmt.Sprint("n", node), Addr: netip.AddrFrom4([4]byte{10, 0, byte(node >> 8), byte(node)}), Agent: a}
		for rail := range rails {
			n.Inventory.Ports = append(n.Inventory.Ports, agent.Port{
				Name: fmt.Sprintf("mlx5_%d:1", rail), LinkLayer: "InfiniBand", Gbps: 400, Hardware: true, Service: uint16(firstService + rail),
			})
		}
		n.Inventory.Ports = append(n.Inventory.Ports, agent.Port{Name: agent.Soft, Service: 1})
		c.nodes, c.agents = append(c.nodes, n), append(c.agents, a)
	}
	return c
}

func (a *modelAgent) Err() error {
	if a.served.Load() >= a.lostAt {
		return a.lost
	}
	return nil
}

func (a *modelAgent) Measure(_ context.Context, order agent.Order) agent.Outcome {
	ip := order.Target.Addr().As4()
	p := modelPath{
		rail: int(order.Target.Port()) - firstService, from: a.node, to: int(ip[2])<<8 | int(ip[3]),
		nth: int(a.served.Add(1)), incast: order.Delay > 0, wire: order.Wire,
	}
	a.orders.Add(1)
	factor := a.noise(float64(rand.NewPCG(a.seed, uint64(p.from)<<32|uint64(p.nth)).Uint64()) / (1 << 64))
	o := agent.Outcome{Gbps: 390 * factor, LeastRTT: 3, MedianRTT: 3.2 / factor}
	if p.from/32 != p.to/32 { // by way of a spine
		o.LeastRTT, o.MedianRTT = o.LeastRTT+2, o.MedianRTT+2
	}
	if p.incast {
		o.Gbps /= a.senders
	}
	for _, f := range a.faults {
		f(p, &o)
	}
	if a.Err() != nil || a.agents[p.to].Err() != nil || o.Err != "" {
		a.failures.Add(1)
		return agent.Outcome{Err: "the peer never answered"}
	}
	return o
}

// Selections of paths, and what may befall them.
func node(n int) func(modelPath) bool {
	return func(p modelPath) bool { return p.from == n || p.to == n }
}
func sender(n int) func(modelPath) bool   { return func(p modelPath) bool { return p.from == n } }
func receiver(n int) func(modelPath) bool { return func(p modelPath) bool { return p.to == n } }
func onRail(n int) func(modelPath) bool   { return func(p modelPath) bool { return p.rail == n } }

func link(a, b int) func(modelPath) bool {
	return func(p modelPath) bool { return p.from == a && p.to == b || p.from == b && p.to == a }
}

func fail(o *agent.Outcome) { o.Err = "failed" }
func late(o *agent.Outcome) { o.LeastRTT, o.MedianRTT = 60, 62 }

func slowed(factor float64) func(*agent.Outcome) { return func(o *agent.Outcome) { o.Gbps *= factor } }

// harm applies an effect to the paths that every selection picks.
func (c *cluster) harm(effect func(*agent.Outcome), selections ...func(modelPath) bool) {
	c.faults = append(c.faults, func(p modelPath, o *agent.Outcome) {
		for _, picks := range selections {
			if !picks(p) {
				return
			}
		}
		effect(o)
	})
}

func (c *cluster) lose(node int, afterOrders int64, why error) {
	c.agents[node].lostAt, c.agents[node].lost = afterOrders, why
}

func (c *cluster) run(t *testing.T, opts Options) *Result {
	t.Helper()
	opts.Seed, opts.Duration, opts.Progress = c.seed, DefaultDuration, func(string) {}
	result, err := Run(t.Context(), c.nodes, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// wantFaults takes "code subject" for each, in any order.
func wantFaults(t *testing.T, result *Result, want ...string) {
	t.Helper()
	var got, evidence []string
	for _, f := range result.Findings {
		if f.Severity.IsFault() {
			got, evidence = append(got, fmt.Sprint(f.Code, " ", f.Subject)), append(evidence, f.Evidence)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("seed %d: got %q, want %q\n%s", result.opts.Seed, got, want, strings.Join(evidence, "\n"))
	}
}
