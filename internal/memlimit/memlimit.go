// Package memlimit finds how much more memory this process may take. Go ends a
// process whose heap cannot grow, and Linux kills one that touches more than its
// cgroup allows, so a size that comes from outside must be checked first.
package memlimit

import "math"

// Available returns how many more bytes this process may take, and the limit that
// decides it, as a noun phrase such as "the address-space limit (ulimit -v)".
// Where no limit is known, bytes is [math.MaxInt64].
//
// Memory that is mapped but not yet touched counts only against the limits on
// mappings. Each call asks the system again, which on Linux reads several files.
func Available() (bytes int64, limitedBy string) {
	l := ask()
	l.resident.consider(l.mapped.bytes, l.mapped.name)
	return l.resident.bytes, l.resident.name
}

// limits is the room under each kind of limit.
type limits struct {
	resident tightest // for pages that are touched
	mapped   tightest // for mappings, touched or not
	// heap is how much of mapped Go's heap can really grow by.
	heap tightest
}

func ask() limits {
	none := tightest{math.MaxInt64, "the address space"}
	l := limits{none, none, none}
	l.askSystem()
	return l
}

// Go maps its heap in chunks, and reserves addresses for it in arenas (runtime/malloc.go).
// It also maps its own tables and its threads' stacks, for which runtimeRoom is left.
const (
	heapChunk   = 4 << 20
	heapArena   = 64 << 20
	runtimeRoom = 16 << 20
)

// considerMapped takes a limit on mappings, under which the heap grows by multiples of step.
func (l *limits) considerMapped(room, step int64, name string) {
	l.mapped.consider(room, name)
	l.heap.consider((room-runtimeRoom-room/256)/step*step, name)
}

// tightest is the limit with the least room, of those seen so far.
type tightest struct {
	bytes int64
	name  string
}

func (t *tightest) consider(room int64, name string) {
	if room < t.bytes {
		*t = tightest{max(room, 0), name}
	}
}

const machineMemory = "the machine's available memory"
