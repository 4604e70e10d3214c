package mesh

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

// maxUDPFailures in a row end the checks of a node's UDP, as each costs its round a timeout.
// They are both directions with two partners, which tells a node from a link.
const maxUDPFailures = 4

// chooseWire decides what the soft rail's orders ask for. Without --wire that is auto, as
// for the nodes' programs. But figures compare only on one wire, so if a node has no
// iwarp, all use a wire that it has.
func (r *run) chooseWire(rail *Rail) {
	lacking := func(wire verbena.Wire) []int {
		return slices.DeleteFunc(slices.Clone(rail.members), func(node int) bool { return rail.ports[node].Takes(wire) })
	}
	if rail.wire = cmp.Or(r.opts.Wire, verbena.WireAuto); rail.wire != verbena.WireAuto {
		for _, node := range lacking(rail.wire) {
			r.report(newFinding("wire-unavailable", finding.Fail, r.Nodes[node].Name,
				fmt.Sprintf("It cannot be ordered to use the %s wire, so it was left out. %s", rail.wire, whyNoWire),
				"Run this release there without those flags, or leave out --wire here.").about(node).on(rail))
			rail.ports[node] = nil
		}
		rail.members = slices.DeleteFunc(rail.members, func(node int) bool { return rail.ports[node] == nil })
		return
	}
	// An incast asks how RoCE stands congestion, which TCP's own control would hide.
	without := lacking(verbena.WireIWARP)
	if len(without) == 0 && !r.opts.Incast {
		return
	}
	for _, wire := range []verbena.Wire{verbena.WireDirect, verbena.WireRoCE} {
		if len(lacking(wire)) > 0 {
			continue
		}
		if rail.wire = wire; len(without) > 0 && !r.opts.Incast {
			r.report(newFinding("wire-unavailable", finding.Info, some(r.names(without)),
				fmt.Sprintf("These nodes have no iwarp wire, so all paths were measured on UDP, to compare like with like. %s", whyNoWire),
				"").on(rail))
		}
		return
	}
}

const whyNoWire = "The cause is an older release, or a server's own --wire or --pcap."

// controlWire is the wire for a suspect's controls. A path that fell back to UDP is
// compared with others on UDP, or the difference between the wires would count as its fault.
func controlWire(suspect Path) verbena.Wire {
	if suspect.Wire == verbena.WireDirect {
		return verbena.WireDirect
	}
	return ""
}

// wires lists those that the survey's paths used, the commonest first.
func (rail *Rail) wires() (names []string) {
	count := map[string]int{}
	for _, p := range rail.Paths {
		if name := string(p.Wire); name != "" {
			if count[name]++; count[name] == 1 {
				names = append(names, name)
			}
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return count[b] - count[a] })
	return names
}

// mayTakeEither reports whether auto had the choice of TCP and UDP on a path.
func (rail *Rail) mayTakeEither(p Path) bool {
	both := func(node int) bool {
		return rail.ports[node].Takes(verbena.WireIWARP) && rail.ports[node].Takes(verbena.WireDirect)
	}
	return rail.wire == verbena.WireAuto && both(p.From) && both(p.To)
}

// check makes the shortest measurement of a path on one wire, and returns it if it fails.
func (r *run) check(rail *Rail, p Path, wire verbena.Wire) (_ Path, failed bool) {
	order := r.order(rail, p.From, p.To)
	order.Wire, order.Duration = wire, agent.MinDuration
	p, ok := r.carryOut(p.From, p.To, order)
	return p, ok && p.failed()
}

// checkUDP tries direct on those of a round's paths that went by TCP, which would hide
// a firewall or an MTU that stops UDP. It runs after the round, so as not to disturb it.
func (r *run) checkUDP(rail *Rail, meetings []meeting) {
	failures := make([][]Path, len(meetings))
	sideBySide(len(meetings), func(i int) {
		m := meetings[i]
		a, b := &rail.udpFailures[m.a], &rail.udpFailures[m.b] // a node is in one meeting of a round
		for _, p := range m.paths {
			if p.Wire != verbena.WireIWARP || !rail.mayTakeEither(p) || max(*a, *b) >= maxUDPFailures {
				continue
			}
			if p, failed := r.check(rail, p, verbena.WireDirect); failed {
				failures[i] = append(failures[i], p)
			}
		}
		for _, count := range []*int{a, b} {
			if *count += len(failures[i]); failures[i] == nil && *count < maxUDPFailures {
				*count = 0
			}
		}
	})
	rail.withoutUDP = append(rail.withoutUDP, slices.Concat(failures...)...)
}

// judgeWires names where only one of TCP and UDP gets through. Such paths work, so it only warns.
func (r *run) judgeWires(rail *Rail) {
	var fellBack []Path
	for _, p := range rail.Paths {
		if p.Wire == verbena.WireDirect && rail.mayTakeEither(p) {
			fellBack = append(fellBack, p)
		}
	}
	r.reportWire(rail, fellBack, verbena.WireIWARP, "tcp-unreachable",
		"Programs fall back from iwarp to the direct wire on UDP, which is slower on most links. Its paths were compared with others on that wire.",
		"Let in TCP at the servers' port, and between ranks at every port. Run 'verbena doctor peer' between two of them for the commands.")
	r.reportWire(rail, rail.withoutUDP, verbena.WireDirect, "udp-unreachable",
		"The iwarp wire works, but UDP does not. RoCE needs UDP, and so does a dial to a program that listens without ListenTCP.",
		"Run 'verbena doctor peer' between two of them, which tells a firewall from an MTU that is too small.")
}

// reportWire reports paths that seemed to lack a wire, if one of them fails on it once more.
func (r *run) reportWire(rail *Rail, paths []Path, wire verbena.Wire, code finding.Code, evidence, fix string) {
	paths = slices.DeleteFunc(paths, func(p Path) bool { return !r.usableNow(p.From, p.To) })
	for _, i := range r.random.Perm(len(paths))[:min(len(paths), maxCleared)] {
		if p, failed := r.check(rail, paths[i], wire); failed {
			subject, nodes := r.inCommon(rail, paths)
			r.report(newFinding(code, finding.Warn, subject, fmt.Sprintf("%s From %s to %s on %s: %s",
				evidence, r.Nodes[p.From].Name, r.Nodes[p.To].Name, wire, sentence(p.Err)), fix).about(nodes...).on(rail))
			return
		}
	}
}

// inCommon names few nodes and pairs that account for all of paths. A node is named if it
// has two partners among them, and the rail if that goes for most of its nodes.
func (r *run) inCommon(rail *Rail, paths []Path) (subject string, nodes []int) {
	partners := map[int]map[int]bool{}
	for _, p := range paths {
		for _, ends := range [][2]int{{p.From, p.To}, {p.To, p.From}} {
			if partners[ends[0]] == nil {
				partners[ends[0]] = map[int]bool{}
			}
			partners[ends[0]][ends[1]] = true
		}
	}
	var names []string
	for {
		node := slices.MaxFunc(rail.members, func(a, b int) int { return len(partners[a]) - len(partners[b]) })
		if len(partners[node]) < 2 {
			break
		}
		for partner := range partners[node] {
			delete(partners[partner], node)
		}
		delete(partners, node)
		names, nodes = append(names, r.Nodes[node].Name), append(nodes, node)
	}
	for _, a := range rail.members {
		for b := range partners[a] {
			if a < b {
				names, nodes = append(names, r.Nodes[a].Name+" <-> "+r.Nodes[b].Name), append(nodes, a, b)
			}
		}
	}
	if len(names) > 1 && 2*len(names) >= len(rail.members) {
		return "rail " + rail.Name, nil
	}
	return some(names), nodes
}
