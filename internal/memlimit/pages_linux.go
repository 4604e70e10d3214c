package memlimit

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// DropZeroPages returns the whole pages of a zeroed buffer to the system until they
// are used. Go brings them all in when it zeroes memory that it has used before.
func DropZeroPages(buf []byte) {
	if pages := wholePages(buf); len(pages) > 0 {
		_ = unix.Madvise(pages, unix.MADV_DONTNEED) // only a saving
	}
}

// untouched returns how many of buf's bytes are not in memory yet.
func untouched(buf []byte) (bytes int64) {
	var resident [4096]byte
	page := os.Getpagesize()
	for rest := wholePages(buf); len(rest) > 0; {
		n := min(len(rest)/page, len(resident))
		_, _, errno := unix.Syscall(unix.SYS_MINCORE,
			uintptr(unsafe.Pointer(&rest[0])), uintptr(n*page), uintptr(unsafe.Pointer(&resident)))
		for _, state := range resident[:n] {
			if errno == 0 && state&1 == 0 {
				bytes += int64(page)
			}
		}
		rest = rest[n*page:]
	}
	return bytes
}

func wholePages(buf []byte) []byte {
	page := os.Getpagesize()
	buf = buf[min(len(buf), int(-uintptr(unsafe.Pointer(unsafe.SliceData(buf)))%uintptr(page))):]
	return buf[:len(buf)/page*page]
}
