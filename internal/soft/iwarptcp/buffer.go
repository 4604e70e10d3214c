package iwarptcp

import (
	"math/bits"
	"sync"

	"github.com/verbena-rdma/verbena/internal/iwarp"
)

// scratchSize is the most bytes in one system call: four messages of 64 KiB with their framing,
// and still within a core's cache.
const scratchSize = max(4<<16+4<<10, iwarp.MinFill)

// A scratch is a shard's one large buffer for a direction. Its streams use it in turn, so an idle
// one has no buffer.
type scratch struct {
	data *[scratchSize]byte
	user *buffer // whose bytes may be in it
}

// A buffer is the bytes that a stream has read and not handled, or framed and not sent. They stay
// in the scratch until another stream needs that, and then move to memory of their own size.
type buffer struct {
	bytes []byte
	own   *[]byte // nil while they are in the scratch
}

var (
	scratches = sync.Pool{New: func() any { return new([scratchSize]byte) }}
	// pools[i] has buffers of 1<<i bytes.
	pools [bits.UintSize]sync.Pool
)

func (s *scratch) whole() []byte {
	if s.data == nil {
		s.data = scratches.Get().(*[scratchSize]byte)
	}
	return s.data[:]
}

// take makes b the scratch's user, with its bytes at the start.
func (s *scratch) take(b *buffer) {
	if other := s.user; other != b && other != nil && len(other.bytes) > 0 {
		other.moveOut()
	}
	n := copy(s.whole(), b.bytes)
	b.release()
	s.user, b.bytes = b, s.data[:n]
}

// room returns the free space behind b's bytes. It is enough for the rest of any frame.
func (s *scratch) room(b *buffer) []byte {
	if s.user != b || len(b.bytes) == 0 || cap(b.bytes) < 2*iwarp.MaxFrame {
		s.take(b)
	}
	return b.bytes[len(b.bytes):cap(b.bytes)]
}

// forget drops b's bytes.
func (s *scratch) forget(b *buffer) {
	if b.release(); s.user == b {
		s.user = nil
	}
}

func (s *scratch) close() {
	if s.data != nil {
		scratches.Put(s.data)
	}
	*s = scratch{}
}

func (b *buffer) moveOut() {
	class := bits.Len(uint(len(b.bytes) - 1))
	own, _ := pools[class].Get().(*[]byte)
	if own == nil {
		own = new(make([]byte, 1<<class))
	}
	b.own, b.bytes = own, (*own)[:copy(*own, b.bytes)]
}

// drop removes the first n bytes.
func (b *buffer) drop(n int) {
	if b.bytes = b.bytes[n:]; len(b.bytes) == 0 {
		b.release()
	}
}

func (b *buffer) release() {
	if b.own != nil {
		pools[bits.Len(uint(len(*b.own)-1))].Put(b.own)
	}
	*b = buffer{}
}
