package iwarptcp

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/tcp"
)

const (
	// A stream that has had busyStreak inputs in a row is read without asking the poller first,
	// which saves a system call on each. The others are then looked at every pollInterval.
	busyStreak   = 4
	pollInterval = 20 * time.Microsecond
	// After longStreak it leaves the poller, until another has input or the shard sleeps.
	longStreak = 64

	// One Receive or Transmit serves at most maxStreams, and stops once it has moved maxBytes.
	maxStreams, maxBytes = 64, 1 << 20

	// idleTime is how long a transport outlives its last stream, for a program that connects again.
	idleTime = 20 * time.Millisecond
)

// A transport is the streams of one shard. It is a [shard.Transport].
type transport struct {
	shard  *shard.Shard // which never changes, so it can be read in order to lock it
	closed bool
	streamSet
}

// A streamSet is what a transport lets go of when it closes.
type streamSet struct {
	poller    tcp.Poller
	in, out   scratch
	plaintext scratch // for frames on their way into TLS

	streams []*Stream // by their IDs in the poller; nil where free
	freeIDs []int
	opening int // streams that are about to be added

	readable, writable fifo.Queue[*Stream]
	hasData            bool // one of the writable may have requests or responses
	latest             *Stream
	streak             int
	polledAt           mono.Time

	delayed []*Stream // may have a delayed acknowledgement
	ackAt   mono.Time
	sweepAt mono.Time // the earliest of the streams' other deadlines
}

func newTransport(clock mono.Clock, poller tcp.Poller) *transport {
	return &transport{shard: shard.New(clock, poller), streamSet: streamSet{poller: poller, ackAt: mono.Never, sweepAt: mono.Never}}
}

func (t *transport) add(s *Stream) {
	if n := len(t.freeIDs); n > 0 {
		s.id, t.freeIDs = t.freeIDs[n-1], t.freeIDs[:n-1]
		t.streams[s.id] = s
	} else {
		s.id, t.streams = len(t.streams), append(t.streams, s)
	}
}

func (t *transport) remove(s *Stream) {
	t.in.forget(&s.in)
	t.out.forget(&s.out)
	if t.streams[s.id], t.freeIDs = nil, append(t.freeIDs, s.id); t.latest == s {
		t.latest, t.streak = nil, 0
	}
	t.closeIfIdle()
}

func (t *transport) empty() bool { return len(t.freeIDs) == len(t.streams) && t.opening == 0 }

func (t *transport) closeIfIdle() {
	if t.empty() {
		t.sweepAt = t.shard.Now().Add(idleTime)
	}
}

func (t *transport) markReadable(s *Stream) {
	if !s.inReadable {
		s.inReadable = true
		t.readable.Push(s)
	}
}

func (t *transport) markWritable(s *Stream) {
	if !s.inWritable {
		s.inWritable = true
		t.writable.Push(s)
	}
}

// schedule follows anything that may have given a stream output.
func (t *transport) schedule(s *Stream) {
	if s.socket == nil {
		return
	}
	if !s.blocked() && s.HasOutput() {
		t.markWritable(s)
		t.hasData = t.hasData || s.HasData()
	}
	if at := s.AckDeadline(); at != mono.Never && !s.inDelayed {
		s.inDelayed, t.delayed, t.ackAt = true, append(t.delayed, s), min(t.ackAt, at)
	}
}

func (t *transport) Receive(now mono.Time) (packets int, latest shard.Host) {
	if t.streak < busyStreak || now.Sub(t.polledAt) >= pollInterval {
		t.takeEvents(now)
	}
	if t.streak >= busyStreak {
		t.markReadable(t.latest)
	}
	for turns, budget := min(t.readable.Len(), maxStreams), maxBytes; turns > 0 && budget > 0; turns-- {
		s := t.readable.Pop()
		if s.inReadable = false; s.socket == nil {
			continue
		}
		frames := s.Conn.Stats.FramesReceived
		if n := s.receive(now); n > 0 {
			// A part of a long frame is bulk traffic too, so it counts as the packets that it took.
			const packetSize = 4096
			packets, latest, budget = packets+max(1, int(s.Conn.Stats.FramesReceived-frames))+n/packetSize, s.host, budget-n
			t.countInput(s)
		}
	}
	return packets, latest
}

func (t *transport) countInput(s *Stream) {
	switch t.streak++; {
	case t.latest != s:
		t.WatchAll()
		t.latest, t.streak = t.streams[s.id], 0
	case t.streak%longStreak == 0 && !s.blocked() && !t.shard.Asleep():
		_ = s.socket.SetWatched(false) // only a saving
	}
}

func (t *transport) WatchAll() {
	if s := t.latest; t.streak >= longStreak {
		t.streak = busyStreak
		if err := s.socket.SetWatched(true); err != nil {
			s.abort(err)
		}
	}
}

func (t *transport) takeEvents(now mono.Time) {
	t.polledAt = now
	for _, e := range t.poller.Events() {
		s := t.streams[e.ID]
		if s == nil { // a portable socket may report after it has closed
			continue
		}
		if s.hungUp = s.hungUp || e.HungUp; e.Readable {
			t.markReadable(s)
		}
		if (e.Writable || e.HungUp) && s.blocked() {
			t.markWritable(s)
			t.hasData = true
		}
	}
}

func (t *transport) Transmit(now mono.Time) mono.Time {
	if t.writable.Len() == 0 {
		return now
	}
	for turns, budget := maxStreams, maxBytes; turns > 0 && budget > 0 && t.writable.Len() > 0; turns-- {
		s := t.writable.Pop()
		s.inWritable = false
		budget -= s.transmit(now)
		t.schedule(s)
	}
	t.hasData = t.hasData && t.writable.Len() > 0
	return t.shard.Now()
}

// Output counts unread input as Ready, since the poller will not report it again.
func (t *transport) Output() shard.Output {
	switch {
	case t.hasData:
		return shard.Ready | shard.Data
	case t.writable.Len() > 0, t.readable.Len() > 0:
		return shard.Ready
	}
	return 0
}

func (t *transport) FlushAcks() { t.flushAcks(mono.Never) }

// flushAcks makes ready the acknowledgements that are due by then.
func (t *transport) flushAcks(by mono.Time) {
	waiting := t.delayed
	t.delayed, t.ackAt = waiting[:0], mono.Never
	for i, s := range waiting {
		if waiting[i], s.inDelayed = nil, false; s.AckDeadline() <= by {
			s.FlushAck()
		}
		t.schedule(s)
	}
}

func (t *transport) Deadline() mono.Time { return min(t.ackAt, t.sweepAt) }

func (t *transport) Expire(now mono.Time) {
	if now >= t.ackAt {
		t.flushAcks(now)
	}
	if now < t.sweepAt {
		return
	}
	if t.closed = t.empty(); t.closed {
		t.in.close()
		t.out.close()
		t.plaintext.close()
		t.shard.Remove(t)
		t.streamSet = streamSet{}
		return
	}
	t.sweepAt = mono.Never
	for _, s := range t.streams {
		if s != nil {
			t.sweepBy(s.expire(now), s.timeout)
		}
	}
}

const sweepsPerTimeout = 32

// sweepBy rounds a deadline up to a fraction of its timeout. So one pass serves many streams, and
// none needs a timer of its own.
func (t *transport) sweepBy(deadline mono.Time, timeout time.Duration) {
	if step := mono.Time(min(timeout/sweepsPerTimeout, time.Second)); deadline != mono.Never {
		t.sweepAt = min(t.sweepAt, (deadline/step+1)*step)
	}
}

func (*transport) InUse() bool { return true }
