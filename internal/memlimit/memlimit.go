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
	least := tightest{math.MaxInt64, "the address space"}
	least.askSystem()
	return least.bytes, least.name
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
