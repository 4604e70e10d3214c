package dma

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"
)

var placers = map[string]func(dst, src []byte){"native": place, "portable": placeAtomically}

func TestPlaceCopiesExactly(t *testing.T) {
	src := make([]byte, 400)
	for i := range src {
		src[i] = byte(1 + i%251)
	}
	for name, place := range placers {
		for offset := range 40 {
			for size := range 330 {
				got, want := bytes.Repeat([]byte{0xff}, 400), bytes.Repeat([]byte{0xff}, 400)
				from := src[size%7:][:size]
				place(got[offset:][:size], from)
				if copy(want[offset:], from); !bytes.Equal(got, want) {
					t.Fatalf("%s: %d bytes at offset %d gave %v", name, size, offset, got)
				}
			}
		}
	}
}

// Each round writes its number to both halves of every word. A reader that sees a round
// in one word must then see it, or a later one, in every word before.
func TestPlaceIsAscendingAndKeepsWordsWhole(t *testing.T) {
	if runtime.GOMAXPROCS(0) == 1 {
		t.Skip("one processor always sees its own stores in order")
	}
	const rounds = 20_000
	for name, place := range placers {
		for _, count := range []int{5, 64, 200, 512} {
			words, src := make([]uint64, count+1)[1:], make([]byte, 8*count)
			dst := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), len(src))
			var writer sync.WaitGroup
			writer.Go(func() {
				for round := uint64(1); round <= rounds/uint64(1+count/50); round++ {
					for i := range count {
						binary.NativeEndian.PutUint64(src[8*i:], round<<32|round)
					}
					place(dst, src)
				}
			})
			for i := 0; atomic.LoadUint64(&words[count-1])>>32 < rounds/uint64(1+count/50); i++ {
				at := count - 1 - i%(count-1)
				later := atomic.LoadUint64(&words[at])
				if earlier := atomic.LoadUint64(&words[i%at]); earlier < later || uint32(later) != uint32(later>>32) {
					t.Errorf("%s: word %d of %d was %#x, and then word %d was %#x", name, at, count, later, i%at, earlier)
					break
				}
			}
			writer.Wait()
		}
	}
}

func BenchmarkPlace(b *testing.B) {
	for name, size := range map[string]int{"64": 64, "1024": 1024, "4096": 4096} {
		for where, span := range map[string]int{"cached": size, "streaming": 256 << 20} {
			dst, src := make([]byte, span), make([]byte, size+12)[12:] // behind a header, as in a packet
			clear(dst)
			for how, move := range map[string]func(dst, src []byte) bool{
				"Place": Place, "copy": func(dst, src []byte) bool { return copy(dst, src) > 0 },
			} {
				b.Run(name+"/"+where+"/"+how, func(b *testing.B) {
					for at := 0; b.Loop(); at = (at + size) & (span - 1) {
						move(dst[at:], src)
					}
				})
			}
		}
	}
}
