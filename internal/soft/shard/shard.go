// Package shard runs the software device's transports. A shard is one lock, one run
// loop and one timer for the sockets that it owns, and so uses one core. It knows
// no protocol: see [Transport].
//
// The lock is held for each call of a Transport, a Host or a CQ, so theirs come after it.
package shard

import (
	"slices"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/progress"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A Poller is where the background goroutine sleeps. Transports put their sockets in it.
type Poller interface {
	// Wait ends when a socket has input, a full one has room, or the deadline passes.
	Wait()
	SetDeadline(t time.Time)
	Close()
}

// A Shard is run by whoever holds its lock: a caller that posts or polls, or else its
// background goroutine. The zero value has no transports, and is only a lock.
type Shard struct {
	clock    mono.Clock
	poller   Poller
	takeover *progress.Takeover

	mu         sync.Mutex
	transports []Transport // none once closed

	// Completions wait here until the lock is released, so that an acknowledgement leaves
	// before its message is seen, and a batch takes each CQ's lock once.
	completions []work.Completion
	runs        []run
	deferred    []func()

	receivedAt  mono.Time
	readAllAt   mono.Time // when the transports that are not in use were last read too
	ackHeld     bool
	asleepUntil mono.Time // zero unless the background goroutine is in Poller.Wait
}

// A run is the completions from start on that are for one CQ.
type run struct {
	cq    CQ
	start int
}

// New returns a shard that starts with its first transport, and closes with its last.
func New(clock mono.Clock, poller Poller) *Shard {
	return &Shard{clock: clock, poller: poller, takeover: progress.NewTakeover(clock)}
}

// Add gives the shard a transport. The lock is held.
func (s *Shard) Add(t Transport) {
	if s.transports = append(s.transports, t); len(s.transports) == 1 {
		go s.takeover.Run((*background)(s))
	}
}

// Remove takes a transport away. The lock is held.
func (s *Shard) Remove(t Transport) {
	s.transports = slices.DeleteFunc(s.transports, func(other Transport) bool { return other == t })
	if len(s.transports) == 0 {
		s.asleepUntil = 0
		s.poller.Close()
		s.HandOver()
	}
}

// Asleep reports whether the background goroutine relies on the poller to wake it. The lock is held.
func (s *Shard) Asleep() bool { return s.asleepUntil != 0 }

// Now reads the shard's clock.
func (s *Shard) Now() mono.Time { return s.clock.Now() }

// Lock takes the lock, which guards the transports and their queue pairs.
func (s *Shard) Lock() { s.mu.Lock() }

// Unlock delivers completions, tells the background goroutine of a new deadline, and unlocks.
func (s *Shard) Unlock() { s.unlock(nil, nil) }

// Complete adds a completion for cq, which the caller fills in. The lock is held.
func (s *Shard) Complete(cq CQ) *work.Completion {
	n := len(s.completions)
	if n == 0 || s.runs[len(s.runs)-1].cq != cq {
		s.runs = append(s.runs, run{cq, n})
	}
	s.completions = append(s.completions, work.Completion{})
	return &s.completions[n]
}

// Defer runs f once the completions so far are in their CQs. The lock is held, also for f.
func (s *Shard) Defer(f func()) { s.deferred = append(s.deferred, f) }

// unlock puts polled's completions straight into done where it can, and returns how many.
// It also reports whether it woke a sleeper.
func (s *Shard) unlock(polled CQ, done []work.Completion) (n int, woke bool) {
	for i, r := range s.runs {
		list := s.completions[r.start:]
		if i+1 < len(s.runs) {
			list = s.completions[r.start:s.runs[i+1].start]
		}
		isPolled := r.cq == polled
		if isPolled && polled.CanBypass() {
			copied := copy(done[n:], list)
			n, list = n+copied, list[copied:]
		}
		if len(list) > 0 && r.cq.Add(list, isPolled) {
			woke = true
		}
		s.runs[i].cq = nil
	}
	s.completions, s.runs = s.completions[:0], s.runs[:0]
	for i, f := range s.deferred {
		s.deferred[i] = nil
		f()
	}
	s.deferred = s.deferred[:0]
	if s.asleepUntil != 0 {
		deadline := s.deadline()
		if s.output() != 0 { // the caller may not come back for it
			deadline = min(deadline, s.receivedAt.Add(progress.Grace))
		}
		if deadline < s.asleepUntil {
			s.wakeAt(deadline)
		}
	}
	s.mu.Unlock()
	return n, woke
}

// pingPongPackets is a reply and an acknowledgement. More than that at once is bulk traffic.
const pingPongPackets = 2

// Poll runs the loop once for a caller that found cq empty, unless somebody else is
// running it. It returns how many completions it put in done, and the queue pair that
// bulk traffic came for, if any did.
func (s *Shard) Poll(cq CQ, done []work.Completion) (n int, bulk Host) {
	now := s.clock.Now()
	if !s.mu.TryLock() {
		s.takeover.Polled(now) // if that is the background goroutine, it steps aside
		return 0, nil
	}
	s.takeover.Polling()
	packets, latest := s.receive(now)
	// An ACK sent now would delay the caller's reply. So it waits for one poll, and
	// leaves behind the reply if there is one.
	s.ackHeld = !s.ackHeld && packets > 0 && packets <= pingPongPackets && s.output()&Data == 0
	if !s.ackHeld {
		now = s.transmit(now)
	}
	if packets > pingPongPackets {
		now, bulk = s.clock.Now(), latest
	}
	s.takeover.Polled(now)
	n, _ = s.unlock(cq, done)
	return n, bulk
}

// TransmitAndUnlock sends what a caller has posted.
func (s *Shard) TransmitAndUnlock() {
	if len(s.transports) > 0 {
		s.takeover.Polling()
		s.ackHeld = false
		now := s.transmit(s.clock.Now())
		// A caller that only posts keeps the background goroutine away, so it must receive too.
		if now.Sub(s.receivedAt) > progress.Grace {
			s.receive(now)
			now = s.transmit(now)
		}
		s.takeover.Polled(now)
	}
	s.Unlock()
}

// HandOver says that callers will not poll for a while, so that the background goroutine
// takes over at once.
func (s *Shard) HandOver() {
	if s.takeover != nil {
		s.takeover.HandOver()
	}
}

// FlushAcks sends delayed acknowledgements now. The lock is held.
func (s *Shard) FlushAcks() {
	for _, t := range s.transports {
		t.FlushAcks()
	}
	s.transmit(s.clock.Now())
}

// receive reads before it runs timers, as an acknowledgement may be waiting that ends one.
func (s *Shard) receive(now mono.Time) (packets int, latest Host) {
	s.receivedAt = now
	all := len(s.transports) == 1 || now.Sub(s.readAllAt) > progress.Grace
	if all {
		s.readAllAt = now
	}
	for _, t := range s.transports {
		if all || t.InUse() {
			if n, host := t.Receive(now); n > 0 {
				packets, latest = packets+n, host
			}
		}
		t.Expire(now)
	}
	return packets, latest
}

func (s *Shard) transmit(now mono.Time) mono.Time {
	for _, t := range s.transports {
		now = t.Transmit(now)
	}
	return now
}

func (s *Shard) output() (all Output) {
	for _, t := range s.transports {
		all |= t.Output()
	}
	return all
}

func (s *Shard) deadline() mono.Time {
	earliest := mono.Never
	for _, t := range s.transports {
		earliest = min(earliest, t.Deadline())
	}
	return earliest
}

func (s *Shard) wakeAt(t mono.Time) {
	s.asleepUntil = t
	s.poller.SetDeadline(s.clock.Deadline(t))
}

// background is a shard as a [progress.Source].
type background Shard

func (b *background) Poll() (busy, woke bool) {
	s := (*Shard)(b)
	s.Lock()
	now := s.clock.Now()
	packets, _ := s.receive(now)
	busy = packets > 0 || s.output()&Data != 0
	s.transmit(now)
	_, woke = s.unlock(nil, nil)
	return busy, woke
}

func (b *background) Sleep() (open bool) {
	s := (*Shard)(b)
	s.Lock()
	s.FlushAcks() // a timer for them would cost more than they do
	s.unlock(nil, nil)

	s.mu.Lock()
	for _, t := range s.transports {
		t.WatchAll()
	}
	open = len(s.transports) > 0
	idle := open && s.output()&Ready == 0
	if idle {
		s.wakeAt(s.deadline())
	}
	s.mu.Unlock()
	if idle {
		s.poller.Wait()
		s.mu.Lock()
		s.asleepUntil, s.readAllAt = 0, 0 // any socket may have ended the sleep
		s.mu.Unlock()
	}
	return open
}
