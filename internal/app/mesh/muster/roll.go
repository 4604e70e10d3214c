package muster

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/mesh"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

// Options are the same for every way of starting.
type Options struct {
	mesh.Options
	Token   string
	Key     []byte        // may be nil
	Timeout time.Duration // of a node's silence
	Wait    time.Duration // for ranks to arrive
}

// A roll is the nodes that were expected, and the control connections of those that came.
type roll struct {
	nodes    []mesh.Node
	controls []*agent.ControlConn
}

func newRoll(size int) *roll {
	return &roll{nodes: make([]mesh.Node, size), controls: make([]*agent.ControlConn, size)}
}

// Servers runs a mesh among the hosts, where 'verbena serve' runs.
func Servers(ctx context.Context, hosts []Address, opts Options) (*mesh.Result, error) {
	r := newRoll(len(hosts))
	var calls sync.WaitGroup
	for i, host := range hosts {
		r.nodes[i].Name = host.String()
		calls.Go(func() {
			r.controls[i], r.nodes[i].Absent = agent.Dial(ctx, host.dialable(), agent.LeaderMagic, opts.Token, opts.Key, agent.Hello{Timeout: opts.Timeout})
		})
	}
	calls.Wait()
	r.findAddrs()
	if err := r.checkDistinct(hosts); err != nil {
		r.each(func(_ *mesh.Node, control *agent.ControlConn) { control.Dismiss() })
		return nil, err
	}
	return r.lead(ctx, opts, netip.Addr{})
}

// checkDistinct finds two names of one server, which would be measured against itself.
func (r *roll) checkDistinct(hosts []Address) error {
	named := map[netip.AddrPort]Address{}
	for i, control := range r.controls {
		if control == nil {
			continue
		}
		_, remote := control.Addrs()
		at := netip.AddrPortFrom(remote, hosts[i].port())
		if first, seen := named[at]; seen {
			return fmt.Errorf("%v and %v are both %v; name each server once", first, hosts[i], at)
		}
		named[at] = hosts[i]
	}
	return nil
}

// findAddrs gives each node the address at which the leader sees it. For one on the
// leader's own machine, that is the leader's address as the others see it.
func (r *roll) findAddrs() {
	var outward netip.Addr
	for i, control := range r.controls {
		if control == nil {
			continue
		}
		local, remote := control.Addrs()
		r.nodes[i].Addr = remote
		if local.IsValid() && (!outward.IsValid() || outward.IsLoopback() && !local.IsLoopback()) {
			outward = local
		}
	}
	for i, control := range r.controls {
		if addr := r.nodes[i].Addr; control != nil && (!addr.IsValid() || addr.IsLoopback() && !outward.IsLoopback()) {
			r.nodes[i].Addr = outward
		}
	}
}

// lead opens the nodes, runs the mesh and dismisses them.
func (r *roll) lead(ctx context.Context, opts Options, deputy netip.Addr) (*mesh.Result, error) {
	defer r.each(func(_ *mesh.Node, control *agent.ControlConn) { control.Dismiss() })
	selection := opts.Selection()
	selection.Deputy = deputy
	if ctx.Err() == nil {
		r.each(func(node *mesh.Node, control *agent.ControlConn) {
			node.Agent = control
			node.Inventory, _ = control.Open(ctx, selection) // the control connection keeps the error
		})
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	opts.Protected = opts.Key != nil || opts.Token != ""
	return mesh.Run(ctx, r.nodes, opts.Options)
}

func (r *roll) each(do func(*mesh.Node, *agent.ControlConn)) {
	var all sync.WaitGroup
	for i, control := range r.controls {
		if control != nil {
			all.Go(func() { do(&r.nodes[i], control) })
		}
	}
	all.Wait()
}

// nameApart adds the rank to names that several nodes have.
func (r *roll) nameApart() {
	count := map[string]int{}
	for _, node := range r.nodes {
		count[node.Name]++
	}
	for rank := range r.nodes {
		if node := &r.nodes[rank]; count[node.Name] > 1 {
			node.Name = fmt.Sprintf("%s/%d", node.Name, rank)
		}
	}
}
