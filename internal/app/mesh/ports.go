package mesh

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

// checkPorts finds what the inventories of the living nodes show without a measurement.
func (r *run) checkPorts(nodes []int) {
	slices.Sort(nodes)
	var with, without []int // a device
	for _, node := range nodes {
		if slices.ContainsFunc(r.Rails, func(rail *Rail) bool { return rail.Name != agent.Soft && rail.ports[node] != nil }) {
			with = append(with, node)
		} else {
			without = append(without, node)
		}
	}
	r.checkFallback(without, len(with))
	for _, rail := range r.Rails {
		if rail.Name != agent.Soft {
			r.checkMembers(rail, with)
		}
	}
	if len(with) > 1 {
		r.noteUnusable(with[0])
		r.checkHalves(with)
	}
}

// checkMembers looks for the nodes with a device that are not on a rail. Where those
// are the many, their ports may never have been meant to work.
func (r *run) checkMembers(rail *Rail, with []int) {
	var others []int
	for _, node := range with {
		switch problem, more := r.problem(node, rail.Name), 2*len(rail.members)-len(with); {
		case rail.ports[node] != nil:
		case more > 0 || more == 0 && problem != "":
			r.report(newFinding("port-down", finding.Fail, r.Nodes[node].Name,
				fmt.Sprintf("%d of %d nodes have an active port on rail %s. This one has not: %s",
					len(rail.members), len(with), rail.Name, sentence(cmp.Or(problem, "it lists no such port"))),
				runDoctor).about(node).on(rail))
		default:
			others = append(others, node)
		}
	}
	switch {
	case len(rail.members) == 1 && len(with) > 1:
		r.report(newFinding("port-unmeasured", finding.Info, r.Nodes[rail.members[0]].Name,
			fmt.Sprintf("No other node has an active port to pair %s with.", rail.Name), "").on(rail))
	case len(others) > 0:
		r.report(newFinding("port-unmeasured", finding.Info, "rail "+rail.Name,
			fmt.Sprintf("Only %d of %d nodes have an active port on it. It lacks %s.", len(rail.members), len(with), some(r.names(others))), "").on(rail))
	}
}

// checkHalves finds nodes that share no rail with the others where no rail has most
// nodes, so that no port counts as down: as when half of the cards are in Ethernet mode.
func (r *run) checkHalves(with []int) {
	rails := slices.DeleteFunc(slices.Clone(r.Rails), func(rail *Rail) bool { return rail.Name == agent.Soft })
	widest := slices.MaxFunc(rails, func(a, b *Rail) int { return len(a.members) - len(b.members) })
	if len(widest.members) < 2 || 2*len(widest.members) > len(with) {
		return
	}
	first := widest.members[0]
	apart := slices.DeleteFunc(slices.Clone(with), func(node int) bool {
		return slices.ContainsFunc(rails, func(rail *Rail) bool { return rail.ports[node] != nil && rail.ports[first] != nil })
	})
	if len(apart) > 0 {
		r.report(newFinding("nothing-measured", finding.Fail, some(r.names(apart)),
			fmt.Sprintf("No path joins these nodes to %s, as they have no active port of a kind that it has.", r.Nodes[first].Name),
			compareDevices).about(apart...))
	}
}

const (
	runDoctor      = "Run 'verbena doctor' there."
	compareDevices = "Compare 'verbena devices' on the nodes, or measure their IP network with --provider soft."
)

func (r *run) checkFallback(nodes []int, othersWithDevices int) {
	wanted := r.opts.Provider == verbena.ProviderVerbs || len(r.opts.Devices) > 0
	for _, node := range nodes {
		n := &r.Nodes[node]
		why, hasDevice := n.Inventory.NoDevice, false
		if i := slices.IndexFunc(n.Inventory.Ports, func(p agent.Port) bool { return p.Problem != "" }); i >= 0 {
			why, hasDevice = n.Inventory.Ports[i].Name+": "+n.Inventory.Ports[i].Problem, true
		}
		why = sentence(cmp.Or(why, "it was started with --provider verbs or --device"))
		const fix = runDoctor + " To measure the IP network between all nodes, give --provider soft."
		switch {
		case wanted || len(r.usable(node)) == 0:
			r.report(newFinding("no-device", finding.Fail, n.Name, "It has no port to measure: "+why, runDoctor).about(node))
		case othersWithDevices > 0:
			r.report(newFinding("soft-fallback", finding.Fail, n.Name,
				fmt.Sprintf("It has fallen back to the soft provider, unlike %s: %s", finding.Count(othersWithDevices, "other node"), why), fix).about(node))
		case hasDevice:
			r.report(newFinding("soft-fallback", finding.Warn, n.Name,
				"It has an RDMA device, but has fallen back to the soft provider: "+why, fix).about(node))
		}
	}
	if len(nodes) > 1 && othersWithDevices == 0 && !wanted && !r.opts.softOnly() {
		r.report(newFinding("soft-only", finding.Info, "all nodes",
			"None has an RDMA device in use, so the figures are those of the soft provider.",
			"If they should have one, give --provider verbs, which makes this a failure."))
	}
}

// noteUnusable owns up to ports of a node that no other could be measured on either.
func (r *run) noteUnusable(node int) {
	var names []string
	var first string
	for _, port := range r.Nodes[node].Inventory.Ports {
		if port.Problem != "" && !slices.ContainsFunc(r.Rails, func(rail *Rail) bool { return rail.Name == port.Name }) {
			names, first = append(names, port.Name), cmp.Or(first, port.Name+": "+port.Problem)
		}
	}
	if len(names) > 0 {
		r.report(newFinding("port-unmeasured", finding.Info, some(names),
			fmt.Sprintf("No node can use these ports. On %s, %s", r.Nodes[node].Name, sentence(first)), ""))
	}
}

func (r *run) problem(node int, port string) string {
	for _, p := range r.Nodes[node].Inventory.Ports {
		if p.Name == port {
			return p.Problem
		}
	}
	return ""
}
