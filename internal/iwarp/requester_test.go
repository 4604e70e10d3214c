package iwarp

import (
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestFenceWaitsForReads(t *testing.T) {
	s := newScript(t)
	s.post(work.Read, make([]byte, 8))
	s.post(work.Write, pattern(8))
	s.post(work.Write, pattern(8), work.Fence)
	s.wantOps("only the fenced WRITE waits", opReadRequest, opWrite)
	s.send(ack(2, 0))
	s.wantOps("an acknowledgement is no response")
	s.wantSends("completions are in order")
	s.send(readResponse(pattern(8)))
	s.wantOps("the READ is over", opWrite)
	s.wantSends("the READ is over", work.Success, work.Success)
}

func TestReadsKeepToThePeersDepth(t *testing.T) {
	s := newScript(t, reads(2))
	s.post(work.Read, nil)
	s.post(work.FetchAdd, make([]byte, atomicSize))
	s.post(work.Read, nil)
	s.wantOps("the peer serves two", opReadRequest, opAtomicRequest)
	s.send(readResponse(nil))
	s.wantOps("one was answered", opReadRequest)
}

func TestInvalidRequestFailsInItsTurn(t *testing.T) {
	for want, post := range map[work.Status]func(*script){
		work.LocalLength: func(s *script) { s.post(work.FetchAdd, make([]byte, 4)) },
		work.LocalProtection: func(s *script) {
			s.conn.PostSend(&work.Request{ID: 1}, nil, work.LocalProtection)
			s.nextID++
		},
	} {
		s := newScript(t)
		s.post(work.Write, pattern(8))
		post(s)
		s.post(work.Write, pattern(8))
		s.wantOps("nothing passes it", opWrite)
		s.wantSends("the first may yet succeed")
		s.send(ack(1, 0))
		s.wantSends("it is the oldest", work.Success, want, work.Flushed)
	}
}

func TestRefusedRequestGetsTheBlame(t *testing.T) {
	const key, base = sim.Key, sim.Base
	for name, c := range map[string]struct {
		request work.Request
		size    int
		want    work.Status
	}{
		"WRITE with a wrong key":  {work.Request{Op: work.Write, RemoteAddr: base}, 8, work.RemoteAccess},
		"long WRITE past the end": {work.Request{Op: work.WriteImm, RKey: key, RemoteAddr: base + 1}, memorySize, work.RemoteAccess},
		"READ past the end":       {work.Request{Op: work.Read, RKey: key, RemoteAddr: base + 1}, memorySize, work.RemoteAccess},
		"atomic with a wrong key": {work.Request{Op: work.FetchAdd, RemoteAddr: base}, 8, work.RemoteAccess},
		"unaligned atomic":        {work.Request{Op: work.FetchAdd, RKey: key, RemoteAddr: base + 4, Value: 1}, 8, work.RemoteInvalidRequest},
		"SEND that is too long":   {work.Request{Op: work.Send}, 9, work.RemoteInvalidRequest},
		"invalidating no key":     {work.Request{Op: work.SendInvalidate, Imm: key + 1}, 8, work.RemoteAccess},
	} {
		t.Run(name, func(t *testing.T) {
			s, peer := newEnd(t, small, credits(1)), newEnd(t, small, listener)
			peer.postRecv(make([]byte, 8))
			s.post(work.Read, make([]byte, 1000))
			s.post(work.Write, make([]byte, 8), work.Lazy)
			s.postRequest(c.request, pattern(c.size))
			s.post(work.Write, pattern(8))
			peer.feed(s.stream())
			s.feed(peer.stream())
			s.wantSends("the third was refused", work.Success, work.Success, c.want, work.Flushed)
			if peer.wantUntouched(); !slices.Equal(s.Failures, []work.Status{c.want}) || !peer.conn.Failed() {
				t.Errorf("failures: %v here, %v there", s.Failures, peer.Failures)
			}
			s.wantSilence("Terminate has no answer")
		})
	}
}

func TestResponseMustMatchItsRequest(t *testing.T) {
	for name, c := range map[string]struct {
		op       work.Opcode
		response segment
	}{
		"too long":         {work.Read, readResponse(pattern(9))},
		"much too long":    {work.Read, readResponse(pattern(2000))},
		"too short":        {work.Read, readResponse(pattern(7))},
		"another key":      {work.Read, segment{op: opReadResponse, word: sim.Key, offset: sim.Base, payload: pattern(8)}},
		"another offset":   {work.Read, segment{op: opReadResponse, word: anySTag, offset: 1, more: true, payload: pattern(4)}},
		"atomic for READ":  {work.Read, segment{op: opAtomicResponse, payload: words(1, 1, 1)}},
		"READ for atomic":  {work.FetchAdd, readResponse(pattern(8))},
		"another atomic's": {work.FetchAdd, segment{op: opAtomicResponse, payload: words(99, 1, 1)}},
		"READ for WRITE":   {work.Write, readResponse(pattern(8))},
		"atomic for WRITE": {work.Write, segment{op: opAtomicResponse, payload: words(1, 1, 1)}},
		"ack of too much":  {work.Write, ack(2, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.post(c.op, s.Memory[:8])
			s.drain()
			s.send(c.response)
			s.wantOps("the response is wrong", opTerminate)
			s.wantSends("the response is wrong", work.Flushed)
			s.wantUntouched()
		})
	}
}

func TestRevokingTheMemoryOfRequests(t *testing.T) {
	s := newScript(t)
	s.post(work.Write, pattern(8))
	s.drain()
	s.conn.RevokeSends(sim.Key)
	s.wantSends("a WRITE that has left needs no memory")

	s.post(work.Read, s.Memory)
	s.drain()
	response := s.encode(readResponse(pattern(memorySize)))
	s.feed(response[:1000])
	s.conn.RevokeSends(sim.Key + 1)
	s.wantSends("that is another region")
	s.conn.RevokeSends(sim.Key)
	s.wantSends("the READ needs it", work.Flushed, work.LocalProtection)
	clear(s.Memory)
	s.feed(response[1000:])
	s.wantUntouched()
}

func TestForeignPeerConfirmsNothing(t *testing.T) {
	s := newScript(t, foreign, reads(1))
	s.post(work.Write, pattern(8))
	s.post(work.Send, pattern(8))
	s.conn.Fill(s.now, fillBuffer)
	s.wantSends("TCP does not have them yet")
	s.conn.Sent(s.now)
	s.wantSends("TCP has them", work.Success, work.Success)
	s.post(work.Read, make([]byte, 8))
	s.post(work.Write, pattern(8))
	s.post(work.Read, make([]byte, 8))
	s.wantOps("the peer serves one READ", opReadRequest, opWrite)
	s.wantSends("completions are in order", work.Success, work.Success)
	s.send(readResponse(pattern(8)))
	s.wantSends("the READ is over", work.Success, work.Success, work.Success, work.Success)
	s.wantOps("the READ is over", opReadRequest)
	s.conn.Fail()
	s.conn.Disconnect(CutShort)
	if s.wantSilence("the end of the stream says it"); !s.conn.Finished() {
		t.Error("not finished")
	}
}

func TestForeignPeerThatServesNoReads(t *testing.T) {
	s := newScript(t, foreign, reads(0))
	s.post(work.Write, pattern(8))
	s.post(work.Read, make([]byte, 8))
	s.wantOps("the READ cannot be sent", opWrite)
	s.wantSends("the READ cannot be sent", work.Success, work.RemoteInvalidRequest)
}

func TestForeignPeerGetsNoExtensions(t *testing.T) {
	for _, op := range []work.Opcode{work.WriteImm, work.SendImm, work.FetchAdd, work.CompareSwap} {
		s := newScript(t, foreign)
		s.post(op, pattern(8))
		s.wantSilence("the peer would not understand")
		s.wantSends("the peer would not understand", work.RemoteInvalidRequest)
	}
}

func TestReadyMessages(t *testing.T) {
	ours := newEnd(t, foreign, func(cfg *Config) { cfg.Ready = ReadyByWrite }).wantOps("the dialer is ready", opWrite)[0]
	for ready, first := range map[ReadyMessage]segment{ReadyByWrite: ours, ReadyByRead: read(0, 0, 0)} {
		s := newEnd(t, foreign, listener, func(cfg *Config) { cfg.Ready = ready })
		s.post(work.Write, pattern(8))
		s.wantSilence("the dialer speaks first")
		s.send(first)
		if output := s.drain(); len(output) != int(ready) {
			t.Errorf("sent %v, want the WRITE and any READ's response", output)
		}
		s.wantSends("the listener may speak", work.Success)
		s.wantReceives("the program knows of no ready message")
	}
	newEnd(t, foreign).wantSilence("no message was agreed")
}

func TestDialerNudgesAForeignListenerUntilItSpeaks(t *testing.T) {
	s := newScript(t, foreign)
	for range 2 {
		s.now = s.conn.Nudge(s.now)
		s.conn.Nudge(s.now)
		if got := s.wantOps("the listener is silent", opWrite); len(got[0].payload) > 0 {
			t.Errorf("sent %v", got)
		}
	}
	s.send(write(0, nil))
	for _, s := range []*script{s, newScript(t), newScript(t, foreign, listener)} {
		if s.conn.Nudge(s.now.Add(timeout)) != mono.Never {
			t.Error("a nudge is scheduled")
		}
		s.wantSilence("the peer needs no nudge")
	}
}

func TestFramesFitTheSegment(t *testing.T) {
	s := newScript(t, foreign, func(cfg *Config) { cfg.SegmentSize = 537 })
	s.post(work.Send, pattern(3000))
	s.post(work.Write, pattern(3000))
	for _, f := range splitFrames(s.stream()) {
		if len(f) > 537 {
			t.Fatalf("a frame of %d bytes", len(f))
		}
	}
}

func TestRequestsAndResponsesTakeTurnsWithAForeignPeer(t *testing.T) {
	s := newScript(t, foreign, small)
	for range 3 {
		s.post(work.Write, pattern(MinFill+MinFill/3))
	}
	s.fill()
	s.send(read(sim.Key, 0, 8))
	ends := ""
	for _, seg := range s.drain() {
		if !seg.more {
			ends += map[opcode]string{opWrite: "W", opReadResponse: "R"}[seg.op]
		}
	}
	if ends != "WRWW" {
		t.Errorf("the messages end in the order %s", ends)
	}
}

func TestIdlePeerGetsAHeadStart(t *testing.T) {
	s := newScript(t)
	for range 4 * minHeadStart / 1024 {
		s.post(work.Write, pattern(1024))
	}
	if first, second := len(s.fill()), len(s.fill()); first > minHeadStart*9/8 || second < MinFill*7/8 {
		t.Errorf("batches of %d and %d bytes", first, second)
	}
}

func TestDialerThatNeverSpeaksIsNotReady(t *testing.T) {
	s := newScript(t, foreign, listener)
	s.post(work.Send, pattern(8))
	if got := s.conn.NotReadyFor(s.now.Add(timeout)); got != timeout {
		t.Errorf("not ready for %v, want %v", got, timeout)
	}
}

func TestReadResponseInProgressIsMidMessage(t *testing.T) {
	s := newScript(t, foreign)
	s.post(work.Read, make([]byte, 16))
	s.drain()
	if s.send(unfinished(readResponse(pattern(8)))); !s.conn.MidMessage() {
		t.Error("the stream could end here")
	}
}
