package mesh

import (
	"cmp"
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

// A suspect must lose to the controls every time, and by the threshold. If noise alone
// is at work, n tries of each fall apart like that less than once in (2n choose n):
// 1 in 184,756 for ten. A gap that noise hardly makes needs fewer.
const (
	triesIfFailing = 2
	triesIfGross   = 4
	triesIfSlow    = 10
	maxTries       = 16

	grossShare = 0.2
)

// A gauge makes a score of an outcome, in which more is better and a failure is 0.
type gauge struct {
	score func(agent.Outcome) float64
	share float64 // of a healthy score, below which one is bad
	floor float64 // below which one is bad in any case
}

func (g gauge) limit(healthy float64) float64 { return max(g.share*healthy, g.floor) }

func bandwidthScore(o agent.Outcome) float64 {
	if o.Err != "" {
		return 0
	}
	return o.Gbps
}

// bandwidthGauge would pass a link of half the width at 50%. But software runs as
// fast as its processor, and those differ.
func (r *run) bandwidthGauge(rail *Rail) gauge {
	g := gauge{score: bandwidthScore, share: r.opts.Threshold / 100}
	switch {
	case g.share > 0:
	case rail.model.Hardware:
		g.share = 0.7
	default:
		g.share = 0.5
	}
	return g
}

// latencyGauge judges the least round trip, which a busy processor disturbs least.
// The allowance is for a few switches more, or in software for waking a thread.
func latencyGauge(rail *Rail) gauge {
	allowance := 500.0 // µs
	if rail.model.Hardware {
		allowance = 2
	}
	return gauge{share: 1.0 / 3, score: func(o agent.Outcome) float64 {
		if o.Err != "" {
			return 0
		}
		return 1 / (o.LeastRTT + allowance)
	}}
}

// A test makes the nth measurement of something, or reports that it cannot.
type test func(n int) (Path, bool)

// A controlTest is a test of what looked healthy, on the rail's wire unless one is named.
type controlTest func(n int, wire verbena.Wire) (Path, bool)

// asControl is for rails whose paths all use one wire.
func (t test) asControl(n int, _ verbena.Wire) (Path, bool) { return t(n) }

func (c controlTest) onRailsWire(n int) (Path, bool) { return c(n, "") }

// A ruling is how a trial ended.
type ruling struct {
	guilty  bool
	tries   int
	best    Path          // the suspect's
	control agent.Outcome // a middling one
}

// try measures a suspect and a control in turn, so that both meet the same
// disturbances. One score that reaches the limit for known, a healthy score, clears it
// at once; known may be 0. Without a control it can find only failure, or the floor.
func try(g gauge, known float64, suspect test, control controlTest) (r ruling) {
	var controls []agent.Outcome
	for r.tries < maxTries {
		path, ok := suspect(r.tries)
		if !ok {
			return r
		}
		if r.tries++; r.tries == 1 || g.score(path.Outcome) > g.score(r.best.Outcome) {
			if controlWire(path) != controlWire(r.best) {
				controls = nil
			}
			r.best = path
		}
		best := g.score(r.best.Outcome)
		if known > 0 && best >= g.limit(known) {
			return r
		}
		if path, ok := control(r.tries, controlWire(r.best)); ok && !path.failed() {
			at, _ := slices.BinarySearchFunc(controls, g.score(path.Outcome), func(o agent.Outcome, score float64) int {
				return cmp.Compare(g.score(o), score)
			})
			controls = slices.Insert(controls, at, path.Outcome)
		}
		var middle, low float64
		if len(controls) > 0 {
			// Past the tries that it takes, a few controls may have been unlucky.
			r.control = controls[len(controls)/2]
			middle, low = g.score(r.control), g.score(controls[max(len(controls)-triesIfSlow+1, 0)/2])
		}
		switch {
		case best > 0 && best >= g.limit(middle):
			return r
		case r.best.failed() && r.tries >= triesIfFailing,
			best < min(grossShare, g.share)*low && len(controls) >= triesIfGross,
			best < g.limit(low) && r.tries >= triesIfSlow && (len(controls) >= triesIfSlow || best < g.floor):
			r.guilty = true
			return r
		}
	}
	return r
}

// quantile sorts figures, of which there is at least one.
func quantile(figures []float64, q float64) float64 {
	slices.Sort(figures)
	position := q * float64(len(figures)-1)
	below := int(position)
	above := min(below+1, len(figures)-1)
	return figures[below] + (figures[above]-figures[below])*(position-float64(below))
}
