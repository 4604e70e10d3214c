package shard

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// A rig is a shard, its Poller, and the kernel's side of its transports' sockets.
type rig struct {
	*Shard
	t       *testing.T
	start   time.Time
	changed chan struct{}

	kernel   sync.Mutex // guards the rest, and every stream
	streams  []*stream
	wakeTime time.Time
	room     bool // a full socket has drained
	closed   bool
	wakes    int
	log      []entry
}

type entry struct {
	at   time.Duration
	what string
}

// withShard runs test on a shard with one stream, whose background goroutine is asleep.
// The bubble fails the test if that goroutine outlives the last transport.
func withShard(t *testing.T, test func(*rig, *stream)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, start: time.Now(), changed: make(chan struct{}, 1)}
		r.Shard = New(udptest.NewClock(), r)
		first := r.addStream()
		defer func() {
			for len(r.streams) > 0 {
				r.removeStream(r.streams[0])
			}
		}()
		test(r, first)
	})
}

func (r *rig) addStream() *stream {
	s := &stream{rig: r, timer: mono.Never}
	r.change(func() { r.streams = append(r.streams, s) })
	r.Lock()
	r.Add(s)
	r.Unlock()
	synctest.Wait()
	return s
}

func (r *rig) removeStream(s *stream) {
	r.change(func() { r.streams = slices.DeleteFunc(r.streams, func(other *stream) bool { return other == s }) })
	r.Lock()
	r.Remove(s)
	r.Unlock()
}

func (r *rig) change(f func()) {
	r.kernel.Lock()
	defer r.kernel.Unlock()
	f()
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *rig) SetDeadline(t time.Time) { r.change(func() { r.wakeTime = t }) }
func (r *rig) Close()                  { r.change(func() { r.closed = true }) }

func (r *rig) Wait() {
	for {
		r.kernel.Lock()
		ready := r.closed || r.room || !r.wakeTime.IsZero() && !r.wakeTime.After(time.Now()) ||
			slices.ContainsFunc(r.streams, (*stream).readable)
		var due <-chan time.Time
		if r.room = false; ready {
			r.wakes++
		} else if !r.wakeTime.IsZero() {
			due = time.After(time.Until(r.wakeTime))
		}
		r.kernel.Unlock()
		if ready {
			return
		}
		select {
		case <-due:
		case <-r.changed:
		}
	}
}

func (r *rig) note(what string) { r.log = append(r.log, entry{time.Since(r.start), what}) }

func (r *rig) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// want checks what has happened since it was last called.
func (r *rig) want(entries ...entry) {
	r.t.Helper()
	synctest.Wait()
	r.change(func() {
		if !slices.Equal(r.log, entries) {
			r.t.Errorf("got %v, want %v", r.log, entries)
		}
		r.log = nil
	})
}

func (e entry) String() string { return e.what + " at " + e.at.String() }

// callerTakesOver leaves the background goroutine waiting for callers to stop polling.
func (r *rig) callerTakesOver() {
	r.Poll(nil, nil)
	r.change(func() { r.room = true })
	synctest.Wait()
}

// A stream is a Transport of lines on several byte streams. Each line is acknowledged.
type stream struct {
	rig     *rig
	unread  [3][]byte // in each socket
	partial [3][]byte // read, but not yet a whole line
	lines   []string  // to send
	ackDue  bool
	ackLate bool // an ACK waits for FlushAcks
	lazy    bool // makes ACKs late
	full    bool
	unused  bool
	timer   mono.Time
	reads   int
	onLine  func(line string)
	host    Host
}

func (s *stream) arrive(socket int, text string) {
	s.rig.change(func() { s.unread[socket] = append(s.unread[socket], text...) })
}

func (s *stream) readable() bool {
	return slices.ContainsFunc(s.unread[:], func(b []byte) bool { return len(b) > 0 })
}

// set changes the stream as a caller does, under the shard's lock.
func (s *stream) set(f func()) {
	s.rig.Lock()
	s.rig.change(f)
	s.rig.Unlock()
}

func (s *stream) post(line string) {
	s.rig.Lock()
	s.rig.change(func() { s.lines = append(s.lines, line) })
	s.rig.TransmitAndUnlock()
}

func (s *stream) Receive(mono.Time) (lines int, latest Host) {
	s.rig.change(func() {
		s.reads++
		for i := range s.unread {
			s.partial[i], s.unread[i] = append(s.partial[i], s.unread[i]...), nil
			for bytes.ContainsRune(s.partial[i], '\n') {
				var line []byte
				line, s.partial[i], _ = bytes.Cut(s.partial[i], []byte("\n"))
				s.rig.note("got " + string(line))
				if lines, s.ackDue, s.ackLate = lines+1, !s.lazy, s.lazy; s.onLine != nil {
					s.onLine(string(line))
				}
			}
		}
	})
	return lines, s.host
}

// Transmit sends at most one line.
func (s *stream) Transmit(now mono.Time) mono.Time {
	s.rig.change(func() {
		if len(s.lines) > 0 && !s.full {
			s.rig.note("sent " + s.lines[0])
			s.lines = s.lines[1:]
		}
		if s.ackDue && !s.full {
			s.rig.note("ACK")
			s.ackDue = false
		}
	})
	return now
}

func (s *stream) Output() (o Output) {
	s.rig.change(func() {
		switch {
		case s.full && (s.ackDue || len(s.lines) > 0):
			o = Blocked
		case len(s.lines) > 0:
			o = Ready | Data
		case s.ackDue:
			o = Ready
		}
	})
	return o
}

func (s *stream) FlushAcks()          { s.ackDue, s.ackLate = s.ackDue || s.ackLate, false }
func (s *stream) Deadline() mono.Time { return s.timer }
func (s *stream) InUse() bool         { return !s.unused }

func (s *stream) Expire(now mono.Time) {
	if now >= s.timer {
		s.timer = mono.Never
		s.rig.change(func() { s.rig.note("timer") })
	}
}

// A queue is a CQ of completion IDs.
type queue struct {
	ids      []uint64
	adds     int
	noBypass bool
}

func (q *queue) CanBypass() bool { return !q.noBypass && len(q.ids) == 0 }

func (q *queue) Add(list []work.Completion, _ bool) bool {
	q.ids = append(q.ids, idsOf(list)...)
	q.adds++
	return false
}

func idsOf(list []work.Completion) (ids []uint64) {
	for _, c := range list {
		ids = append(ids, c.ID)
	}
	return ids
}

func (*stream) WatchAll() {}
