package memlimit

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"unsafe"
	"weak"
)

const (
	// maxCredit is the most that is allocated between two looks at the limits.
	maxCredit = 64 << 20
	// The untouched part of a buffer of this size counts as taken. Smaller ones are
	// per-connection buffers, of which a program may have thousands and touch few.
	largeBuffer = 32 << 20
)

// budget keeps small allocations from paying for a look at the limits each.
var budget struct {
	sync.Mutex
	credit int64
	large  []buffer
}

// A buffer refers to an allocation without keeping it alive.
type buffer struct {
	first weak.Pointer[byte]
	size  int
}

// Make returns size bytes of zeroed Go memory. Where make would end the process, or
// touching the result would, it returns an error that wraps [syscall.ENOMEM] and
// names the limit.
func Make(size int) ([]byte, error) { return allocate(size, size >= largeBuffer) }

// MakeSparse is [Make] for a buffer of which little is likely to be touched. It must fit
// now, but its untouched part does not count against later ones.
func MakeSparse(size int) ([]byte, error) { return allocate(size, false) }

func allocate(size int, reserve bool) ([]byte, error) {
	budget.Lock()
	if size < largeBuffer && int64(size) <= budget.credit {
		budget.credit -= int64(size)
		budget.Unlock()
		return make([]byte, size), nil
	}
	defer budget.Unlock() // after make, so that the next look sees it
	if admit(int64(size)) != nil {
		debug.FreeOSMemory() // garbage counts against every limit
		if err := admit(int64(size)); err != nil {
			return nil, err
		}
	}
	buf := make([]byte, size)
	if reserve {
		budget.large = append(budget.large, buffer{weak.Make(&buf[0]), size})
	}
	return buf, nil
}

// Check returns Make's error if the process may not take size bytes outside Go's heap. The
// system grants such a mapping, and kills the process only when it is touched.
func Check(size int) error {
	if room, limit := Available(); int64(size)+margin(int64(size)) > room {
		return shortage(limit, room)
	}
	return nil
}

// margin is what an allocation must leave for the program to go on with.
func margin(size int64) int64 { return min(size/16, 256<<20) }

// admit looks at the limits, and renews the credit from what size leaves of them.
func admit(size int64) error {
	budget.credit = 0
	l := ask()
	need := size + margin(size)
	resident := l.resident.bytes - promised(l.resident.bytes-need-8*maxCredit)
	if need > resident {
		return shortage(l.resident.name, resident)
	}
	growth := l.heap.bytes - size - min(size, heapArena)
	if growth < 0 && !fitsFreeHeap(size) {
		return shortage(l.heap.name, l.heap.bytes)
	}
	budget.credit = min(maxCredit, (resident-need)/8, max(growth, 0)/8)
	return nil
}

// promised returns how much the large buffers will still take when they are used. Counting
// pages is slow, so if the buffers fit in ample whole, it returns their whole size.
func promised(ample int64) (bytes int64) {
	budget.large = slices.DeleteFunc(budget.large, func(b buffer) bool { return b.first.Value() == nil })
	for _, b := range budget.large {
		bytes += int64(b.size)
	}
	if bytes <= ample {
		return bytes
	}
	bytes = 0
	for _, b := range budget.large {
		if first := b.first.Value(); first != nil {
			bytes += untouched(unsafe.Slice(first, b.size))
		}
	}
	return bytes
}

func shortage(limit string, room int64) error {
	return fmt.Errorf("%w: %s leaves %d MiB, some of which the program needs to go on; ask for less, or raise that limit",
		syscall.ENOMEM, limit, max(room, 0)>>20)
}
