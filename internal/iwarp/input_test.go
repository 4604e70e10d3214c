package iwarp

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// An outcome is all that input has done.
type outcome struct {
	memory, local, output []byte
	sends, receives       []work.Completion
	stats                 Stats
}

// expecting returns an end that awaits a READ response and a SEND of that size in parts of local,
// and then an atomic's response and two short messages.
func expecting(t testing.TB, local []byte, size int, adjust ...func(*Config)) *script {
	s := newEnd(t, adjust...)
	s.postRequest(work.Request{Op: work.Read, Flags: work.Signaled}, local[:3], nil, local[3:size])
	s.postRecv(local[size:2*size-5], local[2*size-5:2*size])
	s.post(work.FetchAdd, local[2*size:][:atomicSize])
	s.postRecv(local[2*size+atomicSize:])
	s.postRecv()
	s.stream()
	return s
}

// everyKind is what an end from expecting awaits, and every other kind of frame that keeps it going.
func everyKind(size int) []byte {
	return new(script).encode(
		readResponse(pattern(size)), message(pattern(size)),
		segment{op: opAtomicResponse, payload: words(2, 3, 4)},
		segment{op: opSendImm, word: 5, more: true, payload: pattern(5)}, segment{op: opSendImm, word: 5, offset: 5, payload: pattern(2)},
		segment{op: opControl, word: kindWriteLength << 24, payload: words(0, 620)},
		unfinished(write(3, pattern(18))), write(21, pattern(602)), segment{op: opImmediate, payload: words(6, 620)},
		fetchAdd(sim.Key, 8), read(sim.Key, 1, 30), ack(2, 1),
	)
}

func TestStreamCutAtEveryBoundary(t *testing.T) {
	for name, c := range map[string]struct {
		size        int
		direct, crc bool
	}{
		"whole frames": {13, false, true}, "placed": {minPlacement + 1, false, true}, "no CRC": {minPlacement + 2, false, false},
		"Destination": {minDirect + 3, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			stream, local, placed := everyKind(c.size), make([]byte, 2*c.size+16), 0
			run := func(parts ...[]byte) outcome {
				clear(local)
				s := expecting(t, local, c.size, func(cfg *Config) { cfg.CRC = c.crc })
				for _, part := range parts {
					s.direct = c.direct
					s.feed(part)
				}
				if placed += s.placed; s.conn.MidMessage() || len(s.unread) > 0 {
					t.Fatalf("cut at %d: input is left", len(parts[0]))
				}
				s.wantSends("all was answered", work.Success, work.Success)
				s.wantReceives("all has arrived", work.Success, work.Success, work.Success)
				return outcome{s.Memory, local, s.stream(), s.Sends, s.Receives, s.conn.Stats}
			}
			want := run(stream)
			if want.local = bytes.Clone(local); !bytes.HasPrefix(local, bytes.Repeat(pattern(c.size), 2)) {
				t.Fatal("the data is wrong")
			}
			for cut := range stream {
				// Deep inside a long payload, one place is like the next. The single bytes cover them all.
				if inside := cut % c.size; c.direct && min(inside, c.size-inside) > 200 && cut < 2*c.size && cut%127 != 0 {
					continue
				}
				if !reflect.DeepEqual(run(stream[:cut], stream[cut:]), want) {
					t.Fatalf("a cut at %d changes the outcome", cut)
				}
			}
			if !reflect.DeepEqual(run(slices.Collect(slices.Chunk(stream, 1))...), want) {
				t.Fatal("single bytes change the outcome")
			}
			if c.direct && placed == 0 {
				t.Error("nothing went to a Destination")
			}
		})
	}
}

func TestDamagedFrameCompletesNothing(t *testing.T) {
	const size = minPlacement + 1
	for _, seg := range []segment{write(5, pattern(size)), message(pattern(size)), readResponse(pattern(size)), fetchAdd(sim.Key, 0)} {
		good := new(script).encode(seg)
		for bit := range 8 * len(good) {
			local := make([]byte, 2*size+16)
			s, damaged := expecting(t, local, size), bytes.Clone(good)
			damaged[bit/8] ^= 1 << (bit % 8)
			if s.feed(damaged); bit < 8*lengthSize {
				s.feed(make([]byte, MaxFrame))
			}
			s.wantTerminate(BadCRC)
			s.wantUntouched()
			succeeded := func(c work.Completion) bool { return c.Status == work.Success }
			if slices.ContainsFunc(append(s.Sends, s.Receives...), succeeded) || s.conn.Stats.BadCRCs != 1 || !bytes.HasSuffix(local, make([]byte, 16)) {
				t.Fatalf("opcode %d, bit %d: %v, %v, %+v", seg.op, bit, s.Sends, s.Receives, s.conn.Stats)
			}
		}
	}
}

func TestDamageInADestinationIsFound(t *testing.T) {
	s := newScript(t)
	s.direct = true
	s.postRecv(make([]byte, 60000))
	damaged := s.encode(message(pattern(60000)))
	damaged[5000]++
	s.feed(damaged[:100])
	if s.feed(damaged[100:]); s.placed == 0 {
		t.Error("nothing went to the Destination")
	}
	s.wantTerminate(BadCRC)
	s.wantReceives("it was damaged", work.Flushed)
}

// FuzzReceive runs without the CRC too, which would stop nearly every input.
func FuzzReceive(f *testing.F) {
	const size = minPlacement + 1
	for mode := range uint8(8) {
		f.Add(everyKind(size), mode, uint8(100))
	}
	for _, frame := range append(splitFrames(everyKind(size)), termination(BadCRC).encode()) {
		f.Add(frame, uint8(0), uint8(7))
	}
	f.Fuzz(func(t *testing.T, stream []byte, mode, step uint8) {
		const guard = 64
		page := make([]byte, 3*guard+memorySize+2*size+16)
		s := expecting(t, page[2*guard+memorySize:len(page)-guard], size, func(cfg *Config) {
			if cfg.CRC, cfg.Dialer = mode&1 != 0, mode&2 == 0; mode&4 != 0 {
				foreign(cfg)
			}
		})
		s.Memory = page[guard:][:memorySize]
		for part := range slices.Chunk(stream, int(step)+1) {
			if s.feed(part); len(s.unread) >= MaxFrame && !s.conn.Paused() {
				t.Fatalf("%d bytes are left unread", len(s.unread))
			}
			s.stream()
		}
		if s.conn.Fail(); len(s.Sends) != 2 || len(s.Receives) != 3 || len(s.Failures) > 1 {
			t.Fatalf("not completed once each: %v, %v, %v", s.Sends, s.Receives, s.Failures)
		}
		for _, at := range []int{0, guard + memorySize, len(page) - guard} {
			if !bytes.Equal(page[at:][:guard], make([]byte, guard)) {
				t.Fatalf("the guard at %d has changed", at)
			}
		}
	})
}
