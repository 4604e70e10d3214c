package crc

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestEveryLengthAndAlignmentMatchesTheLibrary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	buf := make([]byte, 4400)
	_, _ = random.Read(buf)
	for n := range 4300 {
		p, start := buf[n%61:][:n], uint32(random.Uint64())
		want := crc32.Update(start, crc32.IEEETable, p)
		if got := Update(start, p); got != want {
			t.Fatalf("%d bytes: got %#x, want %#x", n, got, want)
		}
	}
}

func BenchmarkPacket(b *testing.B) {
	for _, size := range []int{20, 92, 12 + 1024, 12 + 4096} {
		p := make([]byte, size)
		b.Run(fmt.Sprint("ours/", size), func(b *testing.B) {
			for crc := uint32(0); b.Loop(); {
				crc = Update(crc, p)
			}
		})
		b.Run(fmt.Sprint("library/", size), func(b *testing.B) {
			for crc := uint32(0); b.Loop(); {
				crc = crc32.Update(crc, crc32.IEEETable, p)
			}
		})
	}
}
