package mesh

import (
	"cmp"
	"slices"

	"github.com/verbena-rdma/verbena"
)

const (
	// Suspects are tried from the worst on, so after a few are cleared the rest are
	// not worth the time. These hold for each rail and gauge.
	maxCleared = 16
	maxLinks   = 32
	// maxRetried is for paths that failed, among which a dead one does not stand out.
	maxRetried = 1024
	// maxSingly is the most nodes that are all measured alone, where rounds hide too much.
	maxSingly = 64

	maxPartners = 8
	maxControls = 64
	calibration = 5 // measurements of healthy paths alone
)

// A side is a node as a sender, or as a receiver.
type side struct {
	node  int
	sends bool
}

// with returns the ends of the path between s and a partner.
func (s side) with(partner int) (from, to int) {
	if s.sends {
		return s.node, partner
	}
	return partner, s.node
}

// An inquiry looks for what is bad on one rail by one gauge.
type inquiry struct {
	*run
	rail *Rail
	gauge
	latency bool

	paths  []*Path // that no finding explains yet
	usual  float64 // a healthy path's score in the survey
	alone  float64 // and with nothing else running
	groups []int   // by node, if the rail has fallen apart
}

func (r *run) judge(rail *Rail) {
	q := r.newInquiry(rail, r.bandwidthGauge(rail), func(*Path) bool { return true })
	if len(q.paths) == 0 || r.ctx.Err() != nil {
		return
	}
	if q.usual == 0 && !q.retryDeadRail() {
		return
	}
	q.findSplit()
	q.raiseUsual()
	q.calibrate()
	if rail.Alone = q.alone; q.alone >= r.opts.MinGbps {
		q.floor = r.opts.MinGbps
	} else if q.alone > 0 {
		r.report(railBelowMinimum(rail, r.opts.MinGbps))
	}
	q.tryNodes()
	q.tryFlaky()
	q.tryLinks()
	r.noteSatOut(rail)

	// What is slow is late too, and one finding is enough.
	q = r.newInquiry(rail, latencyGauge(rail), func(p *Path) bool {
		return !p.failed() && !rail.condemned(p.From) && !rail.condemned(p.To) && !rail.linkNamed(p.From, p.To)
	})
	if q.latency = true; q.usual > 0 {
		q.tryNodes()
		q.tryLinks()
	}
}

// noteSatOut owns up to the nodes that were set aside and then cleared, as after an
// outage. A bad link may be among the paths that they missed.
func (r *run) noteSatOut(rail *Rail) {
	cleared := slices.DeleteFunc(slices.Clone(rail.members), func(node int) bool {
		return !rail.standing[node].satOut || rail.condemned(node) || !r.Nodes[node].alive()
	})
	if len(cleared) > 0 && !rail.broken && r.ctx.Err() == nil {
		r.report(r.roundsMissed(rail, cleared))
	}
}

func (r *run) newInquiry(rail *Rail, g gauge, admits func(*Path) bool) *inquiry {
	q := &inquiry{run: r, rail: rail, gauge: g}
	var scores []float64
	for i := range rail.Paths {
		if p := &rail.Paths[i]; admits(p) && r.Nodes[p.From].alive() && r.Nodes[p.To].alive() {
			if q.paths = append(q.paths, p); !p.failed() {
				scores = append(scores, g.score(p.Outcome))
			}
		}
	}
	if len(scores) > 0 {
		// Not the median: of three nodes, one bad one spoils two thirds of the paths.
		slices.Sort(scores)
		q.usual = scores[len(scores)*3/4]
	}
	return q
}

func (rail *Rail) condemned(node int) bool {
	return rail.isGuilty(side{node, true}) || rail.isGuilty(side{node, false})
}

// linkNamed reports whether either direction between two nodes has been found bad.
func (rail *Rail) linkNamed(a, b int) bool {
	_, there := rail.links[[2]int{a, b}]
	_, back := rail.links[[2]int{b, a}]
	return there || back
}

func (rail *Rail) isGuilty(s side) bool {
	_, found := rail.guilty[s]
	return found
}

func (q *inquiry) bad(p *Path) bool { return q.score(p.Outcome) < q.limit(q.usual) }

func (q *inquiry) explained(p *Path) bool {
	return q.rail.isGuilty(side{p.From, true}) || q.rail.isGuilty(side{p.To, false}) ||
		q.groups != nil && q.groups[p.From] != q.groups[p.To] && min(q.groups[p.From], q.groups[p.To]) > 0
}

// retryDeadRail reports whether a path works after all.
func (q *inquiry) retryDeadRail() bool {
	first := q.paths[0]
	again, ok := q.measure(q.rail, first.From, first.To)
	switch {
	case ok && again.failed():
		q.report(q.railDead(q.rail, &again))
	case ok:
		*first, q.usual = again, q.score(again.Outcome)
	}
	return q.usual > 0
}

// raiseUsual notices that the usual path is itself slow, as when half of the nodes are:
// only a quarter of the paths join two of the others. In software, fast paths prove
// nothing, as they may stay within one machine.
func (q *inquiry) raiseUsual() {
	if !q.rail.model.Hardware {
		return
	}
	paths := slices.DeleteFunc(slices.Clone(q.paths), (*Path).failed)
	slices.SortFunc(paths, func(a, b *Path) int { return cmp.Compare(b.Gbps, a.Gbps) })
	fastest := paths[:min(max(2, len(paths)/50), len(paths))]
	fast := fastest[len(fastest)-1].Gbps
	if q.usual >= q.limit(fast) {
		return
	}
	inTurn := func(paths []*Path) test {
		return func(n int) (Path, bool) { return q.measure(q.rail, paths[n%len(paths)].From, paths[n%len(paths)].To) }
	}
	if try(q.gauge, 0, inTurn(paths[len(paths)/4:]), inTurn(fastest).asControl).guilty {
		q.usual = fast
	}
}

// calibrate picks the controls, and measures a few alone. If that is much faster, the
// pairs of a round shared something, which may have hidden a slow node among them.
func (q *inquiry) calibrate() {
	var candidates []*Path
	for _, i := range q.random.Perm(len(q.paths)) {
		if p := q.paths[i]; !q.bad(p) && len(candidates) < maxControls {
			candidates = append(candidates, p)
		}
	}
	// Controls that follow each other share no node, so a slow one that passed spoils few.
	for len(candidates) > 0 {
		used := map[int]bool{}
		candidates = slices.DeleteFunc(candidates, func(p *Path) bool {
			if used[p.From] || used[p.To] {
				return false
			}
			used[p.From], used[p.To], q.rail.healthy = true, true, append(q.rail.healthy, p)
			return true
		})
	}
	var scores []float64
	control := q.control(func(*Path) bool { return false })
	for n := range calibration {
		if p, ok := control.onRailsWire(n); ok && !p.failed() {
			scores = append(scores, q.score(p.Outcome))
		}
	}
	if len(scores) > 0 {
		q.alone = quantile(scores, 0.5)
	}
}

func (q *inquiry) crowded() bool { return !q.latency && q.usual < q.share*q.alone }

// control measures healthy paths in turn, but for those that involve the suspect.
func (q *inquiry) control(involved func(*Path) bool) controlTest {
	paths := slices.DeleteFunc(slices.Clone(q.rail.healthy), func(p *Path) bool {
		return involved(p) || q.bad(p) || q.explained(p) || !q.usableNow(p.From, p.To)
	})
	return func(n int, wire verbena.Wire) (Path, bool) {
		if len(paths) == 0 {
			return Path{}, false
		}
		p := paths[n%len(paths)]
		order := q.order(q.rail, p.From, p.To)
		order.Wire = cmp.Or(wire, order.Wire)
		return q.carryOut(p.From, p.To, order)
	}
}
