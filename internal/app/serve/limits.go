package serve

import (
	"fmt"
	"sync"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/memlimit"
)

// Limits bound what clients can take.
type Limits struct {
	Connections int
	Size        size.Bytes // of one request for memory
	Memory      size.Bytes // of all connections together; less if the process may not have that much
}

// DefaultLimits lie above real use: 10,000 connections, or messages of 1 GiB both ways.
var DefaultLimits = Limits{Connections: 16384, Size: 4 * size.GiB, Memory: 8 * size.GiB}

// ConnectionOverhead is counted against Limits.Memory for each connection: its
// message pools (80 KiB), queues and goroutine.
const ConnectionOverhead size.Bytes = 128 * size.KiB

// refusef returns an error that reaches the client. A rejection has room for 148 bytes.
func refusef(format string, args ...any) error {
	return &verbena.RejectedError{Reason: fmt.Sprintf(format, args...)}
}

// A ledger keeps the clients within the limits.
type ledger struct {
	limits Limits

	mu          sync.Mutex
	connections int
	memory      size.Bytes
	ceiling     *ceiling // nil leaves only the limits
}

// An account is one connection's part of a ledger.
type account struct {
	ledger *ledger
	memory size.Bytes
	closed bool
	// onlyMemory marks one that was not opened for a connection.
	onlyMemory bool
}

func (l *ledger) open() (*account, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connections >= l.limits.Connections {
		return nil, refusef("the server is at its limit of connections (%d); try later, or raise its --max-connections",
			l.limits.Connections)
	}
	a := &account{ledger: l}
	if err := a.charge(ConnectionOverhead); err != nil {
		return nil, err
	}
	l.connections++
	return a, nil
}

// reserve sets memory aside until the account is closed.
func (a *account) reserve(bytes int64) error {
	l, amount := a.ledger, size.Bytes(bytes)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case a.closed:
		return verbena.ErrClosed
	case amount < 0:
		return refusef("a request for %d bytes makes no sense", bytes)
	case amount > l.limits.Size:
		return refusef("a request for %v is above the server's limit of %v; ask for less, or raise its --max-size",
			amount, l.limits.Size)
	}
	return a.charge(amount)
}

func (a *account) charge(amount size.Bytes) error {
	l := a.ledger
	if free := l.limits.Memory - l.memory; amount > free {
		return refusef("this needs %s of memory, and the server has %s left of %s; try later, or raise its --max-memory",
			amount.Rounded(), free.Rounded(), l.limits.Memory.Rounded())
	}
	if err := l.ceiling.check(l.memory, amount); err != nil {
		return err
	}
	l.memory += amount
	a.memory += amount
	return nil
}

func (a *account) close() {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.closed {
		return
	}
	a.closed = true
	if l.memory -= a.memory; !a.onlyMemory {
		l.connections--
		memlimit.Release(int(ConnectionOverhead)) // its queues, which are no region
	}
}
