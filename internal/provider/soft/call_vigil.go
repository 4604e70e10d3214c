package soft

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// When a process is killed its kernel disconnects for it, and programs count on that.
// Nobody does so for a Verbena process, so Calls look for themselves. A peer is gone
// if it misses a ping and its port is closed. Silence alone may be a debugger, and a
// closed port alone a firewall that admits only the connection's own socket.

const vigilInterval = 500 * time.Millisecond

// keepVigil is called with the lock held.
func (m *manager) keepVigil() {
	if m.vigil == nil && len(m.calls) > 0 {
		m.vigil = time.AfterFunc(vigilInterval, m.checkPeers)
	}
}

// checkPeers pings one Call for each peer socket.
func (m *manager) checkPeers() {
	m.mu.Lock()
	defer m.mu.Unlock()
	chosen := make(map[netip.AddrPort]*Call)
	for _, c := range m.calls {
		remote := c.h.route.remote
		if c.peer.Extension.Present() && c.h.conn.State() == cm.Established && (chosen[remote] == nil || c.pinged) {
			chosen[remote] = c
		}
	}
	for remote, c := range chosen {
		if c.pinged {
			go m.knockFor(c, remote)
		}
		c.pinged = true
		c.h.conn.Ping()
	}
	m.vigil = nil
	m.keepVigil()
}

func (m *manager) knockFor(silent *Call, remote netip.AddrPort) {
	ctx, cancel := context.WithTimeout(context.Background(), vigilInterval/2)
	defer cancel()
	if !errors.Is(udp.Knock(ctx, remote, 0), udp.ErrRefused) {
		return
	}
	<-ctx.Done() // the ping that went with the knock may yet be answered
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.calls {
		if silent.pinged && c.h.route.remote == remote && c.peer.GUID == silent.peer.GUID {
			c.h.conn.Lose(cm.Exited)
			c.advance()
		}
	}
}
