package iwarp

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
)

const firstNudge, lastNudge = 10 * time.Millisecond, 3 * time.Second

// siw sends its MPA reply before it listens for frames (siw_accept in siw_cm.c), and those that
// come in between stay unread until more do. So until a listener that is not Verbena has sent
// a frame, its dialer sends empty WRITEs, at growing intervals.
type nudge struct {
	delay time.Duration // zero once that is over
	at    mono.Time
	due   bool
}

// Nudge runs that timer, and returns when to call it again. An earlier call does no harm.
func (c *Conn) Nudge(now mono.Time) mono.Time {
	n := &c.nudge
	if n.delay == 0 || n.delay > lastNudge || c.Stats.FramesReceived > 0 {
		return mono.Never
	}
	if now >= n.at {
		n.delay *= 2
		n.at, n.due = now.Add(n.delay), true
	}
	return n.at
}

// fillNudge leaves out one that would fall inside a message, whose next frames do as well.
func (c *Conn) fillNudge() {
	if c.nudge.due && c.req.offset == 0 {
		c.fillEmptyWrite()
	}
	c.nudge.due = false
}
