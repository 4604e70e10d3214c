// Package crc computes two of hash/crc32's sums, faster on amd64. They are the
// largest single cost of the soft data path.
//
// [Update] is the IEEE CRC-32 for RoCE packets: a few words of headers, then a
// power of two of payload. [Castagnoli] is the CRC-32C for iWARP frames of any
// length, and [CopyCastagnoli] copies a frame and sums it in one pass.
package crc

import (
	"encoding/binary"
	"hash/crc32"
)

// tables[i][b] is the CRC state after byte b and then i zero bytes.
var tables = func() (t [16][256]uint32) {
	t[0] = *crc32.IEEETable
	for i := 1; i < len(t); i++ {
		for b, state := range t[i-1] {
			t[i][b] = crc32.IEEETable[byte(state)] ^ state>>8
		}
	}
	return t
}()

// Update returns crc continued over p.
func Update(crc uint32, p []byte) uint32 {
	const block, libraryMin = 16, 64
	switch {
	case len(p)%4 != 0:
	case len(p) < 2*block:
		return Words(crc, p)
	case len(p) <= maxFold:
		return fold(crc, p)
	case len(p) >= libraryMin: // which is quick for whole blocks, and takes the rest a byte at a time
		odd := len(p) % block
		crc, p = Words(crc, p[:odd]), p[odd:]
	}
	return crc32.Update(crc, crc32.IEEETable, p)
}

// Words is Update for a few whole 32-bit words. It does not move p to the heap.
func Words(crc uint32, p []byte) uint32 {
	state := ^crc
	for ; len(p) >= 4; p = p[4:] {
		state = term(state^binary.LittleEndian.Uint32(p), 0)
	}
	return ^state
}

// term returns what word adds to the CRC state when that many bytes follow it.
func term(word uint32, following int) uint32 {
	t := tables[following:]
	return t[3][byte(word)] ^ t[2][byte(word>>8)] ^ t[1][byte(word>>16)] ^ t[0][word>>24]
}
