package connect

import (
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
)

// A handshake is one exchange of connection messages on one route, from REQ to DREP. It
// runs the timer of its [cm.Conn]. A dial may make several, and its ID keeps one.
type handshake struct {
	*Manager
	id       uint32
	key      requestKey    // of an incoming one
	route    roceudp.Route // holds a lease
	peer     *peer
	conn     *cm.Conn
	timer    *timer
	nextStep *timer // for a suspect's next ping, or to forget a rejection

	changed func()        // runs after every message and timer
	path    *roceudp.Path // once an ID has it
	pings   bool          // see [Options.Ping]
	heard   bool          // a message has come for it

	dreq      dreqState
	ended     chan struct{} // made when its DREQ is being repeated, and closed with conn
	forgotten bool
}

type dreqState uint8

const (
	dreqUnsent dreqState = iota
	dreqSentOnce
	dreqRepeating
)

// newHandshake files a handshake for the caller to give a cm.Conn. The route's port is open.
func (m *Manager) newHandshake(r roceudp.Route, changed func()) *handshake {
	r.Retain()
	h := &handshake{Manager: m, route: r, peer: m.usePeer(r.Remote), changed: changed}
	for h.id == 0 || m.handshakes[h.id] != nil {
		h.id = uint32(roceudp.Random())
	}
	m.handshakes[h.id], h.peer.handshakes[h] = h, struct{}{}
	return h
}

// update follows anything that may have changed conn. It repeats what is due, sets the
// timer and tells the owner.
func (h *handshake) update() {
	if h.forgotten {
		return
	}
	now := h.now()
	switch disconnecting := h.conn.State() == cm.Disconnecting; {
	case disconnecting && h.dreq == dreqUnsent:
		h.dreq = dreqSentOnce
		h.timer.stop()
		h.timer = h.after(cm.DisconnectRetry/2, func() {
			h.timer, h.ended = nil, make(chan struct{})
			go h.repeatDREQ(h.ended)
		})
	case !disconnecting || h.dreq == dreqRepeating:
		h.conn.Expire(now)
		h.setTimer(now)
	}
	if h.ended != nil && h.conn.State() == cm.Closed {
		close(h.ended)
		h.ended = nil
	}
	h.changed()
}

func (h *handshake) setTimer(now mono.Time) {
	switch deadline := h.conn.Deadline(); {
	case deadline == mono.Never:
		h.timer.stop()
		h.timer = nil
	case h.timer == nil:
		h.timer = h.after(deadline.Sub(now), h.update)
	default:
		h.timer.Reset(deadline.Sub(now))
	}
}

// repeatDREQ repeats an unanswered DREQ, in turn with the others to the same peer.
func (h *handshake) repeatDREQ(ended <-chan struct{}) {
	h.peer.disconnects.Do(cm.DisconnectTimeout, func() (confirmed bool) {
		h.locked(func() {
			h.dreq = dreqRepeating
			h.conn.ExtendDisconnect(h.now())
			h.update()
		})
		<-ended
		h.locked(func() { confirmed = h.conn.Ending() != cm.Unconfirmed })
		return confirmed
	})
	h.locked(func() { h.lose(cm.Unconfirmed) }) // if its turn never came
}

// lose ends a connection whose peer cannot answer.
func (h *handshake) lose(why cm.Ending) {
	h.conn.Lose(why)
	h.update()
}

// abandon tells the peer once that the handshake is over, and forgets it.
func (h *handshake) abandon() {
	if h.forgotten {
		return
	}
	h.changed = func() {}
	h.conn.Disconnect(h.now())
	h.lose(cm.Unconfirmed)
	h.forgotten = true
	if h.nextStep.stop(); h.peer.suspect == h {
		h.peer.suspect = nil
	}
	delete(h.handshakes, h.id)
	if h.requests[h.key] == h {
		delete(h.requests, h.key)
	}
	delete(h.peer.handshakes, h)
	h.peer.release()
	h.route.Release()
}

// Heard, Silent and Refused implement [roceudp.Observer].
func (h *handshake) Heard(request bool) {
	h.locked(func() {
		h.conn.Heard(request)
		h.update()
	})
}

func (h *handshake) Silent()  { h.locked(h.conn.Ping) }
func (h *handshake) Refused() { h.locked(h.portClosed) }
