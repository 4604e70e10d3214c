package crc

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestCastagnoliMatchesTheLibrary(t *testing.T) {
	const everyLength, longest, margin = 3000, 70_000, 64
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	from, blank := make([]byte, margin+longest), make([]byte, longest+2*margin)
	_, _ = source.Read(from)
	_, _ = source.Read(blank)
	for n := range everyLength + 100 {
		if n >= everyLength {
			n = random.IntN(longest)
		}
		src, start := from[random.IntN(margin):][:n], random.Uint32()
		want := crc32.Update(start, castagnoliTable, src)
		if got := Castagnoli(start, src); got != want {
			t.Fatalf("%d bytes: got %#x, want %#x", n, got, want)
		}
		dst, at := bytes.Clone(blank[:n+2*margin]), random.IntN(margin)
		wantDst := bytes.Clone(dst)
		copy(wantDst[at:], src)
		if got := CopyCastagnoli(start, dst[at:], src); got != want {
			t.Fatalf("%d bytes copied: got %#x, want %#x", n, got, want)
		}
		if !bytes.Equal(dst, wantDst) {
			t.Fatalf("%d bytes: the copy or its surroundings are wrong", n)
		}
	}
}

// scribble changes every byte of p. It races on purpose.
//
//go:norace
func scribble(p []byte) {
	for i := range p {
		p[i]++
	}
}

func TestCopyCastagnoliSumsTheCopyOfAChangingSource(t *testing.T) {
	for _, size := range []int{63, 447, 1428} {
		dst, src := make([]byte, size), make([]byte, size)
		done := make(chan struct{})
		go func() {
			defer close(done)
			for range 4_000_000 / size {
				scribble(src)
			}
		}()
		for changing := true; changing; {
			if got, want := CopyCastagnoli(0, dst, src), crc32.Checksum(dst, castagnoliTable); got != want {
				t.Fatalf("%d bytes: got %#x, but the copy has %#x", size, got, want)
			}
			select {
			case <-done:
				changing = false
			default:
			}
		}
	}
}

func BenchmarkCastagnoli(b *testing.B) {
	for _, size := range []int{16, 64, 100, 256, 1024, 1428, 5000, 16384, 65472} {
		dst, src := make([]byte, size+2066)[2066:], make([]byte, size+4)[4:] // neither is aligned
		run := func(name string, loop func(b *testing.B)) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				loop(b)
			})
		}
		run("sum/ours", func(b *testing.B) {
			for b.Loop() {
				Castagnoli(0, src)
			}
		})
		run("sum/library", func(b *testing.B) {
			for b.Loop() {
				crc32.Update(0, castagnoliTable, src)
			}
		})
		run("copy/ours", func(b *testing.B) {
			for b.Loop() {
				CopyCastagnoli(0, dst, src)
			}
		})
		run("copy/library", func(b *testing.B) {
			for b.Loop() {
				crc32.Update(0, castagnoliTable, dst[:copy(dst, src)])
			}
		})
	}
}
