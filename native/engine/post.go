//go:build native

package main

/*
#include <infiniband/verbs.h>

// cgo shows a union as bytes, so the members of ibv_send_wr's need names.
typedef __typeof__(((struct ibv_send_wr *)0)->wr.rdma) verbena_wr_rdma;
typedef __typeof__(((struct ibv_send_wr *)0)->wr.atomic) verbena_wr_atomic;
typedef __typeof__(((struct ibv_send_wr *)0)->wr.ud) verbena_wr_ud;
*/
import "C"

import (
	"encoding/binary"
	"fmt"
	"sync"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/device"
)

// postBatch is how many requests of a chain go to the device at once.
const postBatch = 64

// A sendList keeps its arrays, so that posting stops allocating once they have
// held the program's longest chain.
type sendList struct {
	mu       sync.Mutex
	requests []provider.SendRequest
}

// A receiveList posts one at a time, as a receive sends nothing that a batch could share.
type receiveList struct {
	mu      sync.Mutex
	request [1]provider.RecvRequest
}

// A provider.Segment is laid out as an ibv_sge, so a program's list needs no copy.
var _ = [1]struct{}{}[unsafe.Sizeof(provider.Segment{})^C.sizeof_struct_ibv_sge|
	unsafe.Offsetof(provider.Segment{}.Len)^unsafe.Offsetof(C.struct_ibv_sge{}.length)|
	unsafe.Offsetof(provider.Segment{}.LKey)^unsafe.Offsetof(C.struct_ibv_sge{}.lkey)]

func segmentsOf(list *C.struct_ibv_sge, count C.int) ([]provider.Segment, error) {
	switch {
	case count == 0:
		return nil, nil // list may be anything
	case count < 0 || count > device.MaxSegments || list == nil:
		return nil, fmt.Errorf("num_sge is %d, and must count the entries of sg_list, at most %d", count, device.MaxSegments)
	}
	return unsafe.Slice((*provider.Segment)(unsafe.Pointer(list)), count), nil
}

//export verbenaPostSend
func verbenaPostSend(c *C.struct_ibv_qp, chain *C.struct_ibv_send_wr, bad **C.struct_ibv_send_wr) C.int {
	qp := qpOf(c)
	qp.sends.mu.Lock()
	defer qp.sends.mu.Unlock()
	rest, err := qp.postSend(chain, c.qp_type == C.IBV_QPT_UD)
	if err != nil {
		*bad = rest
	}
	return fail("ibv_post_send", err)
}

// ibv_wr_post(3) has a batch posted whole or not at all. The front has checked each request's sizes.
//
//export verbenaPostBatch
func verbenaPostBatch(c *C.struct_ibv_qp, chain *C.struct_ibv_send_wr) C.int {
	qp, datagrams := qpOf(c), c.qp_type == C.IBV_QPT_UD
	qp.sends.mu.Lock()
	defer qp.sends.mu.Unlock()
	var err error
	if chain.next != nil {
		err = qp.checkBatch(chain, datagrams)
	}
	if err == nil {
		_, err = qp.postSend(chain, datagrams)
	}
	return fail("ibv_wr_complete", err)
}

// checkBatch returns what would stop postSend part of the way. Under sends.mu, the queue's room only grows.
func (qp *queuePair) checkBatch(wr *C.struct_ibv_send_wr, datagrams bool) error {
	count := 0
	for ; wr != nil; wr = wr.next {
		var r provider.SendRequest
		err := qp.translate(&r, wr)
		if err == nil {
			err = qp.inner.CheckSend(&r)
		}
		if err == nil && datagrams {
			err = destinationOf(wr).Check()
		}
		if err != nil {
			return err
		}
		count++
	}
	if !datagrams && count > qp.inner.SendRoom() {
		return provider.ErrQueueFull
	}
	return nil
}

// postSend returns, with an error, the first request that was not posted. sends.mu is held.
func (qp *queuePair) postSend(wr *C.struct_ibv_send_wr, datagrams bool) (*C.struct_ibv_send_wr, error) {
	l := &qp.sends
	var malformed error
	for wr != nil && malformed == nil {
		first := wr
		l.requests = l.requests[:0]
		for ; wr != nil && len(l.requests) < postBatch && (!datagrams || destinationOf(wr) == destinationOf(first)); wr = wr.next {
			l.requests = append(l.requests, provider.SendRequest{})
			if malformed = qp.translate(&l.requests[len(l.requests)-1], wr); malformed != nil {
				l.requests = l.requests[:len(l.requests)-1]
				break
			}
		}
		var posted int
		var err error
		if !datagrams {
			posted, err = qp.inner.PostSend(l.requests)
		} else if len(l.requests) > 0 {
			posted, err = qp.inner.PostSendTo(destinationOf(first), l.requests)
		}
		if err != nil {
			for range posted {
				first = first.next
			}
			return first, err
		}
	}
	return wr, malformed
}

// destinationOf returns nothing for a request that is no send, whose union holds no address handle.
func destinationOf(wr *C.struct_ibv_send_wr) device.Destination {
	ud := (*C.verbena_wr_ud)(unsafe.Pointer(&wr.wr))
	if wr.opcode != C.IBV_WR_SEND && wr.opcode != C.IBV_WR_SEND_WITH_IMM || ud.ah == nil {
		return device.Destination{}
	}
	return device.Destination{AH: ahOf(ud.ah), QP: uint32(ud.remote_qpn), QKey: uint32(ud.remote_qkey)}
}

func (qp *queuePair) translate(r *provider.SendRequest, wr *C.struct_ibv_send_wr) (err error) {
	const known = C.IBV_SEND_FENCE | C.IBV_SEND_SIGNALED | C.IBV_SEND_SOLICITED | C.IBV_SEND_INLINE
	if wr.send_flags&^known != 0 {
		return unsupported("send flags %#x", wr.send_flags&^known)
	}
	r.ID, r.Op, r.Flags = uint64(wr.wr_id), work.Opcode(wr.opcode), work.Flags(wr.send_flags)
	r.Imm = binary.BigEndian.Uint32(wr.anon0[:])
	switch operands := unsafe.Pointer(&wr.wr); wr.opcode {
	case C.IBV_WR_SEND, C.IBV_WR_SEND_WITH_IMM:
	case C.IBV_WR_SEND_WITH_INV, C.IBV_WR_LOCAL_INV:
		r.Imm = binary.NativeEndian.Uint32(wr.anon0[:])
	case C.IBV_WR_BIND_MW:
		err = qp.translateBind(&r.Request, wr)
	case C.IBV_WR_RDMA_WRITE, C.IBV_WR_RDMA_WRITE_WITH_IMM, C.IBV_WR_RDMA_READ, C.IBV_WR_ATOMIC_WRITE:
		rdma := (*C.verbena_wr_rdma)(operands)
		r.RemoteAddr, r.RKey = uint64(rdma.remote_addr), uint32(rdma.rkey)
	case C.IBV_WR_ATOMIC_FETCH_AND_ADD, C.IBV_WR_ATOMIC_CMP_AND_SWP:
		atomic := (*C.verbena_wr_atomic)(operands)
		r.RemoteAddr, r.RKey, r.Value = uint64(atomic.remote_addr), uint32(atomic.rkey), uint64(atomic.compare_add)
		if r.Op == work.CompareSwap {
			r.Compare, r.Value = r.Value, uint64(atomic.swap)
		}
	default:
		return unsupported("opcode %d", wr.opcode)
	}
	if qp.signalAll != 0 {
		r.Flags |= work.Signaled
	}
	if !r.Op.IsLocal() {
		r.Segments, err = segmentsOf(wr.sg_list, wr.num_sge)
	}
	return err
}

//export verbenaPostRecv
func verbenaPostRecv(c *C.struct_ibv_qp, chain *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.int {
	// The InfiniBand specification's C10-97.2.1, as rxe_post_recv cites it.
	if c.state == C.IBV_QPS_RESET {
		*bad = chain
		return fail("ibv_post_recv", invalid("the queue pair is not ready to receive; move it to INIT"))
	}
	qp := qpOf(c)
	return fail("ibv_post_recv", qp.receives.post(qp.inner, chain, bad))
}

//export verbenaPostSRQRecv
func verbenaPostSRQRecv(c *C.struct_ibv_srq, chain *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) C.int {
	s := srqOf(c)
	return fail("ibv_post_srq_recv", s.receives.post(s.inner, chain, bad))
}

type receiver interface {
	PostRecv([]provider.RecvRequest) (int, error)
}

func (l *receiveList) post(to receiver, wr *C.struct_ibv_recv_wr, bad **C.struct_ibv_recv_wr) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; wr != nil; wr = wr.next {
		r := &l.request[0]
		r.ID = uint64(wr.wr_id)
		if r.Segments, err = segmentsOf(wr.sg_list, wr.num_sge); err == nil {
			_, err = to.PostRecv(l.request[:])
		}
		if err != nil {
			break
		}
	}
	if err != nil {
		*bad = wr
	}
	return err
}
