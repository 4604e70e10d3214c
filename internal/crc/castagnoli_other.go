//go:build !amd64

package crc

import "hash/crc32"

func castagnoli(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoliTable, p) }

func copyCastagnoli(sum uint32, dst, src []byte) uint32 {
	copy(dst, src)
	return castagnoli(sum, dst)
}
