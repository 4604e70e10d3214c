package soft

import (
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// maxMessages bounds the connection messages that await the manager. More are
// dropped, and honest peers repeat theirs.
const maxMessages = 1024

// An inboundMessage is a connection message on its way from an engine to the manager.
type inboundMessage struct {
	via route // its lease is not held
	wire.Message
	refused bool // it is our own, quoted in a "port unreachable"
}

// A messageQueue hands messages to another goroutine, as the manager's lock comes before the engine's.
type messageQueue struct {
	waiting  []*inboundMessage
	draining bool
}

func (e *engine) deliverMessage(p *wire.Packet) {
	m, ok := wire.ParseMessage(p)
	if !ok {
		e.stats.Malformed++
		return
	}
	via := route{lease{engine: e}, e.inbound.Dst.Addr(), e.inbound.Src}
	if e.form == wire.RoCE {
		via.remote = netip.AddrPortFrom(via.remote.Addr(), wire.Port)
	}
	e.queueMessage(&inboundMessage{via: via, Message: m})
}

func (e *engine) queueMessage(m *inboundMessage) {
	q := &e.messages
	if !e.isFirstDREQ(m) && len(q.waiting) >= maxMessages {
		e.stats.Stray++
		return
	}
	q.waiting = append(q.waiting, m)
	if !q.draining {
		q.draining = true
		go e.drainMessages()
	}
}

// isFirstDREQ gives each queue pair one place in a full queue. A DREQ is repeated for only
// a second, and not at all by a process that exits.
func (e *engine) isFirstDREQ(m *inboundMessage) bool {
	if m.Kind != wire.DREQ || m.refused {
		return false
	}
	qp := e.qps[m.QP]
	if qp == nil || qp.dreqQueued || !qp.route.isPeer(m.via.remote) {
		return false
	}
	qp.dreqQueued = true
	return true
}

func (e *engine) drainMessages() {
	for {
		e.mu.Lock()
		batch := e.messages.waiting
		e.messages = messageQueue{draining: len(batch) > 0}
		e.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, m := range batch {
			e.port.owner.onMessage(m)
		}
	}
}
