package sim

import (
	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// The names by which a peer reaches a Host's memory.
const (
	Key  = 0x5eed
	Base = 0x10000
)

// A Host is a work.Host with one region, which records what its queue pair tells it.
type Host struct {
	Memory []byte
	Access work.Access

	Sends, Receives []work.Completion
	Failures        []work.Status
	// OnComplete, if set, runs at the moment of each completion.
	OnComplete func(c work.Completion, receive bool)
	// OnLocal must be set before a local operation is posted.
	OnLocal func(r *work.Request) (status work.Status, finished bool)

	posted fifo.Queue[postedReceive]
}

type postedReceive struct {
	id      uint64
	buffers []work.Buffer
}

// Buffers returns segments as a scatter/gather list.
func Buffers(segments ...[]byte) (buffers []work.Buffer) {
	for _, s := range segments {
		buffers = append(buffers, work.Buffer{Data: s, LKey: Key})
	}
	return buffers
}

// NewHost returns a host with size bytes that allow everything.
func NewHost(size int) *Host {
	const all = work.RemoteRead | work.RemoteWrite | work.RemoteAtomic | work.RemoteInvalidate
	return &Host{Memory: make([]byte, size), Access: all}
}

// Resolve implements work.Host.
func (h *Host) Resolve(key uint32, addr uint64, length uint32, need work.Access) []byte {
	offset, size := addr-Base, uint64(len(h.Memory))
	if key != Key || h.Access&need != need || offset > size || uint64(length) > size-offset {
		return nil
	}
	return h.Memory[offset:][:length]
}

// Invalidate implements work.Host.
func (h *Host) Invalidate(key uint32) bool {
	if key != Key || h.Access&work.RemoteInvalidate == 0 {
		return false
	}
	h.Access = 0
	return true
}

// RunLocal implements work.LocalHost.
func (h *Host) RunLocal(r *work.Request) (status work.Status, finished bool) { return h.OnLocal(r) }

// PostRecv adds a receive of those segments.
func (h *Host) PostRecv(id uint64, segments ...[]byte) {
	h.posted.Push(postedReceive{id, Buffers(segments...)})
}

// NextReceive implements work.Host.
func (h *Host) NextReceive() (id uint64, buffers []work.Buffer, fault work.Status, ok bool) {
	if h.posted.Len() == 0 {
		return 0, nil, work.Success, false
	}
	r := h.posted.Pop()
	return r.id, r.buffers, work.Success, true
}

// CompleteSend implements work.Host.
func (h *Host) CompleteSend(id uint64, status work.Status, op work.Opcode, length uint32) {
	h.record(&h.Sends, work.Completion{ID: id, Status: status, Op: op, Len: length})
}

// CompleteRecv implements work.Host.
func (h *Host) CompleteRecv(id uint64, status work.Status, m work.Message) {
	h.record(&h.Receives, work.Completion{
		ID: id, Status: status, Op: m.Op, Len: m.Len, Imm: m.Imm, With: m.With, Solicited: m.Solicited,
	})
}

func (h *Host) record(list *[]work.Completion, c work.Completion) {
	*list = append(*list, c)
	if h.OnComplete != nil {
		h.OnComplete(c, list == &h.Receives)
	}
}

// Flushed implements work.Host.
func (h *Host) Flushed() {
	for h.posted.Len() > 0 {
		h.CompleteRecv(h.posted.Pop().id, work.Flushed, work.Message{Op: work.Recv})
	}
}

// Failed implements work.Host.
func (h *Host) Failed(status work.Status) { h.Failures = append(h.Failures, status) }
