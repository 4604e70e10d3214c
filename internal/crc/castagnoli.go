package crc

import "hash/crc32"

var castagnoliTable = crc32.MakeTable(crc32.Castagnoli)

// Castagnoli returns the CRC-32C sum continued over p.
func Castagnoli(sum uint32, p []byte) uint32 { return castagnoli(sum, p) }

// CopyCastagnoli copies src to the start of dst, and returns sum continued over the copy.
// That holds even if src changes meanwhile. The two must not overlap.
func CopyCastagnoli(sum uint32, dst, src []byte) uint32 {
	return copyCastagnoli(sum, dst[:len(src)], src)
}
