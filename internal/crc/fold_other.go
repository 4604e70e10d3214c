//go:build !amd64

package crc

import "hash/crc32"

const maxFold = 0

func fold(crc uint32, p []byte) uint32 { return crc32.Update(crc, crc32.IEEETable, p) }
