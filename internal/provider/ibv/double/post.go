//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// A request is a copy of what was posted to a send queue.
type request struct {
	abi.SendWR
	segments   []abi.SGE
	length     int
	data       []byte // of a send or a write, once the card has read it
	sent, done bool
	Status     uint32
}

func (r *request) isAtomic() bool {
	return r.Opcode == abi.IBV_WR_ATOMIC_CMP_AND_SWP || r.Opcode == abi.IBV_WR_ATOMIC_FETCH_AND_ADD
}

func (r *request) fetches() bool { return r.Opcode == abi.IBV_WR_RDMA_READ || r.isAtomic() }

func (r *request) writes() bool {
	return r.Opcode == abi.IBV_WR_RDMA_WRITE || r.Opcode == abi.IBV_WR_RDMA_WRITE_WITH_IMM
}

func (w *World) copySegments(first uintptr, count int32) (segments []abi.SGE, length int) {
	segments = slices.Clone(unsafe.Slice(at[abi.SGE](first), count))
	for _, s := range segments {
		if length += int(s.Len); s.Len == 0 {
			w.t.Error("a segment of length 0 was posted, which a card takes for 2 GiB")
		}
	}
	return segments, length
}

func (w *World) postSend(raw, chain, bad uintptr) int32 {
	qp := find[queuePair](w, raw)
	defer w.transmit(qp)
	for earlier := 0; chain != 0; chain = at[abi.SendWR](chain).Next {
		r := &request{SendWR: *at[abi.SendWR](chain)}
		r.segments, r.length = w.copySegments(r.SGEs, r.NumSGE)
		if errno := qp.check(r); errno != 0 {
			*at[uintptr](bad) = chain
			return int32(errno)
		}
		if r.NumSGE == 0 && at[abi.SGE](r.SGEs).Len != 0 {
			w.t.Error("an empty request points to another's segment, which c4iw_post_send looks at")
		}
		if r.NumSGE == 0 && earlier > 0 && qp.card.emptyHasEarlierLength {
			r.Status = abi.IBV_WC_LOC_LEN_ERR
		}
		if r.Flags&abi.IBV_SEND_INLINE != 0 {
			r.data = qp.card.inline(r.segments)
		}
		earlier = r.length
		qp.sends = append(qp.sends, r)
		qp.sendsInUse++
	}
	return 0
}

func (c *card) inline(segments []abi.SGE) []byte {
	data := []byte{}
	for i, s := range segments {
		if i == 0 || !c.inlinesFirstSegment {
			data, _ = dma.Append(data, unsafe.Slice(at[byte](uintptr(s.Addr)), s.Len))
		}
	}
	return data
}

func (qp *queuePair) check(r *request) unix.Errno {
	c, inline := qp.card, r.Flags&abi.IBV_SEND_INLINE != 0
	has := map[uint32]bool{
		abi.IBV_WR_SEND: true, abi.IBV_WR_RDMA_WRITE: true, abi.IBV_WR_RDMA_READ: true,
		abi.IBV_WR_SEND_WITH_IMM: c.sendImm, abi.IBV_WR_RDMA_WRITE_WITH_IMM: c.writeImm,
		abi.IBV_WR_ATOMIC_CMP_AND_SWP: c.atomics, abi.IBV_WR_ATOMIC_FETCH_AND_ADD: c.atomics,
		abi.IBV_WR_SEND_WITH_INV: !c.refusesSendInvalidate,
	}
	switch state := qp.attr.State; {
	case state < abi.IBV_QPS_RTS, state != abi.IBV_QPS_RTS && c.refusesPostsAfterError:
		return unix.EINVAL
	case !has[r.Opcode], r.NumSGE > int32(qp.limits.MaxSendSGE), r.fetches() && (inline || r.NumSGE > c.maxReadSGE):
		return unix.EINVAL
	case qp.sendsInUse == int(qp.limits.MaxSendWR), inline && r.length > int(qp.limits.MaxInline):
		return unix.ENOMEM
	}
	return 0
}

func (w *World) postRecv(raw, chain, bad uintptr) int32 {
	qp := find[queuePair](w, raw)
	for ; chain != 0; chain = at[abi.RecvWR](chain).Next {
		wr := *at[abi.RecvWR](chain)
		*at[uintptr](bad) = chain
		switch state := qp.attr.State; {
		case state == abi.IBV_QPS_RESET, state > abi.IBV_QPS_RTS && qp.card.refusesPostsAfterError, wr.NumSGE > int32(qp.limits.MaxRecvSGE):
			return int32(unix.EINVAL)
		case len(qp.recvs) == int(qp.limits.MaxRecvWR):
			return int32(unix.ENOMEM)
		}
		segments, _ := w.copySegments(wr.SGEs, wr.NumSGE)
		qp.recvs, qp.buffers = append(qp.recvs, wr), append(qp.buffers, segments)
	}
	if qp.attr.State == abi.IBV_QPS_ERR {
		w.flush(qp)
	}
	w.wake()
	return 0
}
