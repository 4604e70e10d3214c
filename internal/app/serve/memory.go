package serve

import (
	"runtime/debug"

	"github.com/verbena-rdma/verbena/internal/app/size"
)

// ownMemory is room for the program itself, beside what its clients have.
const ownMemory = 64 * size.MiB

// A ceiling is how much memory the system lets clients have together. Each large
// buffer is also checked as it is allocated, but small ones add up, and a cgroup does
// not count a buffer until the client fills it.
//
// It never falls. What is available leaves out what clients hold now, and under a limit
// on mappings even what they once held, which Go keeps for reuse.
type ceiling struct {
	available func() (bytes int64, limitedBy string)
	// onRise is told how much the whole process may then take.
	onRise func(size.Bytes)

	bytes     size.Bytes
	limitedBy string
}

// measure asks the system. It keeps a margin, as the ledger's figures are estimates.
func (c *ceiling) measure() {
	available, limitedBy := c.available()
	margin := size.Bytes(min(available/4, ownMemory+available/16))
	if bytes := size.Bytes(available) - margin; bytes >= c.bytes {
		c.bytes, c.limitedBy = bytes, limitedBy
		c.onRise(bytes + margin/2)
	}
}

// check refuses an amount that does not fit beside what is taken. A nil ceiling has room for all.
func (c *ceiling) check(taken, amount size.Bytes) error {
	if c == nil || amount <= c.bytes-taken {
		return nil
	}
	if c.measure(); amount <= c.bytes-taken { // the limit was raised, or another program has ended
		return nil
	}
	return refusef("this needs %s, and the server has %s left; ask for less, or give it more memory: it is held to %s",
		amount.Rounded(), (c.bytes - taken).Rounded(), c.limitedBy)
}

// environmentLimit is GOMEMLIMIT, if it is set.
var environmentLimit = size.Bytes(debug.SetMemoryLimit(-1))

// tellCollector gives Go's collector the memory limit, for the whole process. Otherwise
// the buffers of clients that have left pile up to twice the limit and more.
func (l Limits) tellCollector(systemLimit size.Bytes) {
	debug.SetMemoryLimit(int64(min(l.Memory, min(systemLimit, environmentLimit)-ownMemory) + ownMemory))
}
