package iwarp

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// answerPings plays a peer that is alive, and returns how many pings it had.
func (s *script) answerPings() int {
	pings := s.drain()
	for _, ping := range pings {
		if ping.word == kindAck<<24|flagWantAck<<16 {
			s.send(ack(0, 0))
		}
	}
	return len(pings)
}

func TestKeepalive(t *testing.T) {
	s := newScript(t)
	if s.wait(5*timeout, func() { s.answerPings() }) {
		t.Fatal("a peer that answers is overdue")
	}
	s.wantTimeout()
}

func TestForeignPeerMustAnswerReads(t *testing.T) { newScript(t, foreign).wantTimeout() }

// wantTimeout plays a peer that goes silent.
func (s *script) wantTimeout() {
	s.send(write(0, nil))
	s.post(work.Read, make([]byte, 8))
	s.post(work.Write, pattern(8))
	if s.drain(); s.wait(timeout*9/10, s.collect) || !s.wait(timeout/5, s.collect) {
		s.Fatal("a silent peer is not overdue at the timeout")
	}
	s.conn.TimeOut()
	s.wantSends("the peer is silent", work.RetryExceeded, work.Flushed)
}

func TestProcessThatStoodStillAsksFirst(t *testing.T) {
	s := newScript(t)
	s.now = s.now.Add(10 * timeout)
	if s.wait(timeout/5, s.collect) || s.answerPings() != 1 {
		t.Error("the peer had no chance to answer")
	}
}

func TestPeerThatCannotBePingedMayIdle(t *testing.T) {
	paused := newScript(t, foreign)
	paused.send(message(nil))
	for name, s := range map[string]*script{
		"foreign": newScript(t, foreign), "yet to speak": newScript(t, foreign, listener), "paused": paused,
	} {
		if s.wait(5*timeout, func() { s.wantSilence(name) }) {
			t.Errorf("%s: overdue", name)
		}
	}
}

func TestStreamThatStopsMidFrameIsOverdue(t *testing.T) {
	for i, s := range []*script{newScript(t), newScript(t, foreign), newScript(t, listener), newScript(t, foreign, listener)} {
		if s.feed(write(0, pattern(100)).encode()[:50]); !s.conn.MidMessage() || !s.wait(2*timeout, s.collect) {
			t.Errorf("end %d waits for ever", i)
		}
		s.wantUntouched()
	}
}

func TestLongMessageShowsLifeToItsSender(t *testing.T) {
	s := newScript(t)
	for _, b := range write(0, pattern(100)).encode()[:5] {
		s.now = s.now.Add(timeout / 10)
		s.feed([]byte{b})
		s.conn.FlushAck()
		s.wantAck("the sender's ping is behind the message", 0, 0)
	}
}

func TestSharedKeepalive(t *testing.T) {
	const count = 50
	var process Process
	ends := make([]*script, count)
	for i := range ends {
		ends[i] = newScript(t)
		ends[i].conn.ShareKeepalive(&process, uint32(i*37))
	}
	// run lets the timeout pass so many times. The ends from lost on get no answers.
	run := func(timeouts, lost int) (pings, overdue int) {
		for range 20 * timeouts {
			overdue = 0
			for i, s := range ends {
				if s.wait(timeout/20, s.collect) {
					overdue++
				}
				if i < lost {
					pings += s.answerPings()
				}
			}
		}
		return pings, overdue
	}
	if pings, overdue := run(3, count); pings == 0 || pings >= count || overdue != 0 {
		t.Fatalf("%d idle connections sent %d pings, and %d are overdue", count, pings, overdue)
	}
	if _, overdue := run(30, count-1); overdue != 1 {
		t.Fatalf("one connection was lost, and %d are overdue", overdue)
	}
	if _, overdue := run(2, 0); overdue != count {
		t.Fatalf("the process has stopped, and %d of %d are overdue", overdue, count)
	}
}

func TestForeignPeerThatTakesDataIsAlive(t *testing.T) {
	long := make([]byte, 100*MinFill)
	writing, answering, noReads := newScript(t, foreign), newScript(t, foreign), newScript(t, foreign, reads(0))
	writing.post(work.Write, long)
	answering.Memory = long
	answering.send(read(sim.Key, 0, uint32(len(long))))
	for range 100 {
		noReads.post(work.Write, long[:MinFill/2])
	}
	for name, s := range map[string]*script{"a long WRITE": writing, "a long response": answering, "no READs": noReads} {
		if s.wait(2*timeout, func() { s.fill() }) {
			t.Errorf("%s: overdue, though it takes data and cannot be asked", name)
		}
	}
}
