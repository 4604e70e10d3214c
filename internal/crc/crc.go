// Package crc computes the same CRC-32 as hash/crc32's IEEE table, faster for
// RoCE packets: a few words of headers, then a power of two of payload. The
// ICRC is the largest single cost of the soft data path.
package crc

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	// hash/crc32 is quick for whole blocks from this size up, and takes the rest a byte at a time.
	libraryBlock, libraryMin = 16, 64
	foldBlock                = 128
)

// wordTables[i][b] is the CRC state after byte b and then i zero bytes.
var wordTables = func() (tables [4][256]uint32) {
	tables[0] = *crc32.IEEETable
	for i := 1; i < len(tables); i++ {
		for b, state := range tables[i-1] {
			tables[i][b] = crc32.IEEETable[byte(state)] ^ state>>8
		}
	}
	return tables
}()

// Update returns crc continued over p.
func Update(crc uint32, p []byte) uint32 {
	if canFold && len(p) >= foldBlock {
		head := len(p) % foldBlock
		return fold(updateShort(crc, p[:head]), p[head:])
	}
	return updateShort(crc, p)
}

// updateShort takes the odd part first, so that what is left is whole blocks.
func updateShort(crc uint32, p []byte) uint32 {
	odd := len(p)
	if odd >= libraryMin {
		odd %= libraryBlock
	}
	odd &^= 3
	if crc = Words(crc, p[:odd]); odd == len(p) {
		return crc
	}
	return crc32.Update(crc, crc32.IEEETable, p[odd:])
}

// Words is Update for a few whole 32-bit words. It does not move p to the heap.
func Words(crc uint32, p []byte) uint32 {
	state := ^crc
	for ; len(p) >= 4; p = p[4:] {
		state = addWord(state, binary.LittleEndian.Uint32(p))
	}
	return ^state
}

func addWord(state, word uint32) uint32 {
	state ^= word
	t := &wordTables
	return t[3][byte(state)] ^ t[2][byte(state>>8)] ^ t[1][byte(state>>16)] ^ t[0][state>>24]
}
