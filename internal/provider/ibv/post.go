//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"net"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

var errNotConnected = errors.New("the queue pair is not connected")

func (qp *queuePair) PostSend(requests []provider.SendRequest) (n int, err error) {
	qp.mu.Lock()
	if !qp.connected && qp.err == nil {
		qp.mu.Unlock()
		return 0, errNotConnected
	}
	for room := qp.cfg.SendDepth - qp.outstandingSends(); n < len(requests); n++ {
		if err = qp.admit(n < room, requests[n].Segments); err != nil {
			break
		}
		if err = qp.port.checkOpcode(requests[n].Op); err != nil {
			break
		}
	}
	var taken int
	var errno int32
	if len(qp.fenced.requests) == 0 {
		taken, errno = qp.submitSends(requests[:n])
	}
	if errno != 0 {
		n = taken
	}
	qp.holdBack(requests[taken:n])
	return n, qp.unlockAfterPost(errno, err)
}

// submitSends gives the driver all that need not wait for a READ.
func (qp *queuePair) submitSends(requests []provider.SendRequest) (taken int, errno int32) {
	for q := &qp.sends; taken < len(requests) && errno == 0; {
		n := qp.chainSends(requests[taken:])
		if n == 0 {
			break
		}
		n, errno = q.submit(n)
		for i := taken; i < taken+n; i++ {
			r := &requests[i]
			q.posted.Push(posted{id: r.ID, op: r.Op, unsignaled: r.Flags&work.Signaled == 0})
			if r.Op == work.Read && qp.port.iwarp {
				qp.fenced.reads++
			}
		}
		taken += n
	}
	return taken, errno
}

// chainSends prepares as many of the requests as can go in one call.
func (qp *queuePair) chainSends(requests []provider.SendRequest) (n int) {
	q, p := &qp.sends, qp.port
	first, reads := q.nextTag(), qp.fenced.reads
	for sge := 0; n < len(requests); n++ {
		r := &requests[n]
		count, length := q.putSegments(sge, r.Segments)
		if reads > 0 && qp.mustWait(r, reads) || count == 0 && n > 0 && p.quirks.emptyStartsChain {
			break
		}
		wr := &q.chain[n]
		wr.ID, wr.Next = uint64(first.plus(n)), address(&q.chain[n+1])
		wr.SGEs, wr.NumSGE = address(&q.sges[sge]), int32(count)
		// irdma before rdma-core 44 copies only the first segment (commit c87c1dfb3), and others gain little.
		putRequest(wr, &r.Request, count == 1 && length <= qp.maxInline)
		if p.iwarp {
			if p.adaptToIWARP(wr); r.Op == work.Read {
				reads++
			}
		}
		sge += max(count, 1)
	}
	if n > 0 {
		q.chain[n-1].Next = 0
	}
	return n
}

// emptyKey is for a request of no bytes. iWARP's own ready messages avoid key 0 (irdma_sc_send_rtt, build_rtr_msg).
const emptyKey = 1

// adaptToIWARP leaves fencing to [fence], which must hear of every READ.
func (p *port) adaptToIWARP(wr *abi.SendWR) {
	reads := wr.Opcode == abi.IBV_WR_RDMA_READ
	if wr.Flags &^= abi.IBV_SEND_FENCE; reads || p.quirks.lendsUnsignaledPages {
		wr.Flags |= abi.IBV_SEND_SIGNALED
	}
	if wr.NumSGE > 0 {
		return
	}
	if *wr.RKey() = cmp.Or(*wr.RKey(), emptyKey); reads && p.quirks.needsSegment {
		wr.NumSGE = 1
	}
}

// putRequest relies on package work having the numbers of the verbs API.
func putRequest(wr *abi.SendWR, r *work.Request, fitsInline bool) {
	flags := r.Flags & (work.Fence | work.Signaled)
	if fitsInline && !r.Op.Fetches() {
		flags |= r.Flags & work.Inline
	}
	wr.Opcode, wr.Flags, wr.RemoteAddr = uint32(r.Op), uint32(flags), r.RemoteAddr
	switch r.Op {
	case work.FetchAdd:
		wr.CompareAdd, wr.Swap, wr.AtomicRKey = r.Value, 0, r.RKey
	case work.CompareSwap:
		wr.CompareAdd, wr.Swap, wr.AtomicRKey = r.Compare, r.Value, r.RKey
	case work.SendInvalidate:
		wr.Imm = r.Imm
	default:
		wr.Imm, *wr.RKey() = networkOrder(r.Imm), r.RKey
	}
}

// networkOrder converts either way. Every platform that builds this is little-endian.
func networkOrder(n uint32) uint32 { return bits.ReverseBytes32(n) }

func (qp *queuePair) PostRecv(requests []provider.RecvRequest) (n int, err error) {
	qp.mu.Lock()
	q := &qp.recvs
	room, first := qp.cfg.RecvDepth-q.posted.Len(), q.nextTag()
	for sge := 0; n < len(requests); n++ {
		if err = qp.admit(n < room, requests[n].Segments); err != nil {
			break
		}
		count, _ := q.putSegments(sge, requests[n].Segments)
		if qp.port.quirks.needsSegment {
			count = max(count, 1)
		}
		q.chain[n] = abi.RecvWR{
			ID: uint64(first.plus(n)), Next: address(&q.chain[n+1]), SGEs: address(&q.sges[sge]), NumSGE: int32(count),
		}
		sge += max(count, 1)
	}
	var errno int32
	if n > 0 {
		q.chain[n-1].Next = 0
		n, errno = q.submit(n)
	}
	for i := range n {
		q.posted.Push(posted{id: requests[i].ID, op: work.Recv})
	}
	return n, qp.unlockAfterPost(errno, err)
}

// outstandingSends leaves out the probe, which has a place of its own.
func (qp *queuePair) outstandingSends() int { return qp.sends.posted.Len() + len(qp.fenced.requests) }

func (qp *queuePair) admit(hasRoom bool, segments []provider.Segment) error {
	switch {
	case qp.closed:
		return net.ErrClosed
	case !hasRoom:
		return provider.ErrQueueFull
	case len(segments) > qp.cfg.MaxSegments:
		return fmt.Errorf("%d segments, and the queue pair takes %d", len(segments), qp.cfg.MaxSegments)
	}
	return nil
}

func (p *port) checkOpcode(op work.Opcode) error {
	switch {
	case op.IsAtomic() && !p.limits.Atomics:
		return p.lacks("atomics")
	case (op == work.WriteImm || op == work.SendImm) && !p.limits.Immediates:
		return p.lacks("immediate data")
	case op == work.SendInvalidate && !p.limits.SendInvalidate:
		return p.lacks("send with invalidate")
	}
	return nil
}

// unlockAfterPost returns why a batch was cut short: by the driver, or else by us.
func (qp *queuePair) unlockAfterPost(errno int32, ours error) error {
	if qp.err != nil && !qp.closed {
		qp.flush() // rxe notices new receives only on a change of state
	}
	qp.mu.Unlock()
	if errno == 0 {
		return ours
	}
	// cxgb4 and bnxt_re refuse all work once the queue pair has stopped, which we may not have heard yet.
	if qp.noticeStop(); qp.Err() != nil {
		return qp.Err()
	}
	return qp.port.explainRefusal(errno)
}

func (p *port) explainRefusal(errno int32) error {
	return fmt.Errorf("%v refused a work request: %w", p, unix.Errno(max(errno, -errno)))
}
