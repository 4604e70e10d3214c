package mesh

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

// A Rail is the ports, one on each node, that are measured against each other.
type Rail struct {
	Name string
	// Paths are the survey's, in the order in which they were measured.
	Paths []Path
	// Alone is the bandwidth of a healthy path with nothing else running, or 0.
	Alone  float64
	Incast []Incast

	model    *agent.Port   // on a node of the commonest kind
	ports    []*agent.Port // by node; nil for one that is not on this rail
	members  []int
	planned  int        // paths
	standing []standing // by node
	healthy  []*Path    // a few, to compare suspects with
	broken   bool       // dead or split

	// Only the soft rail has these.
	wire        verbena.Wire // that orders ask for
	withoutUDP  []Path       // on direct, where iwarp worked
	udpFailures []int        // by node, in a row

	// What has been found bad, with the index of its finding.
	guilty map[side]int
	links  map[[2]int]int // by sender and receiver
}

// A Path is one direction between two nodes.
type Path struct {
	From, To int
	agent.Outcome
}

func (p *Path) failed() bool { return p.Err != "" }

// Provider says what the rail runs on.
func (rail *Rail) Provider() verbena.Provider {
	if rail.Name == agent.Soft {
		return verbena.ProviderSoft
	}
	return verbena.ProviderVerbs
}

// usable returns a node's ports that listen: those of devices, or else the soft one.
func (r *run) usable(node int) []*agent.Port {
	var devices, soft []*agent.Port
	for i := range r.Nodes[node].Inventory.Ports {
		switch port := &r.Nodes[node].Inventory.Ports[i]; {
		case port.Service == 0:
		case port.Name != agent.Soft:
			devices = append(devices, port)
		case r.opts.Provider != verbena.ProviderVerbs && len(r.opts.Devices) == 0:
			soft = []*agent.Port{port}
		}
	}
	if len(devices) > 0 {
		return devices
	}
	return soft
}

// layRails sorts all ports into rails. The commonest kind of node goes first, so
// that it names them.
func (r *run) layRails() {
	ports, kinds, count := make([][]*agent.Port, len(r.Nodes)), make([]string, len(r.Nodes)), map[string]int{}
	var nodes []int
	for node := range r.Nodes {
		if !r.Nodes[node].alive() {
			continue
		}
		nodes, ports[node] = append(nodes, node), r.usable(node)
		for _, port := range ports[node] {
			kinds[node] += port.Name + " "
		}
		count[kinds[node]]++
	}
	slices.SortStableFunc(nodes, func(a, b int) int {
		return cmp.Or(count[kinds[b]]-count[kinds[a]], len(ports[b])-len(ports[a]))
	})
	for _, node := range nodes {
		r.place(node, ports[node])
	}
	for _, rail := range r.Rails {
		slices.Sort(rail.members)
	}
	r.checkPorts(nodes)
	for _, rail := range r.Rails {
		if rail.Name == agent.Soft && len(rail.members) > 1 {
			r.chooseWire(rail)
		}
	}
	r.Rails = slices.DeleteFunc(r.Rails, func(rail *Rail) bool { return len(rail.members) < 2 })
}

// likenesses are the signs that two ports are on one rail, the surest first. Names
// alone would not do: machines differ in them, and so do pods with virtual functions.
var likenesses = []func(a, b *agent.Port) bool{
	func(a, b *agent.Port) bool { return a.Name == b.Name && sharedSubnet(a, b).IsValid() },
	func(a, b *agent.Port) bool { return sharedSubnet(a, b).IsValid() },
	func(a, b *agent.Port) bool { return a.Name == b.Name },
	func(a, b *agent.Port) bool { return a.Name != agent.Soft && b.Name != agent.Soft },
}

func (r *run) place(node int, ports []*agent.Port) {
	join := func(rail *Rail, port *agent.Port) {
		rail.ports[node], rail.members = port, append(rail.members, node)
	}
	for _, alike := range likenesses {
		ports = slices.DeleteFunc(ports, func(port *agent.Port) bool {
			i := slices.IndexFunc(r.Rails, func(rail *Rail) bool {
				return rail.ports[node] == nil && rail.model.LinkLayer == port.LinkLayer && alike(rail.model, port)
			})
			if i >= 0 {
				join(r.Rails[i], port)
			}
			return i >= 0
		})
	}
	for _, port := range ports[:min(len(ports), max(maxRails-len(r.Rails), 0))] {
		rail := &Rail{Name: port.Name, model: port, ports: make([]*agent.Port, len(r.Nodes)), guilty: map[side]int{}, links: map[[2]int]int{}}
		join(rail, port)
		r.Rails = append(r.Rails, rail)
	}
}

// maxRails is reached only by nodes that make up link layers.
const maxRails = 3 * agent.MaxPorts

// sharedSubnet returns an address of b that is in a subnet of a, if there is one.
func sharedSubnet(a, b *agent.Port) netip.Addr {
	for _, theirs := range b.Addresses {
		for _, ours := range a.Addresses {
			if ours.Contains(theirs.Addr()) {
				return theirs.Addr()
			}
		}
	}
	return netip.Addr{}
}

// order dials the far port's own address where that is sure to lead there. Otherwise
// the ports are connected by way of TCP, as NCCL does it, which needs no route
// between them in the IP stack. iWARP alone cannot do that.
func (r *run) order(rail *Rail, from, to int) agent.Order {
	near, far := rail.ports[from], rail.ports[to]
	addr := sharedSubnet(near, far)
	if !addr.IsValid() && far.IWARP && len(far.Addresses) > 0 {
		addr = far.Addresses[0].Addr()
	}
	return agent.Order{
		Port: near.Name, Target: netip.AddrPortFrom(cmp.Or(addr, r.Nodes[to].Addr), far.Service),
		Ticket: r.Nodes[to].Inventory.Ticket, Duration: r.opts.Duration, Wire: rail.wire,
	}
}

// measure reports false if the outcome says nothing of the path, because a node was
// lost or the run was interrupted.
func (r *run) measure(rail *Rail, from, to int) (Path, bool) {
	return r.carryOut(from, to, r.order(rail, from, to))
}

func (r *run) carryOut(from, to int, order agent.Order) (Path, bool) {
	p := Path{From: from, To: to}
	if !r.usableNow(from, to) {
		return p, false
	}
	p.Outcome = r.Nodes[from].Agent.Measure(r.ctx, order)
	return p, !p.failed() || r.usableNow(from, to)
}

func (r *run) usableNow(a, b int) bool {
	return r.Nodes[a].alive() && r.Nodes[b].alive() && r.ctx.Err() == nil
}
