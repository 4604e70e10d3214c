package iwarp

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/sim"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const (
	timeout    = 10 * time.Second
	memorySize = 4096
	// smallFrames is a TCP segment that makes a message of a few hundred bytes take several frames.
	smallFrames = 128
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A segment is a frame as the tests see it. They encode and parse it without the package's code.
type segment struct {
	op      opcode
	more    bool
	word    uint32 // the STag, or the ulp field
	offset  uint64 // tagged, or in the message
	msn     uint32 // zero for the next
	payload []byte
}

func (s segment) tagged() bool { return s.op == opWrite || s.op == opReadResponse }

func (s segment) queue() uint32 {
	return [16]uint32{1: 1, 7: 2, 10: 1, 11: 3, 15: 4}[s.op]
}

func (s segment) encode() []byte {
	b := be.AppendUint32([]byte{0, 0, 0x41, 0x40 | byte(s.op)}, s.word)
	if s.more {
		b[2] &^= 0x40
	}
	if s.tagged() {
		b[2] |= 0x80
		b = be.AppendUint64(b, s.offset)
	} else {
		b = append(b, words(s.queue(), s.msn, uint32(s.offset))...)
	}
	return seal(append(b, s.payload...))
}

// seal gives a frame its length, its padding and its CRC.
func seal(b []byte) []byte {
	be.PutUint16(b, uint16(len(b)-2))
	b = append(b, make([]byte, -len(b)&3)...)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func splitFrames(stream []byte) (frames [][]byte) {
	for len(stream) > 0 {
		size := (2+int(be.Uint16(stream))+3)&^3 + 4
		frames, stream = append(frames, stream[:size]), stream[size:]
	}
	return frames
}

func parse(f []byte) segment {
	s, end := segment{op: opcode(f[3] & 15), more: f[2]&0x40 == 0, word: be.Uint32(f[4:])}, 2+int(be.Uint16(f))
	if s.tagged() {
		s.offset, s.payload = be.Uint64(f[8:]), f[16:end]
	} else {
		s.msn, s.offset, s.payload = be.Uint32(f[12:]), uint64(be.Uint32(f[16:])), f[20:end]
	}
	return s
}

func words(values ...uint32) (b []byte) {
	for _, v := range values {
		b = be.AppendUint32(b, v)
	}
	return b
}

func pattern(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i%251 + 1)
	}
	return b
}

func write(at uint64, data []byte) segment {
	return segment{op: opWrite, word: sim.Key, offset: sim.Base + at, payload: data}
}

func message(data []byte) segment { return segment{op: opSend, payload: data} }

func read(key, at, length uint32) segment {
	return segment{op: opReadRequest, payload: words(77, 0, 500, length, key, 0, sim.Base+at)}
}

func readResponse(data []byte) segment {
	return segment{op: opReadResponse, word: anySTag, payload: data}
}

func fetchAdd(key, at uint32) segment {
	return segment{op: opAtomicRequest, payload: words(0, 9, key, 0, sim.Base+at, 0, 1, 0, 0, 0, 0, 1<<32-1, 1<<32-1)}
}

func ack(executed, credits uint32) segment {
	return segment{op: opControl, word: kindAck << 24, payload: words(executed, credits)}
}

func termination(cause Cause) segment {
	return segment{op: opTerminate, payload: words(uint32(cause) << 16)}
}

func unfinished(s segment) segment {
	s.more = true
	return s
}

type host struct {
	*sim.Host
	posted  uint32
	watched bool
}

func (h *host) ReceivesPosted() uint32 { return h.posted }
func (h *host) WatchReceives()         { h.watched = true }

// A script owns one end of a connection, and plays its peer frame by frame.
type script struct {
	testing.TB
	*host
	conn   *Conn
	now    mono.Time
	direct bool // input goes to Destination where it can
	placed int  // bytes that did
	unread []byte
	output []segment
	sent   [queues]uint32 // the peer's messages
	nextID uint64
}

func foreign(cfg *Config)  { cfg.Hello = nil }
func listener(cfg *Config) { cfg.Dialer = false }
func small(cfg *Config)    { cfg.SegmentSize = smallFrames }

func reads(n int) func(*Config)      { return func(cfg *Config) { cfg.Reads = n } }
func credits(n uint32) func(*Config) { return func(cfg *Config) { cfg.PeerCredits = n } }

// newEnd returns a dialer whose peer is Verbena, unless adjust says otherwise.
func newEnd(t testing.TB, adjust ...func(*Config)) *script {
	s := &script{TB: t, host: &host{Host: sim.NewHost(memorySize)}, now: mono.Time(time.Hour)}
	cfg := Config{Dialer: true, CRC: true, Reads: 4, Timeout: timeout, Hello: &Hello{Version: 1, GUID: 0x1122334455667788}}
	for _, f := range adjust {
		f(&cfg)
	}
	s.conn = NewConn(s.now, s.host, cfg)
	return s
}

// newScript is newEnd, once the greeting has gone.
func newScript(t testing.TB, adjust ...func(*Config)) *script {
	s := newEnd(t, adjust...)
	s.drain()
	return s
}

// feed gives the connection bytes, as its owner does.
func (s *script) feed(data []byte) {
	for s.direct && len(s.unread) == 0 && len(data) > 0 && s.conn.Destination() != nil {
		dst := s.conn.Destination()
		n := copy(dst, data)
		s.conn.Placed(dst[:n])
		data, s.placed = data[n:], s.placed+n
	}
	s.unread = append(s.unread, data...)
	s.unread = s.unread[:copy(s.unread, s.unread[s.conn.Receive(s.now, s.unread):])]
}

func (s *script) encode(segments ...segment) (stream []byte) {
	for _, seg := range segments {
		if sent := &s.sent[seg.queue()]; !seg.tagged() && seg.msn == 0 {
			if seg.msn = *sent + 1; !seg.more {
				*sent++
			}
		}
		stream = append(stream, seg.encode()...)
	}
	return stream
}

func (s *script) send(segments ...segment) { s.feed(s.encode(segments...)) }

// post posts a signalled operation on the start of the peer's memory.
func (s *script) post(op work.Opcode, buf []byte, flags ...work.Flags) {
	r := work.Request{Op: op, Flags: work.Signaled, RemoteAddr: sim.Base, RKey: sim.Key}
	for _, f := range flags {
		r.Flags |= f
	}
	s.postRequest(r, buf)
}

func (s *script) postRequest(r work.Request, segments ...[]byte) {
	r.ID, s.nextID = s.nextID, s.nextID+1
	s.conn.PostSend(&r, sim.Buffers(segments...), work.Success)
}

func (s *script) postRecv(segments ...[]byte) {
	s.PostRecv(uint64(s.posted), segments...)
	if s.posted++; s.watched {
		s.watched = false
		if s.conn.ReceivePosted(); s.conn.Paused() {
			s.feed(nil)
		}
	}
}

var fillBuffer = make([]byte, MinFill)

// fill returns the bytes of one Fill, which count as sent. They are good until the next.
func (s *script) fill() []byte {
	n := s.conn.Fill(s.now, fillBuffer)
	if n > 0 {
		s.conn.Sent(s.now)
	}
	return fillBuffer[:n]
}

// stream returns all the bytes that are ready.
func (s *script) stream() (b []byte) {
	for empty := 0; s.conn.HasOutput(); {
		data := s.fill()
		if b = append(b, data...); len(data) == 0 {
			if empty++; empty > 1 {
				s.Fatal("HasOutput stays true, and Fill gives nothing")
			}
		}
	}
	return b
}

func (s *script) collect() {
	for _, f := range splitFrames(s.stream()) {
		seg := parse(f)
		if want := seg.encode(); !bytes.Equal(f, want) {
			s.Fatalf("sent a malformed frame:\n%x, want\n%x", f, want)
		}
		s.output = append(s.output, seg)
	}
}

// drain forgets what has been sent, and returns it.
func (s *script) drain() (output []segment) {
	s.collect()
	output, s.output = s.output, nil
	return output
}

// wantOps checks all that has been sent, apart from control messages.
func (s *script) wantOps(why string, ops ...opcode) []segment {
	s.Helper()
	output := slices.DeleteFunc(s.drain(), func(seg segment) bool { return seg.op == opControl })
	if !slices.EqualFunc(output, ops, func(seg segment, op opcode) bool { return seg.op == op }) {
		s.Fatalf("%s: sent %v, want the opcodes %v", why, output, ops)
	}
	return output
}

func (s *script) wantSilence(why string) {
	s.Helper()
	if output := s.drain(); len(output) > 0 {
		s.Fatalf("%s: sent %v, want silence", why, output)
	}
}

func (s *script) wantAck(why string, executed, credits uint32) {
	s.Helper()
	output := s.drain()
	if len(output) != 1 || output[0].word>>24 != kindAck || !bytes.Equal(output[0].payload, words(executed, credits)) {
		s.Fatalf("%s: sent %v, want an acknowledgement of %d messages and %d receives", why, output, executed, credits)
	}
}

func (s *script) wantTerminate(cause Cause) {
	s.Helper()
	output := s.drain()
	if n := len(output); n == 0 || output[n-1].op != opTerminate || Cause(be.Uint16(output[n-1].payload)) != cause {
		s.Fatalf("sent %v, want Terminate for %v", output, cause)
	}
	if !s.conn.Failed() || !s.conn.Finished() || len(s.Failures) != 1 {
		s.Fatalf("after Terminate: failed %v, finished %v, failures %v", s.conn.Failed(), s.conn.Finished(), s.Failures)
	}
}

// wantSends checks all the send queue's completions so far.
func (s *script) wantSends(why string, want ...work.Status) {
	s.Helper()
	s.wantCompletions(why, s.Sends, want)
}

func (s *script) wantReceives(why string, want ...work.Status) {
	s.Helper()
	s.wantCompletions(why, s.Receives, want)
}

func (s *script) wantCompletions(why string, got []work.Completion, want []work.Status) {
	s.Helper()
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		same = got[i].ID == uint64(i) && got[i].Status == want[i]
	}
	if !same {
		s.Fatalf("%s: completed %+v, want %v", why, got, want)
	}
}

func (s *script) wantUntouched() {
	s.Helper()
	if i := slices.IndexFunc(s.Memory, func(b byte) bool { return b != 0 }); i >= 0 {
		s.Fatalf("the region has changed at %d", i)
	}
}

// wait lets d pass in steps, and reports whether the peer became overdue. each runs at every step.
func (s *script) wait(d time.Duration, each func()) (overdue bool) {
	for end := s.now.Add(d); s.now < end && !overdue; {
		s.now = s.now.Add(timeout / 20)
		_, overdue = s.conn.CheckAlive(s.now)
		each()
	}
	return overdue
}
