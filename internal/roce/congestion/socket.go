package congestion

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

// A SocketState is what a socket's receive queue says of its senders.
type SocketState uint8

// The states, from good to bad.
const (
	Uncongested SocketState = iota
	Backlogged              // it has overflowed lately, and is more than a quarter full
	Overflowing             // it has dropped packets since the last look
)

// overflowMemory is for how long after an overflow a long queue counts as congestion. Without one,
// the senders' bursts are known to fit.
const overflowMemory = 10 * time.Second

// A SocketQueue makes a congestion point of a socket's receive queue, which marks nothing. Drops
// alone would tell senders too late: with go-back-N, each wastes all that the queue holds.
type SocketQueue struct {
	// Size is the socket's buffer, in bytes.
	Size int

	drops      uint64
	alertUntil mono.Time
}

// Alert reports whether the socket has overflowed lately, so that Observe should follow each read.
func (q *SocketQueue) Alert(now mono.Time) bool { return now < q.alertUntil }

// Observe takes the bytes of the buffer that are in use, those read since the last call, and the
// total of drops. Linux counts a bad checksum as a drop too, so the buffer must have been well filled.
func (q *SocketQueue) Observe(now mono.Time, queued, read int, drops uint64) SocketState {
	dropped := drops != q.drops
	switch q.drops = drops; {
	case dropped && queued+read > q.Size/2:
		q.alertUntil = now.Add(overflowMemory)
		return Overflowing
	case q.Alert(now) && queued > q.Size/4:
		return Backlogged
	}
	return Uncongested
}
