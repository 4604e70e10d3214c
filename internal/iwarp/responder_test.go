package iwarp

import (
	"bytes"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

func TestWrongKeyRangeOrRightTouchesNothing(t *testing.T) {
	const all = work.RemoteRead | work.RemoteWrite | work.RemoteAtomic
	for name, c := range map[string]struct {
		request segment
		lacks   work.Access
		want    Cause
	}{
		"WRITE key":    {segment{op: opWrite, word: sim.Key + 1, offset: sim.Base, payload: pattern(8)}, 0, invalidSink},
		"WRITE below":  {segment{op: opWrite, word: sim.Key, offset: sim.Base - 1, payload: pattern(8)}, 0, invalidSink},
		"WRITE wraps":  {segment{op: opWrite, word: sim.Key, offset: 1<<64 - 4, payload: pattern(8)}, 0, invalidSink},
		"WRITE beyond": {write(memorySize-7, pattern(8)), 0, invalidSink},
		"WRITE held":   {unfinished(write(memorySize-8, pattern(9))), 0, invalidSink},
		"WRITE right":  {write(0, pattern(8)), work.RemoteWrite, invalidSink},
		"READ key":     {read(sim.Key+1, 0, 8), 0, invalidSource},
		"READ beyond":  {read(sim.Key, 1, memorySize), 0, invalidSource},
		"READ huge":    {read(sim.Key, 0, 1<<32-1), 0, invalidRequest},
		"READ right":   {read(sim.Key, 0, 8), work.RemoteRead, invalidSource},
		"atomic key":   {fetchAdd(sim.Key+1, 0), 0, invalidSource},
		"atomic range": {fetchAdd(sim.Key, memorySize), 0, invalidSource},
		"atomic right": {fetchAdd(sim.Key, 0), work.RemoteAtomic, invalidSource},
	} {
		t.Run(name, func(t *testing.T) {
			s, page := newScript(t), make([]byte, 3*memorySize)
			s.Memory, s.Access = page[memorySize:2*memorySize], all&^c.lacks
			s.send(c.request, write(0, pattern(8)))
			if got := s.wantOps("it is refused", opTerminate); !bytes.Equal(got[0].payload, termination(c.want).payload) {
				t.Errorf("Terminate has %x, want %v", got[0].payload, c.want)
			}
			s.Memory = page
			s.wantUntouched()
		})
	}
}

func TestEmptyRequestsNeedNoKey(t *testing.T) {
	s := newScript(t, foreign)
	s.send(segment{op: opWrite}, read(0, 0, 0))
	if got := s.wantOps("both are valid", opReadResponse)[0]; got.word != 77 || got.offset != 500 || got.more || len(got.payload) > 0 {
		t.Errorf("the response is %v", got)
	}
}

func TestMalformedFrames(t *testing.T) {
	changed := func(s segment, at int, b byte) []byte {
		s.msn = 1
		f := s.encode()
		f[at] = b
		return seal(f[:len(f)-4])
	}
	for name, c := range map[string]struct {
		frame []byte
		want  Cause
	}{
		"empty":             {seal([]byte{0, 0}), invalidRequest},
		"half a header":     {seal(message(nil).encode()[:16]), invalidRequest},
		"DDP version":       {changed(message(nil), 2, 0x42), wrongDDP},
		"RDMAP version":     {changed(message(nil), 3, 0x03), wrongRDMAP},
		"reserved opcode":   {changed(message(nil), 3, 0x4e), unexpectedOpcode},
		"tagged SEND":       {changed(message(nil), 2, 0xc1), unexpectedOpcode},
		"untagged WRITE":    {changed(write(0, pattern(8)), 2, 0x41), unexpectedOpcode},
		"queue":             {changed(message(nil), 11, 200), wrongQueue},
		"MSN":               {changed(message(pattern(1000)), 15, 2), wrongMSN},
		"message offset":    {changed(message(pattern(1000)), 19, 4), wrongOffset},
		"too long":          {segment{op: opSend, msn: 1, payload: pattern(2001)}.encode(), tooLong},
		"short READ":        {segment{op: opReadRequest, msn: 1, payload: words(1)}.encode(), invalidRequest},
		"unfinished READ":   {changed(read(sim.Key, 0, 8), 2, 0x01), invalidRequest},
		"masked atomic":     {changed(fetchAdd(sim.Key, 0), 50, 1), invalidRequest},
		"unknown atomic":    {changed(fetchAdd(sim.Key, 0), 23, 1), invalidRequest},
		"unknown control":   {changed(ack(0, 0), 4, 99), unexpectedOpcode},
		"empty Terminate":   {segment{op: opTerminate, msn: 1}.encode(), invalidRequest},
		"gap within WRITEs": {append(unfinished(write(0, nil)).encode(), write(8, pattern(8)).encode()...), outOfBounds},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.postRecv(s.Memory[:2000])
			s.feed(c.frame)
			s.wantTerminate(c.want)
			s.wantUntouched()
		})
	}
}

func TestForeignPeerMayNotUseExtensions(t *testing.T) {
	for _, frame := range []segment{ack(0, 0), fetchAdd(sim.Key, 0), {op: opSendImm}, {op: opImmediate, payload: words(1, 2)}} {
		s := newScript(t, foreign)
		s.send(frame)
		s.wantTerminate(unexpectedOpcode)
	}
}

func TestPeerMayNotOverrunItsLimits(t *testing.T) {
	s := newScript(t)
	s.send(message(nil))
	s.wantTerminate(noBuffer)

	s = newScript(t)
	s.send(slices.Repeat([]segment{read(sim.Key, 0, 8)}, 10*MaxReads)...)
	s.wantOps("too many READs", append(slices.Repeat([]opcode{opReadResponse}, MaxReads), opTerminate)...)
}

func TestForeignSendWaitsForAReceive(t *testing.T) {
	for _, size := range []int{0, 8, 2000} {
		s, buf := newScript(t, foreign), make([]byte, size)
		if s.send(message(pattern(size)), write(0, pattern(8)), message(nil)); !s.conn.Paused() {
			t.Fatal("not paused")
		}
		s.wantUntouched()
		s.wantSilence("the connection goes on")
		s.postRecv(buf)
		if s.wantReceives("one was posted", work.Success); !bytes.Equal(buf, pattern(size)) || s.Memory[0] == 0 || !s.conn.Paused() {
			t.Fatal("input did not go on to the second SEND")
		}
		s.postRecv()
		if s.wantReceives("two were posted", work.Success, work.Success); s.conn.Paused() || s.conn.MidMessage() {
			t.Error("input is left")
		}
	}
}

func TestAlignedWordsAreNeverTorn(t *testing.T) {
	data := pattern(40)
	for start := range wordSize {
		for size := 1; size < len(data); size++ {
			s, at := newScript(t, foreign), start
			for part := range slices.Chunk(data, size) {
				// The word in which the last frame ended, and all behind it, is still as it was.
				if s.Memory[max(start, at&^7)] != 0 || !bytes.Equal(s.Memory[start:max(start, at&^7)], data[:max(0, at&^7-start)]) {
					t.Fatalf("frames of %d from %d, up to %d: %x", size, start, at, s.Memory[:48])
				}
				s.send(unfinished(write(uint64(at), part)))
				at += len(part)
			}
			if s.send(write(uint64(at), nil)); !bytes.Equal(s.Memory[start:at+1], append(pattern(40), 0)) {
				t.Fatalf("frames of %d from %d left %x", size, start, s.Memory[:48])
			}
		}
	}
}

func TestRegionDeregisteredDuringAMessage(t *testing.T) {
	s := newScript(t)
	s.send(unfinished(write(0, make([]byte, 8))))
	s.Access = 0
	s.send(write(8, pattern(8)))
	s.wantTerminate(invalidSink)
	s.wantUntouched()

	s = newScript(t)
	s.Memory = make([]byte, 3*MinFill)
	s.send(read(sim.Key, 0, 3*MinFill), read(0, 0, 0))
	s.fill()
	s.Access = 0
	s.wantOps("no more of it is read", opTerminate)

	s = newScript(t)
	s.Memory = make([]byte, 60000)
	s.postRecv(s.Memory)
	send := s.encode(message(pattern(60000)))
	s.feed(send[:untaggedHeader])
	if s.conn.RevokeReceive(sim.Key); s.conn.Destination() != nil {
		t.Error("the memory is still a destination")
	}
	s.feed(send[untaggedHeader:])
	s.wantTerminate(localFailure)
	s.wantReceives("its memory is gone", work.LocalProtection)
	s.wantUntouched()
}

func TestSendWithInvalidate(t *testing.T) {
	s := newScript(t, foreign)
	s.postRecv()
	s.send(segment{op: opSendSolicitedInvalidate, word: sim.Key}, write(0, pattern(8)))
	if want := (work.Completion{Op: work.Recv, With: work.WithInvalidate, Imm: sim.Key, Solicited: true}); s.Receives[0] != want {
		t.Errorf("received %+v", s.Receives)
	}
	s.wantTerminate(invalidSink)
}
