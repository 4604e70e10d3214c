package ring

import "github.com/verbena-rdma/verbena"

const (
	// inboxMessages is all that a peer can send before it hears from this end: one for
	// each slot of either end, a greeting and an end. So a receive is always ready, and
	// those that were used can wait for the next post.
	inboxMessages = 2*maxSlots + 2
	// maxFreedMessages bounds the unconfirmed messages that carry no frame.
	maxFreedMessages = 32
	outboxMessages   = maxSlots + maxFreedMessages + 2
	sendDepth        = outboxMessages + maxSlots + 2 // the frames, a nudge and a proof
)

// The IDs of sends. A frame's write has its slot's index.
const (
	idMessage = maxSlots + iota
	idNudge
	idProof
)

// A poster gathers operations for one post, and holds the buffers of messages.
type poster struct {
	conn          *verbena.Conn
	inbox, outbox *verbena.Region
	staged        []verbena.Op
	hasSends      bool
	// Messages complete in order, so the outbox is used round-robin.
	messagesSent, messagesDone int
}

func newPoster(conn *verbena.Conn) (p *poster, err error) {
	p = &poster{conn: conn, staged: make([]verbena.Op, 0, inboxMessages)}
	if p.inbox, err = conn.Alloc(inboxMessages*messageSize, verbena.LocalOnly); err != nil {
		return nil, err
	}
	if p.outbox, err = conn.Alloc(outboxMessages*messageSize, verbena.LocalOnly); err != nil {
		return nil, err
	}
	for id := range uint64(inboxMessages) {
		p.stageReceive(id)
	}
	return p, p.post()
}

func (p *poster) received(id uint64) verbena.Slice {
	return p.inbox.Slice(int(id)*messageSize, messageSize)
}

func (p *poster) stageReceive(id uint64) {
	p.staged = append(p.staged, verbena.Op{Kind: verbena.OpRecv, ID: id, Local: p.received(id)})
}

func (p *poster) stageSend(op verbena.Op) {
	p.staged, p.hasSends = append(p.staged, op), true
}

func (p *poster) stageMessage(m *message, lazy bool) {
	buffer := p.outbox.Slice(p.messagesSent%outboxMessages*messageSize, messageSize)
	m.marshal(buffer.Bytes())
	p.messagesSent++
	p.stageSend(verbena.Op{Kind: verbena.OpSend, ID: idMessage, Local: buffer, Lazy: lazy})
}

func (p *poster) messagesInFlight() int { return p.messagesSent - p.messagesDone }

func (p *poster) post() error {
	_, err := p.conn.Post(p.staged)
	p.staged, p.hasSends = p.staged[:0], false
	return err
}
