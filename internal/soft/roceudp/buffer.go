package roceudp

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

const (
	// arrivalOverhead is about what Linux takes from a socket's buffer for an arrival, beyond its bytes.
	arrivalOverhead = 1280
	// Asking for drops takes a system call. A full buffer makes a long run of reads that all find
	// something, so it is done only that far into one, or a quarter of the buffer if that is less.
	readBetweenChecks = 128 << 10
	// A Verbena peer that offers less than this window was not granted the buffer that it asked for.
	leastFullWindow = maxWindow / 2
)

// A bufferWatch looks for overflows of a socket's receive buffer.
type bufferWatch struct {
	congestion.SocketQueue
	state        congestion.SocketState // at the latest read
	read         int                    // since the last check or empty read
	latestRead   int
	undrained    int // the most that is still to be read of what was queued at an overflow
	foreignConns int // whose peer is not Verbena, and so may have no window
}

// bufferWarnings makes a device warn once of its own socket buffers, and once of its peers'.
type bufferWarnings struct{ own, peer atomic.Bool }

// checkBuffer follows each read. Only peers without a window need to hear of congestion, and only a
// buffer that the system has limited is worth a warning.
func (s *Socket) checkBuffer(now mono.Time, arrivals []udp.Arrival) {
	w := &s.buffer
	w.state = congestion.Uncongested
	if len(arrivals) == 0 || w.foreignConns == 0 && (!s.caps.BufferLimited || s.port.table.warned.own.Load()) {
		w.read, w.undrained = 0, 0
		return
	}
	w.undrained -= w.latestRead
	w.latestRead = 0
	for i := range arrivals {
		w.latestRead += len(arrivals[i].Data) + arrivalOverhead
	}
	w.read += w.latestRead
	if w.read >= min(readBetweenChecks, w.Size/4) || w.Alert(now) && len(arrivals) > 1 {
		queued, drops := s.udp.ReceiveQueue()
		if w.state, w.read = w.Observe(now, queued, w.read, drops), 0; w.state == congestion.Overflowing {
			w.undrained = 2 * w.Size // arrivalOverhead may overstate what each takes
		}
	}
}

// congested handles a packet for c that was read while the socket's queue was long, or had been full.
func (s *Socket) congested(now mono.Time, c *conn, p *wire.Packet) {
	if !c.toVerbena() && s.buffer.undrained > 0 {
		c.Overflowed(now, p)
	}
	if !c.toVerbena() && s.buffer.state != congestion.Uncongested {
		c.Congested(now, p, s.buffer.state)
	}
	if s.buffer.state == congestion.Overflowing && s.caps.BufferLimited && c.path.Warn != nil && !s.port.table.warned.own.Swap(true) {
		c.warnOfBuffer(fmt.Sprintf("packets were dropped, because the system limits this machine's socket buffer to %d KiB", s.caps.ReceiveBuffer/2>>10), "here")
	}
}

// checkWindow warns if c's path could carry more than a limited socket buffer allows.
func (s *Socket) checkWindow(c *conn) {
	window, rtt := c.shared.WindowLimit()
	if window == 0 || c.shared.windowChecked || c.path.Warn == nil {
		return
	}
	c.shared.windowChecked = true
	own := s.caps.BufferLimited && s.Extension.Window < maxWindow && (c.toVerbena() || window == s.Extension.Window)
	peer := c.toVerbena() && c.path.Peer.Window < leastFullWindow
	var where []string
	warned := &s.port.table.warned.peer
	if own {
		where, warned = append(where, "here"), &s.port.table.warned.own
	}
	if peer {
		where = append(where, "on "+c.route.Remote.Addr().String())
	}
	if len(where) > 0 && !warned.Swap(true) {
		c.warnOfBuffer(fmt.Sprintf("a small socket buffer allows only %d KiB in flight, which is at most %.0f Mb/s over the round trip of %v to %v",
			window>>10, float64(8*window)/1e6/rtt.Seconds(), rtt.Round(100*time.Microsecond), c.route.Remote.Addr()), strings.Join(where, " and "))
	}
}

// warnOfBuffer does not wait for Warn, which may block or call the library.
func (c *conn) warnOfBuffer(problem, where string) {
	go c.path.Warn(fmt.Sprintf("%s; to raise it, run this %s and start again: sudo sysctl -w net.core.rmem_max=%d net.core.wmem_max=%[3]d",
		problem, where, udp.DefaultBuffer))
}
