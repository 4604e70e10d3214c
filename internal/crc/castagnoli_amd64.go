package crc

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// The assembly reads these. Each feature counts only with those before it.
var (
	useCRC32        = cpu.X86.HasSSE42
	useMultiply     = cpu.X86.HasAVX && cpu.X86.HasPCLMULQDQ
	useBothUnits    = !isFirstZen()
	useWideMultiply = cpu.X86.HasAVX2 && hasWideMultiply()
)

var castagnoliFactors = factorsOf(crc32.Castagnoli) //nolint:unused // the assembly reads it

// minMultiply is the shortest input that is folded, and at least 64.
var minMultiply = func() int { //nolint:unused // the assembly reads it
	if isFirstZen() { // where each CRC32 takes three cycles
		return 64
	}
	return 128
}()

//go:noescape
func castagnoli(sum uint32, p []byte) uint32

// copyCastagnoli needs dst and src to have the same length.
//
//go:noescape
func copyCastagnoli(sum uint32, dst, src []byte) uint32

// castagnoliByTable is where castagnoli jumps without the CRC32 instruction.
// A call of hash/crc32 would let p escape, which castagnoli promises not to do.
//
//nolint:unused // the assembly calls it
func castagnoliByTable(sum uint32, p []byte) uint32 {
	state := ^sum
	for _, b := range p {
		state = castagnoliTable[byte(state)^b] ^ state>>8
	}
	return ^state
}

// copyCastagnoliByTable is the same for copyCastagnoli.
//
//nolint:unused // the assembly calls it
func copyCastagnoliByTable(sum uint32, dst, src []byte) uint32 {
	copy(dst, src)
	return castagnoliByTable(sum, dst)
}
