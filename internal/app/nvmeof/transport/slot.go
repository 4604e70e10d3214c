package transport

import (
	"math/bits"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/controller"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A slot carries one command at a time through these steps: receive the capsule, find
// room for its data, READ that from the host, execute, WRITE the data to the host, and
// SEND the response. A command skips those that it has no need of.
type slot struct {
	id    uint64
	start int // in the queue's memory

	capsule wire.Capsule
	chunks  chunkSet
	outcome controller.Outcome
	// Each has one element, and is kept here so that posting allocates nothing.
	message, data [1]provider.Segment
}

func (q *queue) receiveInto(s *slot) {
	s.message[0] = q.segment(s.start, capsuleSize)
	q.receives = append(q.receives, provider.RecvRequest{ID: s.id, Segments: s.message[:]})
}

func (q *queue) complete(c *work.Completion) error {
	if c.Status != work.Success {
		return q.qp.Err()
	}
	switch s := &q.slots[c.ID]; c.Op {
	case work.Recv:
		return q.begin(s, q.memory[s.start:][:c.Len])
	case work.RecvWriteImm:
		return wire.ErrShortCapsule
	case work.Read:
		q.execute(s)
	default: // the response has arrived, and so has the data before it
		q.free |= s.chunks
		s.chunks = 0
		q.unconfirmed--
		q.receiveInto(s)
	}
	return nil
}

func (q *queue) begin(s *slot, message []byte) (err error) {
	switch s.capsule, err = wire.ParseCapsule(message); {
	case err != nil:
	case s.capsule.Fault != wire.Success:
		q.respond(s, controller.Outcome{Status: s.capsule.Fault})
	case s.capsule.Remote.Length == 0:
		q.execute(s)
	case s.capsule.Remote.Length <= wire.InCapsuleSize && !q.limits.ReadNeedsRemoteWrite: // the capsule's own room is free
		q.place(s, s.start+wire.CommandSize)
	default:
		q.waiting.Push(s)
	}
	return err
}

func (q *queue) placeWaiting() {
	for q.waiting.Len() > 0 {
		s := *q.waiting.At(0)
		if s.chunks = q.free.take((s.capsule.Remote.Length + chunkSize - 1) / chunkSize); s.chunks == 0 {
			return
		}
		q.waiting.Drop()
		q.place(s, bits.TrailingZeros64(uint64(s.chunks))*chunkSize)
	}
}

// place gives the host's data a home at start.
func (q *queue) place(s *slot, start int) {
	length := s.capsule.Remote.Length
	s.capsule.Data, s.data[0] = q.memory[start:][:length], q.segment(start, length)
	if s.capsule.Command.FromHost() {
		q.move(s, work.Read, work.Signaled)
	} else {
		q.execute(s)
	}
}

func (q *queue) move(s *slot, op work.Opcode, flags work.Flags) {
	remote := &s.capsule.Remote
	request := work.Request{ID: s.id, Op: op, Flags: flags, RemoteAddr: remote.Addr, RKey: remote.Key}
	q.sends = append(q.sends, provider.SendRequest{Request: request, Segments: s.data[:]})
}

func (q *queue) execute(s *slot) {
	// Larger transfers are worth the handing over, as they are then copied on several cores.
	if len(s.capsule.Data) <= chunkSize && q.commands.TryExecute(s.capsule.Command, s.capsule.Data) {
		q.respond(s, controller.Outcome{})
		return
	}
	q.executing++
	go func() {
		s.outcome = q.commands.Execute(s.capsule.Command, s.capsule.Data)
		q.finished <- s
	}()
}

func (q *queue) executed(s *slot) {
	q.executing--
	if !s.outcome.Withheld {
		q.respond(s, s.outcome)
	}
}

func (q *queue) respond(s *slot, outcome controller.Outcome) {
	cmd, remote := s.capsule.Command, &s.capsule.Remote
	if outcome.Status == wire.Success && remote.Length > 0 && !cmd.FromHost() {
		q.move(s, work.Write, 0)
	}
	start := s.start + capsuleSize
	q.commands.Respond(cmd, outcome).Put((*[wire.ResponseSize]byte)(q.memory[start:]))
	s.message[0] = q.segment(start, wire.ResponseSize)
	q.answered.Push(s)
	q.restartTimer()
}

// postResponses sends a response only if a receive is posted for the command that it lets the
// host send. On standard iWARP a command that finds none ends the connection (RFC 5041).
func (q *queue) postResponses() {
	for ; q.answered.Len() > 0 && q.unconfirmed < len(q.slots)-q.request.Depth; q.unconfirmed++ {
		s := *q.answered.At(0)
		q.answered.Drop()
		request := work.Request{ID: s.id, Op: work.Send, Flags: work.Signaled | work.Inline}
		// Given a plain send, the host invalidates the key itself (nvme_rdma_process_nvme_rsp).
		if remote := &s.capsule.Remote; remote.Invalidate && q.limits.SendInvalidate {
			request.Op, request.Imm = work.SendInvalidate, remote.Key
		}
		q.sends = append(q.sends, provider.SendRequest{Request: request, Segments: s.message[:]})
	}
}
