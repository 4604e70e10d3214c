package soft

import (
	"fmt"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
)

// A Step is something that has happened to a Call.
type Step uint8

// The last three each end the Call.
const (
	CallAnswered    Step = iota // the listener has accepted; Confirm or Reject
	CallEstablished             // the dialer has confirmed
	CallRejected
	CallUnreachable
	CallDisconnected
)

// A Notice tells of a Step.
type Notice struct {
	Step Step
	// Peer is the listener's Offer if CallAnswered, and only private data if CallRejected.
	Peer   Offer
	Reason Reason // if CallRejected
	// Err explains a dial that failed. It wraps provider.ErrTimeout if the peer did not
	// confirm an acceptance or a disconnection.
	Err error
}

// advance repeats what is due, gives notice of the state, and sets the timer.
func (c *Call) advance() {
	if c.h == nil || c.notify == nil {
		return
	}
	conn, now := c.h.conn, mono.Now()
	conn.Expire(now)
	if conn.State() == cm.Accepted && now >= c.giveUpAt {
		conn.Disconnect(now)
	}
	if before := c.reported; conn.State() != before {
		c.reported = conn.State()
		c.report(before, conn)
	}
	if deadline := conn.Deadline(); deadline != mono.Never {
		c.advanceIn(deadline.Sub(now))
	}
}

func (c *Call) advanceIn(wait time.Duration) {
	if c.timer != nil {
		c.timer.Reset(wait)
		return
	}
	c.timer = time.AfterFunc(wait, func() {
		c.manager.mu.Lock()
		defer c.manager.mu.Unlock()
		c.advance()
	})
}

func (c *Call) report(before cm.State, conn *cm.Conn) {
	switch state, ending := conn.State(), conn.Ending(); {
	case state == cm.Established && before == cm.Accepted:
		c.notify(Notice{Step: CallEstablished})
	case state != cm.Closed:
	case ending == cm.Rejected:
		c.notify(Notice{Step: CallRejected, Reason: conn.Peer.Reason, Peer: Offer{PrivateData: conn.Peer.PrivateData}})
	case ending == cm.Unconfirmed:
		c.notify(Notice{Step: CallDisconnected, Err: fmt.Errorf("%w: it did not confirm the disconnection", provider.ErrTimeout)})
	case ending.ByPeer(), before == cm.Disconnecting:
		c.notify(Notice{Step: CallDisconnected})
	case before == cm.Accepted:
		c.notify(Notice{Step: CallUnreachable, Err: provider.ErrUnconfirmed})
	}
}
