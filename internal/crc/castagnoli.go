package crc

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Castagnoli returns the CRC-32C sum continued over p.
func Castagnoli(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoli, p) }

// CopyCastagnoli copies src to the start of dst, and returns sum continued over the copy.
// That holds even if src changes meanwhile.
func CopyCastagnoli(sum uint32, dst, src []byte) uint32 {
	return Castagnoli(sum, dst[:copy(dst[:len(src)], src)])
}
