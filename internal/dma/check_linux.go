package dma

import (
	"bufio"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"
)

// A span is a range of addresses.
type span struct{ start, end uintptr }

func (s span) holds(other span) bool { return s.start <= other.start && other.end <= s.end }

// goHeap is a mapping that was seen to be Go's heap. Go never unmaps that, so most
// buffers need no look at the list of mappings. The span itself is on the heap.
var goHeap atomic.Pointer[span]

// Usable reports whether all of p, which is not empty, can be read now, and with write
// also written. Unlike pinning, it neither brings the pages in nor makes them dirty.
func Usable(p []byte, write bool) bool {
	start := uintptr(unsafe.Pointer(&p[0]))
	rest := span{start, start + uintptr(len(p))}
	if heap := goHeap.Load(); heap != nil && heap.holds(rest) {
		return true
	}
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return endsUsable(p, write)
	}
	defer maps.Close()
	heap := new(span)
	onHeap := uintptr(unsafe.Pointer(heap))
	for lines := bufio.NewScanner(maps); rest.start < rest.end && lines.Scan(); {
		mapping, rights := parseMapping(lines.Text())
		if mapping.holds(span{onHeap, onHeap + 1}) {
			*heap = mapping
			goHeap.Store(heap)
			onHeap = 0
		}
		if mapping.end <= rest.start {
			continue
		}
		// A file that is shorter than its mapping shows only when the end is read.
		end := min(mapping.end, rest.end)
		if mapping.start > rest.start || write && !strings.Contains(rights, "w") || !Readable(p[rest.start-start:end-start]) {
			return false
		}
		rest.start = end
	}
	return rest.start == rest.end
}

// parseMapping reads a line such as "7f00-7f80 rw-p ...". See proc_pid_maps(5).
func parseMapping(line string) (mapping span, rights string) {
	from, line, _ := strings.Cut(line, "-")
	to, line, _ := strings.Cut(line, " ")
	rights, _, _ = strings.Cut(line, " ")
	start, _ := strconv.ParseUint(from, 16, 64)
	end, _ := strconv.ParseUint(to, 16, 64)
	return span{uintptr(start), uintptr(end)}, rights
}
