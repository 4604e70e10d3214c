//go:build interop

package interop

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A script is what one end of a connection does, and what must come of that.
//
// Two programs run scripts: testdata/peer.c on rxe, and testdata/peer on Verbena.
// Each registers the contents of a file, runs one step for each line of its
// input, prints what it sees, and writes its memory back. The steps are:
//
//	connect TEXT               with TEXT as private data, after the memory's key
//	reject TEXT                in place of connect
//	recv SPANS                 post a receive; SPANS is OFFSET+LENGTH,... or -
//	OP SPANS AT VALUE COMPARE  post send, send-imm, write, write-imm, read, add or swap
//	wait N                     print N completions
//	spoil-key                  use a wrong key from now on
//	pause NAME                 say so on standard error, and wait for SIGHUP
//	disconnect                 hang up
//	linger                     print how the connection ends
//
// peer.c also has the operation send-inv, and can offer a memory window in place
// of its region: "window" before connecting, and the operation bind after.
// With the flag -extended it has the operation atomic-write.
type script struct {
	other *script

	setup, steps []string // before connecting, and from then on
	output       []string
	pending      []string // output of the completions not yet waited for

	before, after []byte // its memory
}

// newScripts returns scripts for two ends, each with size bytes of its own noise.
func newScripts(size int) (a, b *script) {
	a, b = new(script), new(script)
	a.other, b.other = b, a
	for seed, s := range []*script{a, b} {
		s.before = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(s.before)
		s.after = slices.Clone(s.before)
	}
	return a, b
}

// connectedScripts is like newScripts, for ends that begin by connecting.
func connectedScripts(size int) (a, b *script) {
	a, b = newScripts(size)
	a.do("connect hello", "connected hello")
	b.do("connect hello", "connected hello")
	return a, b
}

// do adds a step, and the lines that it must print.
func (s *script) do(step string, output ...string) {
	s.steps, s.output = append(s.steps, step), append(s.output, output...)
}

func (s *script) wait() {
	s.do(fmt.Sprint("wait ", len(s.pending)), s.pending...)
	s.pending = nil
}

// hangUp waits for the work of both ends, and then disconnects this one.
func (s *script) hangUp() {
	s.wait()
	s.do("disconnect")
	s.other.wait()
	s.other.do("linger", "ended: EOF")
}

// spans are pieces of memory: an offset and a length each.
type spans [][2]int

func span(offset, length int) spans { return spans{{offset, length}} }

func (list spans) String() string {
	if len(list) == 0 {
		return "-"
	}
	var words []string
	for _, s := range list {
		words = append(words, fmt.Sprintf("%d+%d", s[0], s[1]))
	}
	return strings.Join(words, ",")
}

func (list spans) gather(memory []byte) (data []byte) {
	for _, s := range list {
		data = append(data, memory[s[0]:][:s[1]]...)
	}
	return data
}

func (list spans) scatter(memory, data []byte) {
	for _, s := range list {
		data = data[copy(memory[s[0]:][:s[1]], data):]
	}
}

func (s *script) post(op string, local spans, at int, value, compare uint64) {
	s.do(fmt.Sprintf("%s %v %d %d %d", op, local, at, value, compare))
	s.pending = append(s.pending, "done")
}

// expect posts a receive before connecting.
func (s *script) expect(into spans, completion string) {
	s.setup, s.pending = append(s.setup, fmt.Sprint("recv ", into)), append(s.pending, completion)
}

func (s *script) send(from, into spans) {
	data := from.gather(s.after)
	s.post("send", from, 0, 0, 0)
	s.other.expect(into, fmt.Sprint("received ", len(data)))
	into.scatter(s.other.after, data)
}

func (s *script) sendImm(from, into spans, imm uint32) {
	data := from.gather(s.after)
	s.post("send-imm", from, 0, uint64(imm), 0)
	s.other.expect(into, fmt.Sprintf("received %d imm %#x", len(data), imm))
	into.scatter(s.other.after, data)
}

func (s *script) write(from spans, at int) {
	s.post("write", from, at, 0, 0)
	copy(s.other.after[at:], from.gather(s.after))
}

func (s *script) writeImm(from spans, at int, imm uint32) {
	s.post("write-imm", from, at, uint64(imm), 0)
	n := copy(s.other.after[at:], from.gather(s.after))
	s.other.expect(nil, fmt.Sprintf("written %d imm %#x", n, imm))
}

func (s *script) read(into spans, at int) {
	s.post("read", into, at, 0, 0)
	into.scatter(s.after, s.other.after[at:])
}

// word returns the uint64 that the steps so far leave at an offset.
func (s *script) word(at int) uint64 { return binary.NativeEndian.Uint64(s.after[at:]) }

func (s *script) setWord(at int, value uint64) { binary.NativeEndian.PutUint64(s.after[at:], value) }

func (s *script) fetchAdd(result, at int, delta uint64) {
	s.post("add", span(result, 8), at, delta, 0)
	s.setWord(result, s.other.word(at))
	s.other.setWord(at, s.other.word(at)+delta)
}

func (s *script) compareSwap(result, at int, compare, value uint64) {
	s.post("swap", span(result, 8), at, value, compare)
	s.setWord(result, s.other.word(at))
	if s.other.word(at) == compare {
		s.other.setWord(at, value)
	}
}

// denied adds an operation that must fail, and change no memory.
func (s *script) denied(op string, local spans, at int) {
	s.do(fmt.Sprintf("%s %v %d 1", op, local, at))
	s.do("wait 1", "failed: remote access error")
}
