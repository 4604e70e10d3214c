//go:build interop

package soak

import (
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/soak/report"
)

const (
	defaultTimeout = 10 * time.Second
	// workers is the workload's number of working connections. It has one idle one too.
	workers = 4
)

// fatalTimeout is the PeerTimeout of tests that must sit through it.
func fatalTimeout() time.Duration { return length(4*time.Second, defaultTimeout) }

// A mixed is the two ends of the workload's mixed job.
type mixed struct {
	t                *testing.T
	listener, dialer *end
	wire             string
	workers          int
	heapSlack        int
}

func newMixed(t *testing.T, wire string, timeout time.Duration) *mixed {
	m := &mixed{t: t, wire: wire, workers: workers, heapSlack: heapSlack}
	m.listener, m.dialer = newEnds(t, "-wire", wire, "-timeout", timeout.String())
	return m
}

func startMixed(t *testing.T, wire string, timeout time.Duration) *mixed {
	m := newMixed(t, wire, timeout)
	m.start()
	return m
}

func (m *mixed) ends() []*end { return []*end{m.listener, m.dialer} }

// victim returns the end of that name, and the other.
func (m *mixed) victim(name string) (victim, other *end) {
	if name == m.dialer.name {
		return m.dialer, m.listener
	}
	return m.listener, m.dialer
}

func (m *mixed) start() {
	m.t.Helper()
	m.listener.start()
	m.dialer.start()
	m.wantProgress(3)
}

func (m *mixed) addConnection() {
	m.t.Helper()
	m.workers++
	m.dialer.signal("HUP")
}

// wantProgress waits until both ends have all their connections and no others, and each working
// one has done that many more rounds.
func (m *mixed) wantProgress(rounds int) {
	m.t.Helper()
	for _, e := range m.ends() {
		before := map[uint64]int{}
		for _, c := range e.status().Open {
			before[c.ID] = c.Rounds
		}
		s := e.await("progress on every connection", func(s report.Status) bool {
			return len(s.Open) == m.workers+1 &&
				!slices.ContainsFunc(s.Open, func(c report.Conn) bool { return !c.Idle && c.Rounds < before[c.ID]+rounds })
		})
		if got := s.Open[0].Wire; got != m.wire {
			m.t.Fatalf("the wire form is %s, want %s", got, m.wire)
		}
	}
}

// keepWorking lets the work run for a while under whatever fault is in place.
func (m *mixed) keepWorking() {
	m.t.Helper()
	time.Sleep(length(time.Second, 10*time.Second))
	m.wantProgress(3)
}

func (m *mixed) wantNoEndings() {
	m.t.Helper()
	for _, e := range m.ends() {
		if endings := e.status().Endings; len(endings) > 0 {
			m.t.Errorf("the %s lost connections: %+v", e.name, endings)
		}
	}
}

// awaitEndings returns how the given connections ended, which must be for one of the causes.
func (e *end) awaitEndings(conns []report.Conn, causes ...report.Cause) (endings []report.Ending) {
	e.t.Helper()
	e.await("its connections to end", func(s report.Status) bool {
		endings = slices.DeleteFunc(s.Endings, func(ending report.Ending) bool {
			return !slices.ContainsFunc(conns, func(c report.Conn) bool { return c.ID == ending.ID })
		})
		return len(endings) == len(conns)
	})
	for _, ending := range endings {
		if !slices.Contains(causes, ending.Cause) {
			e.t.Errorf("the %s got %q, want one of %v", e.name, ending.Error, causes)
		}
	}
	return endings
}

func (m *mixed) wantRetransmits(since uint64) {
	m.t.Helper()
	if m.retransmits() <= since {
		m.t.Error("nothing was sent again, so the fault did not bite")
	}
}

func (m *mixed) retransmits() uint64 {
	return m.dialer.status().Retransmits + m.listener.status().Retransmits
}

// finish stops both ends, and checks them for leaks.
func (m *mixed) finish() {
	m.t.Helper()
	for _, e := range []*end{m.dialer, m.listener} {
		e.signal("TERM")
		s := e.wantCleanExit(m.heapSlack)
		m.t.Logf("%s: %d endings, %d failed dials, %d retransmits, peak %d MiB, heap %+d KiB", e.name,
			len(s.Endings), s.FailedDials, s.Retransmits, s.PeakResident>>20, (s.After.Heap-s.Before.Heap)>>10)
	}
}
