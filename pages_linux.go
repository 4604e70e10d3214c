package verbena

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dropZeroPages returns the whole pages of a zeroed buffer to the system until they
// are used. Go brings them all in when it zeroes memory that it has used before.
func dropZeroPages(buf []byte) {
	page := os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % uintptr(page))
	if whole := (len(buf) - skip) / page * page; whole > 0 {
		_ = unix.Madvise(buf[skip:skip+whole], unix.MADV_DONTNEED) // only a saving
	}
}
