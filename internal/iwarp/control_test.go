package iwarp

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestListenerWaitsForHello(t *testing.T) {
	hello := Hello{Version: 3, GUID: 42, TrafficClass: 0xb8, QuickAcks: true}
	dialer, s := newEnd(t, func(cfg *Config) { cfg.Hello = &hello }), newEnd(t, listener)
	s.post(work.Write, pattern(8))
	s.wantSilence("the dialer speaks first")
	if s.feed(dialer.stream()); !s.conn.Established() || s.conn.PeerHello != hello {
		t.Fatalf("established %v, with %+v", s.conn.Established(), s.conn.PeerHello)
	}
	s.wantOps("the dialer has spoken", opWrite)
}

func TestMessagesWaitForCredits(t *testing.T) {
	s := newScript(t, credits(1))
	s.post(work.Send, pattern(8))
	s.post(work.Write, pattern(8))
	s.post(work.WriteImm, pattern(8))
	s.post(work.Write, pattern(8))
	s.wantOps("a WRITE needs no credit, but keeps its place", opSend, opWrite)
	s.send(ack(2, 1))
	s.wantOps("an acknowledgement is no credit")
	s.now = s.now.Add(time.Second)
	if d, times := s.conn.NotReadyFor(s.now), s.conn.Stats.NotReady; d != time.Second || times != 1 {
		t.Errorf("not ready for %v, %d times", d, times)
	}
	s.send(ack(2, 2))
	s.wantOps("a receive was posted", opWrite, opImmediate, opWrite)
	s.send(ack(3, 2))
	s.wantSends("the immediate has not arrived", work.Success, work.Success)
	s.send(ack(5, 2))
	s.wantSends("all has arrived", work.Success, work.Success, work.Success, work.Success)
}

func TestStarvedPeerLearnsOfTheNextReceive(t *testing.T) {
	s := newEnd(t)
	s.postRecv(make([]byte, 8))
	s.drain()
	s.send(message(pattern(8)))
	s.conn.FlushAck()
	s.wantAck("the only receive is used", 1, 1)
	s.postRecv(make([]byte, 8))
	s.wantAck("the peer may be waiting", 1, 2)
}

func TestOnlyAWaitingProgramAsksForAnAck(t *testing.T) {
	for flags, asks := range map[work.Flags]bool{0: false, work.Signaled | work.Lazy: false, work.Signaled: true} {
		s, peer := newEnd(t), newEnd(t, listener)
		s.postRequest(work.Request{Op: work.Write, Flags: flags})
		if peer.feed(s.stream()); !asks {
			peer.wantSilence("nobody is waiting")
			if peer.conn.AckDeadline() == mono.Never {
				t.Fatal("no acknowledgement is scheduled")
			}
			peer.conn.FlushAck()
		}
		if s.feed(peer.stream()); s.conn.Outstanding() != 0 || len(s.Sends) != int(flagIf(flags != 0, 1)) {
			t.Errorf("flags %#x: %d outstanding, completed %v", flags, s.conn.Outstanding(), s.Sends)
		}
		if s.wantSilence("an acknowledgement needs none"); peer.conn.AckDeadline() != mono.Never {
			t.Error("a second acknowledgement is scheduled")
		}
	}
}

func TestDelayedAckLeavesWithOtherOutput(t *testing.T) {
	s := newScript(t)
	s.send(write(0, pattern(8)))
	s.postRequest(work.Request{Op: work.Write})
	if output := s.drain(); len(output) != 2 || be.Uint32(output[1].payload) != 1 || s.conn.AckDeadline() != mono.Never {
		t.Errorf("sent %v, and the next acknowledgement is at %v", output, s.conn.AckDeadline())
	}
}

func TestDisconnectAcknowledgesWhatWasDelivered(t *testing.T) {
	for _, how := range []Ending{Disconnected, CutShort} {
		s, peer := newEnd(t), newEnd(t, listener)
		s.post(work.Write, pattern(8), work.Lazy)
		peer.feed(s.stream())
		s.post(work.Write, pattern(8))
		peer.conn.Fail()
		peer.conn.Disconnect(how)
		if s.feed(peer.stream()); s.conn.PeerEnding != how || !peer.conn.Finished() {
			t.Errorf("ending %d, want %d; finished %v", s.conn.PeerEnding, how, peer.conn.Finished())
		}
		s.send(write(0, pattern(8)))
		s.wantUntouched()
		s.conn.Fail()
		s.post(work.Write, pattern(8))
		s.wantSends("only the first had landed", work.Success, work.Flushed, work.Flushed)
		s.wantSilence("the peer has gone")
	}
}

func TestDialerTellsOfItsFirstReceive(t *testing.T) {
	s := newScript(t)
	s.postRecv(make([]byte, 8))
	s.wantAck("the listener may be waiting to speak first", 0, 1)
}

func TestLateNewsOfAReceiveKeepsTheWatch(t *testing.T) {
	s := newScript(t)
	// The goroutine that posts stalls once it has counted the receive, which is announced and used.
	s.PostRecv(0, make([]byte, 8))
	s.posted++
	s.post(work.Write, nil)
	s.drain()
	s.send(message(pattern(8)))
	s.watched = false
	s.conn.ReceivePosted()

	s.postRecv(make([]byte, 8))
	s.wantAck("the peer has no credit", 1, 2)
}

func TestCreditEndsTheWaitOfALongMessage(t *testing.T) {
	s := newScript(t)
	s.post(work.Send, make([]byte, 4*MinFill))
	s.wantSilence("there is no credit")
	s.send(ack(0, 1))
	if s.fill(); s.conn.NotReadyFor(s.now.Add(time.Second)) != 0 {
		t.Error("a message that is being sent is said to wait for a receive")
	}
}
