package stream

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
)

const (
	messageSize = 4
	// dataDepthBySend leaves room for two operations for each message.
	dataDepthBySend = dataDepth/2 - grantDepth

	// The IDs of operations that are no message. A message has 32 bits.
	idPayload = 1<<32 + iota
	idProof
)

// A sender carries messages where there are no immediates, as on an iWARP device. Each is then a
// send of its own, in the machine's byte order, after its write (RS_OPT_MSG_SEND in rsocket.c).
// Work completes in order, so the buffers are used in turn.
type sender struct {
	buffers              *verbena.Region // for the receives, the sends, and the proof
	receivesPosted, sent int
	ops                  []verbena.Op
}

func newSender(rdma *verbena.Conn) (*sender, error) {
	buffers, err := rdma.Alloc((recvDepth+sendDepth+1)*messageSize, verbena.ReadTarget)
	return &sender{buffers: buffers}, err
}

func (s *sender) buffer(index int) verbena.Slice {
	return s.buffers.Slice(index*messageSize, messageSize)
}

// newProof returns a read, which is answered only after all before it has landed. It is empty only if
// the peer has nothing to read: siw may reset the connection over an empty one (siw_qp_sq_proc_tx).
func (s *sender) newProof(peer hello) *verbena.Op {
	proof := &verbena.Op{Kind: verbena.OpRead, ID: idProof, Remote: peer.table}
	if peer.readable {
		proof.Local = s.buffer(recvDepth + sendDepth)
	}
	return proof
}

// convert returns what to post in place of receives, and of writes with an immediate.
func (s *sender) convert(ops []verbena.Op) []verbena.Op {
	s.ops = slices.Grow(s.ops[:0], len(ops))
	for _, op := range ops {
		switch {
		case op.Kind == verbena.OpRecv:
			op.ID = uint64(s.receivesPosted % recvDepth)
			op.Local = s.buffer(int(op.ID))
			s.receivesPosted++
		case op.HasImm:
			if op.Local.Len() > 0 {
				s.ops = append(s.ops, verbena.Op{Kind: verbena.OpWrite, ID: idPayload, Local: op.Local, Remote: op.Remote})
			}
			local := s.buffer(recvDepth + s.sent%sendDepth)
			binary.NativeEndian.PutUint32(local.Bytes(), op.Imm)
			op = verbena.Op{Kind: verbena.OpSend, ID: op.ID, Local: local}
			s.sent++
		}
		s.ops = append(s.ops, op)
	}
	return s.ops
}

// dialerPatience is for a C program, which sends nothing until it has data.
const dialerPatience = 200 * time.Millisecond

// awaitDialer keeps a listener on an iWARP device silent at first. A frame that arrives along with the
// MPA reply ends the connection (RFC 5044, 7.1.2), and siw leaves that rule to the program.
func (c *Conn) awaitDialer() {
	c.awaitsDialer = true
	time.AfterFunc(dialerPatience, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.awaitsDialer {
			c.awaitsDialer = false
			c.grant()
			c.interrupt()
		}
	})
}

func (c *Conn) maySpeak() bool { return !c.awaitsDialer || c.failure != nil }

// hearSend is hear for a message that came as a send, which does not say what was written before it.
func (c *Conn) hearSend(done *verbena.Completion) error {
	c.awaitsDialer = false
	if done.Len != messageSize {
		return violation("sent a message of %d bytes", done.Len)
	}
	m := message(binary.NativeEndian.Uint32(c.sender.buffer(int(done.ID)).Bytes()))
	if m.kind() != kindCredit {
		return c.hear(m, m.number())
	}
	if c.out.hasEntry() {
		return c.hear(m, entrySize)
	}
	return c.hear(m, 0)
}
