package mesh

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

const (
	// maxSenders overfills any switch port, and keeps the rounds few on a large cluster.
	maxSenders = 16
	// incastDelay lets all senders connect before any writes.
	incastDelay = 100 * time.Millisecond
)

// An Incast is many nodes writing to one at once.
type Incast struct {
	To, Senders int
	// The outcome's bandwidth is the total. Its error is that of any sender.
	agent.Outcome
	// Least is the bandwidth of the sender that got least.
	Least float64
}

// incast deals the nodes that have no finding into groups, in which each in turn
// receives from all the others. The groups run side by side.
func (r *run) incast(rail *Rail) {
	nodes := slices.DeleteFunc(slices.Clone(rail.members), func(node int) bool {
		return rail.condemned(node) || rail.standing[node].aside || !r.Nodes[node].alive()
	})
	if len(nodes) < 3 || rail.Alone == 0 || rail.broken || r.ctx.Err() != nil {
		if r.ctx.Err() == nil {
			r.report(noIncast(rail))
		}
		return
	}
	r.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	size := min(max(cmp.Or(r.opts.Sample, maxSenders), 2), maxSenders) + 1
	groups := make([][]int, min((len(nodes)+size-1)/size, len(nodes)/3))
	groupOf := map[int]int{}
	for i, node := range nodes {
		groups[i%len(groups)], groupOf[node] = append(groups[i%len(groups)], node), i%len(groups)
	}
	r.progress("incast on %s: %s", rail.Name, finding.Count(len(groups[0]), "round"))
	for round := range groups[0] {
		var all sync.WaitGroup
		var mu sync.Mutex
		for _, group := range groups {
			all.Go(func() {
				if round >= len(group) {
					return
				}
				if in, ok := r.converge(rail, group, group[round]); ok {
					mu.Lock()
					defer mu.Unlock()
					rail.Incast = append(rail.Incast, in)
				}
			})
		}
		all.Wait()
	}
	slices.SortFunc(rail.Incast, func(a, b Incast) int { return cmp.Compare(bandwidthScore(a.Outcome), bandwidthScore(b.Outcome)) })
	r.tryIncasts(rail, func(node int) []int { return groups[groupOf[node]] })
	slices.SortFunc(rail.Incast, func(a, b Incast) int { return a.To - b.To })
}

// converge has a group write to one of its members.
func (r *run) converge(rail *Rail, group []int, to int) (Incast, bool) {
	senders := slices.DeleteFunc(slices.Clone(group), func(from int) bool {
		return from == to || !r.usableNow(from, to) || rail.linkNamed(from, to)
	})
	outcomes := make([]agent.Outcome, len(senders))
	var all sync.WaitGroup
	for i, from := range senders {
		order := r.order(rail, from, to)
		order.Delay = incastDelay
		all.Go(func() { outcomes[i] = r.Nodes[from].Agent.Measure(r.ctx, order) })
	}
	all.Wait()
	in := Incast{To: to, Senders: len(senders)}
	for i, o := range outcomes {
		if in.Gbps, in.Err = in.Gbps+o.Gbps, cmp.Or(in.Err, o.Err); i == 0 || o.Gbps < in.Least {
			in.Least = o.Gbps
		}
	}
	return in, len(senders) > 1 && !slices.ContainsFunc(senders, func(from int) bool { return !r.usableNow(from, to) })
}

// tryIncasts asks whether a node takes in much less from many than from one. The
// incasts are in order, the worst first.
func (r *run) tryIncasts(rail *Rail, groupOf func(node int) []int) {
	g := r.bandwidthGauge(rail)
	var cleared, condemned int
	for i, in := range rail.Incast {
		if g.score(in.Outcome) >= g.limit(rail.Alone) || cleared == maxCleared {
			return
		}
		if condemned == maxLinks {
			r.report(moreIncasts(rail, len(rail.Incast)-i))
			return
		}
		others := slices.DeleteFunc(slices.Clone(groupOf(in.To)), func(node int) bool { return node == in.To })
		ruling := try(g, rail.Alone, func(int) (Path, bool) {
			again, ok := r.converge(rail, others, in.To)
			return Path{To: in.To, Outcome: again.Outcome}, ok
		}, test(func(n int) (Path, bool) { return r.measure(rail, others[n%len(others)], in.To) }).asControl)
		if ruling.guilty {
			condemned++
			r.report(r.incastCollapse(rail, in, ruling))
		} else {
			cleared++
		}
	}
}
