// Package mesh measures the paths between the nodes of a cluster, and names the
// node, link or rail that is at fault.
//
// A survey measures every path once, many at a time. That yields only suspects, as
// paths that run together get in each other's way. Each suspect then stands trial
// alone, in turn with paths that looked healthy.
package mesh

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
)

// The limits of a run. MaxPaths holds all pairs of 1,024 nodes on eight rails.
const (
	MaxNodes = 16384
	MaxPaths = 1 << 23

	DefaultDuration = 100 * time.Millisecond
)

// Options say what to measure, and how to judge it.
type Options struct {
	Provider verbena.Provider
	Devices  []string
	Wire     verbena.Wire // of the soft provider; iwarp and direct imply that provider
	Duration time.Duration
	Sample   int // partners for each node; 0 means all
	Incast   bool
	// Threshold is the percentage of a healthy path's bandwidth below which one is
	// slow. Zero takes the default for each rail.
	Threshold float64
	MinGbps   float64
	Protected bool   // a key or a token protects the orders
	Seed      uint64 // of the order of pairs
	// Progress gets lines for the user, whose text may come from peers.
	Progress func(line string)
}

// Check reports options that are out of range, by their flags.
func (o Options) Check() error {
	switch {
	case o.Duration < agent.MinDuration || o.Duration > agent.MaxDuration:
		return fmt.Errorf("--duration must be from %v to %v", agent.MinDuration, agent.MaxDuration)
	case o.Threshold != 0 && !(o.Threshold >= 1 && o.Threshold < 100):
		return errors.New("--threshold is a percentage from 1 to 99")
	case !(o.MinGbps >= 0) || math.IsInf(o.MinGbps, 0):
		return errors.New("--min-gbps must be a positive number")
	case len(o.Devices) > 0 && o.Provider == verbena.ProviderSoft:
		return errors.New("--device needs the verbs provider, not soft")
	case o.SoftWire() && (len(o.Devices) > 0 || o.Provider == verbena.ProviderVerbs):
		return fmt.Errorf("--wire %s needs the soft provider, not an RDMA device", o.Wire)
	case len(o.Devices) > agent.MaxPorts:
		return fmt.Errorf("--device names at most %d ports", agent.MaxPorts)
	}
	return nil
}

// SoftWire reports whether the wire is one that only the soft provider has.
func (o Options) SoftWire() bool { return softwire.RulesOutDevices(o.Wire) }

func (o Options) softOnly() bool { return o.Provider == verbena.ProviderSoft || o.SoftWire() }

// Selection is what to ask each agent for.
func (o Options) Selection() agent.Selection {
	s := agent.Selection{SoftOnly: o.softOnly(), Devices: o.Devices}
	if o.Wire != verbena.WireAuto {
		s.Wire = o.Wire
	}
	return s
}

// An Agent takes a node's orders, as an [agent.ControlConn] does.
type Agent interface {
	Measure(context.Context, agent.Order) agent.Outcome
	// Err is not nil once the node is lost.
	Err() error
}

// A Node is a machine that was expected to take part.
type Node struct {
	Name string
	// Absent says why it never did. The fields below are then zero.
	Absent    error
	Addr      netip.Addr // at which the other nodes reach it by IP
	Agent     Agent
	Inventory agent.Inventory
}

func (n *Node) alive() bool { return n.Absent == nil && n.Agent.Err() == nil }

// A Result is all that a run found.
type Result struct {
	Nodes    []Node
	Rails    []*Rail
	Rounds   int
	Findings []Finding // gravest first

	began time.Time
	opts  Options
	lost  []bool // by node, when the run ended
}

// A run is a mesh under way.
type run struct {
	*Result
	ctx    context.Context
	random *rand.Rand
}

// Run measures and judges. If ctx ends, the result holds what was measured.
func Run(ctx context.Context, nodes []Node, opts Options) (*Result, error) {
	r := &run{Result: &Result{Nodes: nodes, began: time.Now(), opts: opts}, ctx: ctx, random: rand.New(rand.NewPCG(opts.Seed, 0))}
	r.layRails()
	if err := r.survey(); err != nil {
		return nil, err
	}
	for _, rail := range r.Rails {
		r.judge(rail)
		r.judgeWires(rail)
	}
	r.compareRails()
	if opts.Incast {
		for _, rail := range r.Rails {
			r.incast(rail)
		}
	}
	r.conclude()
	return r.Result, ctx.Err()
}

func (r *run) progress(format string, args ...any) { r.opts.Progress(fmt.Sprintf(format, args...)) }
