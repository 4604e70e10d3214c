//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"math/bits"
	"net"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// vendorSIW is the vendor ID of Linux's software iWARP (SIW_VENDOR_ID in siw.h).
const vendorSIW = 0x626d74

var errNotConnected = errors.New("the queue pair is not connected")

func (qp *queuePair) PostSend(requests []provider.SendRequest) (n int, err error) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if !qp.connected && qp.err == nil {
		return 0, errNotConnected
	}
	q := &qp.sends
	room, first := qp.cfg.SendDepth-qp.outstandingSends(), q.nextTag()
	for sge := 0; n < len(requests); n++ {
		r := &requests[n]
		if err = qp.admit(n < room, r.Segments); err != nil {
			break
		}
		if err = qp.port.checkOpcode(r.Op); err != nil {
			break
		}
		count, length := q.putSegments(sge, r.Segments)
		wr := &q.chain[n]
		wr.ID, wr.Next = uint64(first.plus(n)), address(&q.chain[n+1])
		wr.SGEs, wr.NumSGE = address(&q.sges[sge]), int32(count)
		putRequest(wr, &r.Request, count > 0 && length <= qp.maxInline)
		sge += count
	}
	if n == 0 {
		return 0, err
	}
	q.chain[n-1].Next = 0
	n, errno := q.submit(n)
	for i := range n {
		q.posted.Push(posted{id: requests[i].ID, op: requests[i].Op, unsignaled: requests[i].Flags&work.Signaled == 0})
	}
	return n, qp.finishPost(errno, err)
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
	defer qp.mu.Unlock()
	q := &qp.recvs
	room, first := qp.cfg.RecvDepth-q.posted.Len(), q.nextTag()
	for sge := 0; n < len(requests); n++ {
		if err = qp.admit(n < room, requests[n].Segments); err != nil {
			break
		}
		count, _ := q.putSegments(sge, requests[n].Segments)
		if count == 0 && qp.port.attr.Vendor == vendorSIW { // its library refuses a receive with no segment
			q.sges[sge], count = abi.SGE{}, 1
		}
		q.chain[n] = abi.RecvWR{
			ID: uint64(first.plus(n)), Next: address(&q.chain[n+1]), SGEs: address(&q.sges[sge]), NumSGE: int32(count),
		}
		sge += count
	}
	if n == 0 {
		return 0, err
	}
	q.chain[n-1].Next = 0
	n, errno := q.submit(n)
	for i := range n {
		q.posted.Push(posted{id: requests[i].ID, op: work.Recv})
	}
	return n, qp.finishPost(errno, err)
}

// outstandingSends leaves out the probe, which has a place of its own.
func (qp *queuePair) outstandingSends() int {
	if qp.keepalive.probing {
		return qp.sends.posted.Len() - 1
	}
	return qp.sends.posted.Len()
}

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
	}
	return nil
}

// finishPost returns why a batch was cut short: by the driver, or else by us.
func (qp *queuePair) finishPost(errno int32, ours error) error {
	if qp.err != nil {
		qp.flush() // rxe notices new receives only on a change of state
	}
	switch {
	case errno == 0:
		return ours
	case qp.err != nil:
		return qp.err
	}
	return fmt.Errorf("%v refused a work request: %w", qp.port, unix.Errno(max(errno, -errno)))
}
