package mesh

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

// A survey that takes this long prints so many lines, however much longer it takes.
const worthProgress, progressLines = time.Second, 10

// A standing is how a node has fared on a rail. A path that fails costs a timeout,
// and holds up its whole round, so a node whose paths keep failing is set aside.
type standing struct {
	failures int  // meetings in a row
	worked   bool // ever
	witness  int  // its last partner in a meeting that worked
	aside    bool
	satOut   bool // a meeting, through being set aside
}

// A meeting is both directions between two nodes, one after the other.
type meeting struct {
	a, b  int
	paths []Path
}

func (m *meeting) worked() bool {
	return len(m.paths) == 2 && !m.paths[0].failed() && !m.paths[1].failed()
}

// survey measures the rails one after another. Together they would share each
// node's processors and memory, which a job of one core a node would then measure.
func (r *run) survey() error {
	schedules := make([]schedule, len(r.Rails))
	var paths, rounds int
	var names []string
	for i, rail := range r.Rails {
		nodes := slices.Clone(rail.members) // shuffled, so that a sample is not of neighbours only
		r.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		schedules[i] = newSchedule(nodes, r.opts.Sample)
		rail.planned = schedules[i].rounds * (len(nodes) &^ 1)
		paths, rounds = paths+rail.planned, rounds+schedules[i].rounds
		r.Rounds, names = max(r.Rounds, schedules[i].rounds), append(names, rail.Name)
	}
	if paths > MaxPaths {
		return fmt.Errorf("these nodes have %d paths, and a run measures at most %d; give --sample 32, or a smaller one", paths, MaxPaths)
	}
	long := time.Duration(rounds)*2*r.opts.Duration >= worthProgress
	if long {
		r.progress("measuring %s in %s on %s", finding.Count(paths, "path"), finding.Count(rounds, "round"), strings.Join(names, ", "))
	}
	done := 0
	for i, rail := range r.Rails {
		rail.Paths, rail.standing = make([]Path, 0, rail.planned), make([]standing, len(r.Nodes))
		rail.udpFailures = make([]int, len(r.Nodes))
		for round := 0; round < schedules[i].rounds && r.ctx.Err() == nil; round++ {
			r.playRound(rail, schedules[i], round)
			if done++; long && rounds > 2*progressLines && done*progressLines/rounds > (done-1)*progressLines/rounds {
				r.progress("round %d of %d", done, rounds)
			}
		}
	}
	return nil
}

func (r *run) playRound(rail *Rail, s schedule, round int) {
	var meetings []meeting
	for a, b := range s.pairs(round) {
		one, other := &rail.standing[a], &rail.standing[b]
		one.satOut, other.satOut = one.aside, other.aside
		if !one.aside && !other.aside {
			meetings = append(meetings, meeting{a: a, b: b})
		}
	}
	r.hold(rail, meetings)
	if rail.wire == verbena.WireAuto {
		r.checkUDP(rail, meetings)
	}
	for _, m := range meetings {
		rail.Paths = append(rail.Paths, m.paths...)
		switch {
		case m.worked():
			rail.standing[m.a], rail.standing[m.b] = standing{worked: true, witness: m.b}, standing{worked: true, witness: m.a}
		case len(m.paths) == 2:
			rail.standing[m.a].failures++
			rail.standing[m.b].failures++
		}
	}
	r.setAside(rail)
}

func (r *run) hold(rail *Rail, meetings []meeting) {
	sideBySide(len(meetings), func(i int) {
		m := &meetings[i]
		for _, ends := range [][2]int{{m.a, m.b}, {m.b, m.a}} {
			if path, ok := r.measure(rail, ends[0], ends[1]); ok {
				m.paths = append(m.paths, path)
			}
		}
	})
}

// sideBySide calls f for 0 to n-1 at once, and waits for all.
func sideBySide(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

// setAside gives nodes that keep failing a last chance, with a partner that is known
// to work. The failures that it takes grow with the rail, so that even if half of
// all paths fail, about one good node at most has such bad luck from the start.
func (r *run) setAside(rail *Rail) {
	enough := max(3, bits.Len(uint(len(rail.members))))
	var doubtful, sound []int
	for _, node := range rail.members {
		switch s := rail.standing[node]; {
		case s.aside || !r.Nodes[node].alive():
		case s.failures >= enough:
			doubtful = append(doubtful, node)
		case s.worked:
			sound = append(sound, node)
		}
	}
	if len(doubtful) == 0 {
		return
	}
	var chances []meeting
	for _, node := range doubtful {
		s := &rail.standing[node]
		switch {
		case len(sound) == 0: // the rail is dead
			s.aside = true
		case s.worked && r.Nodes[s.witness].alive() && !rail.standing[s.witness].aside:
			chances = append(chances, meeting{a: node, b: s.witness})
		default:
			chances = append(chances, meeting{a: node, b: sound[r.random.IntN(len(sound))]})
		}
	}
	r.hold(rail, chances)
	for _, m := range chances {
		switch s := &rail.standing[m.a]; {
		case m.worked():
			*s = standing{worked: true, witness: m.b}
		case len(m.paths) == 2 && rail.standing[m.b].failures < enough:
			s.aside = true
		default:
			s.worked = false // its witness is in doubt too, so it gets another
		}
	}
}
