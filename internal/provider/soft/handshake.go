package soft

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// A handshake is a connection as the manager knows it, from REQ to DREP. The
// manager's lock guards it, and whoever waits on it runs its timer.
type handshake struct {
	manager *manager
	id      uint32
	key     requestKey // of an incoming one
	route   route      // holds a lease
	peer    *peerSocket
	conn    *cm.Conn
	changed chan struct{}
	qp      *queuePair // to fail when the peer disconnects
	call    *Call      // if set, it runs the timer and hears of each message
}

// newHandshake files a handshake with a lease of its own, for the caller to give a cm.Conn.
func (m *manager) newHandshake(r route) *handshake {
	h := &handshake{manager: m, route: r.share(), changed: make(chan struct{}, 1)}
	for h.id == 0 || m.handshakes[h.id] != nil {
		h.id = uint32(random())
	}
	m.handshakes[h.id] = h
	h.peer = m.usePeer(r.remote)
	h.peer.handshakes[h] = struct{}{}
	return h
}

func (m *manager) dial(r route, req wire.Message) *handshake {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.newHandshake(r)
	req.LocalID, req.TransactionID = h.id, random()
	h.conn = cm.Dial(mono.Now(), req, h.route.sendMessage)
	return h
}

func (h *handshake) signal() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

// update passes a change in the connection on to its queue pair, its Call and whoever waits.
func (h *handshake) update() {
	if h.qp != nil && h.conn.State() == cm.Closed && h.conn.Ending().ByPeer() {
		h.qp.abort(explainEnding(h.conn.Ending(), h.route.remote))
	}
	if h.call != nil {
		h.call.advance()
	}
	h.signal()
}

// explainEnding wraps ErrTimeout for a peer that is gone, which would otherwise have timed out.
func explainEnding(ending cm.Ending, peer netip.AddrPort) error {
	switch ending {
	case cm.CutShort:
		return provider.ErrCutShort
	case cm.Forgotten:
		return fmt.Errorf("%w: %s has ended the connection, and its notice was lost; connect again", provider.ErrTimeout, peer)
	case cm.Restarted:
		return fmt.Errorf("%w: the program at %s was restarted, and the new one does not know this connection; "+
			"connect again", provider.ErrTimeout, peer)
	case cm.Exited:
		return fmt.Errorf("%w: the port at %s is closed, so the program there has exited or was restarted; "+
			"connect again", provider.ErrTimeout, peer)
	default:
		return io.EOF
	}
}

// do runs f under the manager's lock, and returns the state after it.
func (h *handshake) do(f func(*cm.Conn)) cm.State {
	h.manager.mu.Lock()
	defer h.manager.mu.Unlock()
	f(h.conn)
	return h.conn.State()
}

// waitWhile repeats unanswered messages until the state changes or ctx ends. If
// each is not nil, it runs under the lock whenever the handshake is signalled.
func (h *handshake) waitWhile(ctx context.Context, state cm.State, each func(*cm.Conn)) error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for h.do(func(c *cm.Conn) {
		if each != nil {
			each(c)
		}
		now := mono.Now()
		c.Expire(now)
		timer.Reset(c.Deadline().Sub(now))
	}) == state {
		select {
		case <-h.changed:
		case <-timer.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// close disconnects and forgets the handshake. It waits for the peer to confirm,
// unless the peer is known to be silent.
func (h *handshake) close(peerSilent bool) {
	if h.do(func(c *cm.Conn) { c.Disconnect(mono.Now()) }) == cm.Disconnecting && !peerSilent {
		h.awaitDREP()
	}
	m := h.manager
	m.mu.Lock()
	delete(m.handshakes, h.id)
	if m.requests[h.key] == h {
		delete(m.requests, h.key)
	}
	delete(h.peer.handshakes, h)
	m.releasePeer(h.peer)
	m.mu.Unlock()
	h.route.release()
}

// awaitDREP repeats an unanswered DREQ, in turn with the others to the same peer.
func (h *handshake) awaitDREP() {
	first, cancel := context.WithTimeout(context.Background(), cm.DisconnectRetry/2)
	defer cancel()
	if h.waitWhile(first, cm.Disconnecting, nil) == nil {
		return
	}
	h.peer.disconnects.Do(cm.DisconnectTimeout, func() (confirmed bool) {
		h.do(func(c *cm.Conn) { c.ExtendDisconnect(mono.Now()) })
		_ = h.waitWhile(context.Background(), cm.Disconnecting, nil)
		h.do(func(c *cm.Conn) { confirmed = c.Ending() != cm.Unconfirmed })
		return confirmed
	})
}
