package mesh

import (
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

const (
	codeRailSplit finding.Code = "rail-split"
	codeNodeSlow  finding.Code = "node-slow"
)

// An ailment is what a guilty ruling found, with its codes for a node and for a link.
type ailment struct {
	node, link finding.Code
	severity   finding.Severity
}

func (q *inquiry) ailment(r ruling) ailment {
	switch {
	case r.best.failed():
		return ailment{"node-unreachable", "link-unreachable", finding.Fail}
	case q.latency:
		return ailment{"node-latency", "link-latency", finding.Warn}
	}
	return ailment{codeNodeSlow, "link-slow", finding.Fail}
}

// showed ends a sentence that began with what was tried.
func (q *inquiry) showed(r ruling) string {
	switch {
	case r.best.failed():
		return fmt.Sprintf("failed in all of %d tries: %s", r.tries, sentence(r.best.Err))
	case q.latency:
		return fmt.Sprintf("took %s µs or more for a round trip in %d tries alone, where healthy paths took %s.",
			figure(r.best.LeastRTT), r.tries, figure(r.control.LeastRTT))
	case r.best.Gbps >= q.share*r.control.Gbps:
		return fmt.Sprintf("reached %s Gb/s at best in %d tries alone, which is below --min-gbps %g.", figure(r.best.Gbps), r.tries, q.floor)
	}
	return fmt.Sprintf("reached %s Gb/s%s at best in %d tries alone, where healthy paths reached %s%s.",
		figure(r.best.Gbps), onWire(r.best.Outcome), r.tries, figure(r.control.Gbps), onWire(r.control))
}

func onWire(o agent.Outcome) string {
	if o.Wire == "" {
		return ""
	}
	return " on " + string(o.Wire)
}

func (q *inquiry) condemnNode(s side, r ruling, partners int) {
	port, verb := q.rail.ports[s.node], "Receiving from"
	if s.sends {
		verb = "Sending to"
	}
	evidence := fmt.Sprintf("%s %d other nodes on %s %s", verb, partners, port.Name, q.showed(r))
	found := q.ailment(r)
	if i, both := q.rail.guilty[side{s.node, !s.sends}]; both && q.Findings[i].Code == found.node {
		q.rail.guilty[s] = i
		if found.node == codeNodeSlow {
			q.Findings[i].Evidence += " " + evidence
		} else {
			q.Findings[i].Evidence += " The other direction is as bad."
		}
		return
	}
	if usual := q.rail.model.Gbps; port.Gbps > 0 && port.Gbps < usual && port.Hardware {
		evidence = fmt.Sprintf("Its link runs at %g Gb/s, and others at %g. %s", port.Gbps, usual, evidence)
	}
	q.rail.guilty[s] = len(q.Findings)
	q.report(newFinding(found.node, found.severity, q.Nodes[s.node].Name, evidence,
		"Run 'verbena doctor' there, and check its cable and its port on the switch.").about(s.node).on(q.rail))
}

func (q *inquiry) condemnLink(r ruling) {
	from, to := q.Nodes[r.best.From].Name, q.Nodes[r.best.To].Name
	evidence := fmt.Sprintf("Writes from %s to %s on %s %s", from, to, q.rail.Name, q.showed(r))
	found := q.ailment(r)
	if i, both := q.rail.links[[2]int{r.best.To, r.best.From}]; both && q.Findings[i].Code == found.link {
		q.rail.links[[2]int{r.best.From, r.best.To}] = i
		f := &q.Findings[i]
		slices.Sort(f.nodes)
		f.Subject = q.Nodes[f.nodes[0]].Name + " <-> " + q.Nodes[f.nodes[1]].Name
		f.Evidence += " The other direction is as bad."
		return
	}
	fix := "Look at the switches between the two: their error counters, MTUs and routes."
	if len(q.rail.members) == 2 {
		fix = "With two nodes, the fault may be in either or between them. Run 'verbena doctor' on both."
	}
	q.rail.links[[2]int{r.best.From, r.best.To}] = len(q.Findings)
	q.report(newFinding(found.link, found.severity, from+" -> "+to, evidence, fix).about(r.best.From, r.best.To).on(q.rail))
}

func (r *run) moreLinks(rail *Rail, tried int, rest []*Path) Finding {
	paths := make([]int, len(r.Nodes))
	for _, p := range rest {
		paths[p.From]++
		paths[p.To]++
	}
	most := slices.Max(paths)
	return newFinding("more-suspects", finding.Warn, "rail "+rail.Name,
		fmt.Sprintf("After %d paths, %d more suspects were not measured again. %s is on %d of them.",
			tried, len(rest), r.Nodes[slices.Index(paths, most)].Name, most),
		"So many have a common cause, such as a switch. Look for blocks in the heat map of --html.").on(rail)
}

func (r *run) roundsMissed(rail *Rail, nodes []int) Finding {
	return newFinding("more-suspects", finding.Warn, "rounds on "+rail.Name,
		fmt.Sprintf("The paths of %s kept failing, so the last of them were left out, but they worked when measured again. The rounds covered %d of %d paths.",
			some(r.names(nodes)), len(rail.Paths), rail.planned),
		"The fabric may have been down for a while. Run it again.").on(rail)
}

func (r *run) failedOnce(rail *Rail, p *Path) Finding {
	return newFinding("failed-once", finding.Info, r.Nodes[p.From].Name+" -> "+r.Nodes[p.To].Name,
		fmt.Sprintf("On %s it worked when it was measured again. At first: %s", rail.Name, sentence(p.Err)), "").on(rail)
}

func crowdedRounds(rail *Rail, usual float64, everyone bool) Finding {
	consequence := "A node that is only as slow as that may have gone unnamed."
	if everyone {
		consequence = "So every node was also measured alone."
	}
	return newFinding("shared-bottleneck", finding.Info, "rail "+rail.Name,
		fmt.Sprintf("A healthy path reaches %s Gb/s alone and %s in a round, so the pairs share uplinks or processors. %s",
			figure(rail.Alone), figure(usual), consequence), "").on(rail)
}

func (r *run) railDead(rail *Rail, p *Path) Finding {
	rail.broken = true
	return newFinding("rail-unreachable", finding.Fail, "rail "+rail.Name,
		fmt.Sprintf("No path works between its %d nodes. From %s to %s: %s",
			len(rail.members), r.Nodes[p.From].Name, r.Nodes[p.To].Name, sentence(p.Err)),
		"Run 'verbena doctor peer' between two of them. If these ports are not meant to reach each other, name the others with --device.").on(rail)
}

func (r *run) railSplit(rail *Rail, groups [][]int, p *Path) Finding {
	rail.broken = true
	cutOff := slices.Concat(groups[1:]...)
	return newFinding(codeRailSplit, finding.Fail, "rail "+rail.Name,
		fmt.Sprintf("It has fallen into %d groups that work only within themselves. The largest has %d nodes, and lacks %s. From %s to %s: %s",
			len(groups), len(groups[0]), some(r.names(cutOff)), r.Nodes[p.From].Name, r.Nodes[p.To].Name, sentence(p.Err)),
		"Check the uplinks of their switches, and that their cables lead to this rail.").about(cutOff...).on(rail)
}

const railFix = "Check what this rail's ports have in common: their PCIe slots and MTU, and the switches."

func railSlow(rail, best *Rail, r ruling) Finding {
	return newFinding("rail-slow", finding.Fail, "rail "+rail.Name,
		fmt.Sprintf("Its paths reached %s Gb/s at best in %d tries alone, where those of %s, with the same link rate, reached %s.",
			figure(r.best.Gbps), r.tries, best.Name, figure(r.control.Gbps)), railFix).on(rail)
}

func railBelowMinimum(rail *Rail, minimum float64) Finding {
	return newFinding("rail-slow", finding.Fail, "rail "+rail.Name,
		fmt.Sprintf("Its healthy paths reach %s Gb/s alone, which is below --min-gbps %g.", figure(rail.Alone), minimum), railFix).on(rail)
}

func (r *run) incastCollapse(rail *Rail, in Incast, ruling ruling) Finding {
	outcome := fmt.Sprintf("it took in %s Gb/s at best in %d tries, and %s from one sender.",
		figure(ruling.best.Gbps), ruling.tries, figure(ruling.control.Gbps))
	if ruling.best.failed() {
		outcome = "connections fail: " + sentence(ruling.best.Err)
	}
	return newFinding("incast-collapse", finding.Warn, r.Nodes[in.To].Name,
		fmt.Sprintf("With %d senders at once on %s, %s", in.Senders, rail.Name, outcome),
		"Packets are being lost on the way to it. Check flow control (PFC) and ECN on its port and its switch.").about(in.To).on(rail)
}

func moreIncasts(rail *Rail, rest int) Finding {
	return newFinding("more-suspects", finding.Warn, "incast on "+rail.Name,
		fmt.Sprintf("After %d nodes that collapse, %d others were not measured again.", maxLinks, rest),
		"Check flow control (PFC) and ECN on the whole fabric.").on(rail)
}

func noIncast(rail *Rail) Finding {
	return newFinding("no-incast", finding.Info, "rail "+rail.Name, "An incast needs three nodes that work with each other.", "").on(rail)
}
