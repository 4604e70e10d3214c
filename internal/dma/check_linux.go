package dma

import (
	"bufio"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A span is a range of addresses.
type span struct{ start, end uintptr }

func (s span) holds(other span) bool { return s.start <= other.start && other.end <= s.end }

type mapping struct {
	span
	writable bool
}

// goHeap is a mapping that was seen to be Go's heap. Go never unmaps that, so most
// buffers need no look at the list of mappings. The span itself is on the heap.
var goHeap atomic.Pointer[span]

// Usable reports whether all of p, which is not empty, can be read now, and with write
// also written. Unlike pinning, it neither brings the pages in nor makes them dirty.
func Usable(p []byte, write bool) bool {
	start := uintptr(unsafe.Pointer(&p[0]))
	if heap := goHeap.Load(); heap != nil && heap.holds(span{start, start + uintptr(len(p))}) {
		return true
	}
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return endsUsable(p, write)
	}
	defer maps.Close()
	if first, ok := query(maps, start); ok {
		return usableIn(queried(maps, first), p, write)
	}
	return usableIn(listed(maps), p, write)
}

// usableIn is Usable, given the mappings in the order of their addresses.
func usableIn(mappings iter.Seq[mapping], p []byte, write bool) bool {
	start := uintptr(unsafe.Pointer(&p[0]))
	rest := span{start, start + uintptr(len(p))}
	heap := new(span)
	onHeap := uintptr(unsafe.Pointer(heap))
	for m := range mappings {
		if m.holds(span{onHeap, onHeap + 1}) {
			*heap = m.span
			goHeap.Store(heap)
			onHeap = 0
		}
		if m.end <= rest.start {
			continue
		}
		// A file that is shorter than its mapping shows only when the end is read.
		end := min(m.end, rest.end)
		if m.start > rest.start || write && !m.writable || !Readable(p[rest.start-start:end-start]) {
			return false
		}
		if rest.start = end; end == rest.end {
			return true
		}
	}
	return false
}

// query returns the mapping at an address, by the ioctl PROCMAP_QUERY of Linux 6.11: see
// linux/fs.h. A process with PyTorch has hundreds of mappings, and listing them is slow.
func query(maps *os.File, address uintptr) (m mapping, ok bool) {
	const procmapQuery, vmaWritable = 0xc0686611, 2
	var q struct {
		size, flags, address       uint64
		vmaStart, vmaEnd, vmaFlags uint64
		_                          [7]uint64
	}
	q.size, q.address = uint64(unsafe.Sizeof(q)), uint64(address)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, maps.Fd(), procmapQuery, uintptr(unsafe.Pointer(&q)))
	return mapping{span{uintptr(q.vmaStart), uintptr(q.vmaEnd)}, q.vmaFlags&vmaWritable != 0}, errno == 0
}

// queried yields first and the mappings that follow it without a gap.
func queried(maps *os.File, first mapping) iter.Seq[mapping] {
	return func(yield func(mapping) bool) {
		for m, ok := first, true; ok && yield(m); {
			m, ok = query(maps, m.end)
		}
	}
}

// listed yields every mapping, from lines such as "7f00-7f80 rw-p ...". See proc_pid_maps(5).
func listed(maps io.Reader) iter.Seq[mapping] {
	return func(yield func(mapping) bool) {
		for lines := bufio.NewScanner(maps); lines.Scan(); {
			from, line, _ := strings.Cut(lines.Text(), "-")
			to, line, _ := strings.Cut(line, " ")
			rights, _, _ := strings.Cut(line, " ")
			start, _ := strconv.ParseUint(from, 16, 64)
			end, _ := strconv.ParseUint(to, 16, 64)
			if !yield(mapping{span{uintptr(start), uintptr(end)}, strings.Contains(rights, "w")}) {
				return
			}
		}
	}
}
