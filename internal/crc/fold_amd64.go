package crc

import (
	"hash/crc32"
	"math"

	"golang.org/x/sys/cpu"
)

// maxFold is the longest input for fold. It multiplies 256 bits at a time where
// hash/crc32 does 128, but with AVX-512 that does 512, and wins on long inputs.
var maxFold = func() int {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasPCLMULQDQ:
		return 0
	case !hasWideMultiply():
		return 128 // up to here it needs no wide multiply, and saves hash/crc32's set-up
	case cpu.X86.HasAVX512VPCLMULQDQ:
		return 2047
	}
	return math.MaxInt
}()

// factors move 16 bytes forward by 128, 64, 32 and 16 bytes without changing their CRC.
type factors [4][2]uint64

var ieeeFactors = factorsOf(crc32.IEEE)

func factorsOf(poly uint32) factors {
	return factors{factorsFor(poly, 128), factorsFor(poly, 64), factorsFor(poly, 32), factorsFor(poly, 16)}
}

// factorsFor returns the multipliers for the earlier and the later half of 16
// bytes. A carry-less product of bit-reflected numbers comes out one bit short.
func factorsFor(poly uint32, distance int) [2]uint64 {
	power := func(n int) uint64 {
		p := uint32(1 << 31)
		for range n {
			p = p>>1 ^ p&1*poly
		}
		return uint64(p) << 1
	}
	return [2]uint64{power(8*distance + 32), power(8*distance - 32)}
}

// fold continues crc over p, which is whole words and at least 32 bytes.
func fold(crc uint32, p []byte) uint32 {
	early, late := foldBlocks(^crc, p, &ieeeFactors)
	return ^(term(uint32(early), 12) ^ term(uint32(early>>32), 8) ^ term(uint32(late), 4) ^ term(uint32(late>>32), 0))
}

// foldBlocks returns 16 bytes whose CRC state from zero is that of p from state.
//
//go:noescape
func foldBlocks(state uint32, p []byte, by *factors) (early, late uint64)
