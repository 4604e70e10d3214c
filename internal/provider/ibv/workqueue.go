//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/fifo"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A tag is the ID that the device knows a request by: the queue pair's serial
// number, a count of the queue's requests, and one bit for which queue. A probe is not
// counted, because siw completes it ahead of an earlier READ.
type tag uint64

const (
	recvTag   tag    = 1
	probeTag  tag    = 1 << 63
	maxSerial        = 1<<31 - 1
	tagStep   uint32 = 2
)

func (t tag) serial() uint32 { return uint32(t>>32) & maxSerial }

// plus returns the tag of the n'th request after t's.
func (t tag) plus(n int) tag { return t>>32<<32 | tag(uint32(t)+uint32(n)*tagStep) }

// posted is what a completion does not repeat of its request.
type posted struct {
	id         uint64
	op         work.Opcode
	unsignaled bool
}

// A workQueue is one of a queue pair's two queues. WR is its kind of work request.
type workQueue[WR any] struct {
	posted fifo.Queue[posted]
	oldest tag // of posted.At(0)

	// A batch is chained in C memory, and handed over by one call.
	post    call
	chain   []WR
	sges    []abi.SGE
	refused []uintptr // where the driver points at the first request that it did not take
}

func (qp *queuePair) makeQueues() {
	first, ops := tag(qp.serial)<<32, qp.port.context
	qp.sends.init(first, ops.PostSend, qp.raw, qp.cfg.SendDepth, qp.cfg.MaxSegments)
	qp.recvs.init(first|recvTag, ops.PostRecv, qp.raw, qp.cfg.RecvDepth, qp.cfg.MaxSegments)
}

func (q *workQueue[WR]) init(first tag, post uintptr, qp *abi.QP, depth, segments int) {
	q.oldest = first
	q.chain, q.refused = cArray[WR](depth+1), cArray[uintptr](1) // one more, so that each has a next
	q.sges = cArray[abi.SGE](depth*max(segments, 1) + 1)
	q.post = call{post, [3]uintptr{address(qp), address(&q.chain[0]), address(&q.refused[0])}}
}

func (q *workQueue[WR]) free() {
	freeArray(q.chain)
	freeArray(q.sges)
	freeArray(q.refused)
}

// nextTag is the tag of the next request to be posted.
func (q *workQueue[WR]) nextTag() tag { return q.oldest.plus(q.posted.Len()) }

// putSegments copies segments to sges[at:], and returns their total length. If there are none
// it leaves an empty one there, since drivers look at the first anyway (c4iw_post_send).
func (q *workQueue[WR]) putSegments(at int, segments []provider.Segment) (count int, length uint64) {
	q.sges[at] = abi.SGE{}
	for _, s := range segments {
		if s.Len > 0 { // a card reads an empty one as 2 GiB
			q.sges[at+count] = abi.SGE{Addr: s.Addr, Len: s.Len, LKey: s.LKey}
			length += uint64(s.Len)
			count++
		}
	}
	return count, length
}

// submit posts the chain of n requests, and returns how many the driver took.
func (q *workQueue[WR]) submit(n int) (taken int, errno int32) {
	q.refused[0] = 0
	if errno = q.post.do(); errno == 0 {
		return n, 0
	}
	// Some drivers name no request when they refuse all, or when their doorbell fails.
	if at := (q.refused[0] - address(&q.chain[0])) / unsafe.Sizeof(q.chain[0]); at < uintptr(n) {
		return int(at), errno
	}
	return 0, errno
}

// retire returns the request that t names, and forgets it along with the
// unsignaled ones before it. Completions come in order: see [fence] for siw.
func (q *workQueue[WR]) retire(t tag) (request posted, ok bool) {
	before := int(uint32(t-q.oldest) / tagStep)
	if before >= q.posted.Len() {
		return posted{}, false
	}
	for range before {
		q.posted.Drop()
	}
	q.oldest = t.plus(1)
	return q.posted.Pop(), true
}
