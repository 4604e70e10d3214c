//go:build native

package main

/*
#include <infiniband/verbs.h>

// An ibv_qp, with room for the front to extend it.
struct verbena_qp {
	struct ibv_qp_ex ex;
	struct verbena_batch *batch; // NULL without ibv_wr_*
};

// Numbers the program's threads from 1, in the order that they first ask.
static inline int thread_number(void)
{
	static __thread int own;
	static int count;

	return own ? own : (own = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED));
}
*/
import "C"

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/device"
)

type queuePair struct {
	inner          *device.QP
	pd             *protectionDomain
	sendCQ, recvCQ *completionQueue
	srq            *sharedQueue // may be nil
	created        C.struct_ibv_qp_cap
	signalAll      C.int
	events         eventSource

	sends    sendList
	receives receiveList

	mu   sync.Mutex
	path C.struct_ibv_ah_attr // as the program gave it, with the fields that have no effect
}

func qpOf(c *C.struct_ibv_qp) *queuePair {
	return objectOf[queuePair]((*C.struct_verbena_qp)(unsafe.Pointer(c)))
}

//export verbenaCreateQP
func verbenaCreateQP(pd *C.struct_ibv_pd, init *C.struct_ibv_qp_init_attr, out **C.struct_ibv_qp) C.int {
	qp, err := newQueuePair(pdOf(pd), init)
	if err != nil {
		return fail("ibv_create_qp", err)
	}
	c := &newHandle[C.struct_verbena_qp](qp).ex.qp_base
	c.context, c.pd, c.send_cq, c.recv_cq, c.srq = pd.context, pd, init.send_cq, init.recv_cq, init.srq
	c.qp_num, c.qp_type, c.state = C.uint32_t(qp.inner.Number()), init.qp_type, C.IBV_QPS_RESET
	copyWord(&c.qp_context, &init.qp_context)
	qp.events.element = unsafe.Pointer(c)
	qp.countUsers(1)
	qp.pd.context.expose(qp.inner)
	init.cap, *out = qp.created, c
	return 0
}

func newQueuePair(pd *protectionDomain, init *C.struct_ibv_qp_init_attr) (qp *queuePair, err error) {
	switch {
	case init.qp_type != C.IBV_QPT_RC && init.qp_type != C.IBV_QPT_UC && init.qp_type != C.IBV_QPT_UD:
		return nil, unsupported("queue pair type %d (only RC, UC and UD)", init.qp_type)
	case init.send_cq == nil || init.recv_cq == nil:
		return nil, errors.New("a queue pair needs both completion queues")
	}
	qp = &queuePair{
		pd: pd, sendCQ: cqOf(init.send_cq), recvCQ: cqOf(init.recv_cq),
		created: granted(init), signalAll: init.sq_sig_all, events: eventSource{context: pd.context},
	}
	d := pd.context.device
	cfg := device.QPConfig{
		Type: device.Type(init.qp_type), SendCQ: qp.sendCQ.inner, RecvCQ: qp.recvCQ.inner,
		SendDepth: int(qp.created.max_send_wr), SendSegments: int(qp.created.max_send_sge),
		RecvDepth: int(qp.created.max_recv_wr), RecvSegments: int(qp.created.max_recv_sge),
		MaxInline: int(qp.created.max_inline_data), OnEvent: qp.events.raise,
		// A thread that waits on one CQ must keep all its queue pairs going, as a card would.
		Core:   int(C.thread_number()),
		ByHand: true, Addresses: d.Addrs(), MTU: d.Port().MTU,
	}
	if init.srq != nil {
		qp.srq = srqOf(init.srq)
		cfg.SRQ = qp.srq.inner
	}
	qp.inner, err = pd.inner.NewQP(cfg)
	return qp, err
}

// granted rounds up as cards do, since programs send a few bytes inline, or
// post one segment, without having asked.
func granted(init *C.struct_ibv_qp_init_attr) C.struct_ibv_qp_cap {
	// NCCL asks for the 64 bytes of one FIFO entry, and posts up to eight entries inline
	// (ncclIbPostFifo). A datagram gets no more room, since it must also fit the MTU.
	const leastInline, leastInlineIfAsked = 64, 512
	caps := init.cap
	if caps.max_inline_data > 0 && init.qp_type != C.IBV_QPT_UD {
		caps.max_inline_data = max(caps.max_inline_data, leastInlineIfAsked)
	}
	caps.max_inline_data = max(caps.max_inline_data, leastInline)
	caps.max_send_sge, caps.max_recv_sge = max(caps.max_send_sge, 1), max(caps.max_recv_sge, 1)
	if init.srq != nil {
		caps.max_recv_wr, caps.max_recv_sge = 0, 0
	}
	return caps
}

func (qp *queuePair) countUsers(delta int32) {
	qp.pd.users.Add(delta)
	qp.sendCQ.users.Add(delta)
	qp.recvCQ.users.Add(delta)
	if qp.srq != nil {
		qp.srq.users.Add(delta)
	}
}

//export verbenaDestroyQP
func verbenaDestroyQP(c *C.struct_ibv_qp) C.int {
	qp := qpOf(c)
	qp.pd.context.withdraw(qp.inner)
	if errno := qp.events.retire(); errno != 0 {
		return errno
	}
	qp.countUsers(-1)
	freeHandle(c)
	return 0
}

//export verbenaModifyQP
func verbenaModifyQP(c *C.struct_ibv_qp, attr *C.struct_ibv_qp_attr, mask C.int) C.int {
	changes := device.Attr{
		State: device.State(min(attr.qp_state, C.IBV_QPS_UNKNOWN)), CurrentState: device.State(attr.cur_qp_state),
		Access: work.Access(attr.qp_access_flags), PKeyIndex: uint16(attr.pkey_index), Port: uint8(attr.port_num),
		QKey: uint32(attr.qkey), MTU: mtuBytes(attr.path_mtu), RemoteQP: uint32(attr.dest_qp_num),
		RecvPSN: uint32(attr.rq_psn), SendPSN: uint32(attr.sq_psn),
		MaxRdAtomic: int(attr.max_rd_atomic), MaxDestRdAtomic: int(attr.max_dest_rd_atomic),
		Timeout: uint8(attr.timeout), MinRNRTimer: uint8(attr.min_rnr_timer),
		Retries: uint8(attr.retry_cnt), RNRRetries: uint8(attr.rnr_retry),
	}
	qp := qpOf(c)
	qp.mu.Lock()
	defer qp.mu.Unlock()
	var err error
	if mask&C.IBV_QP_AV != 0 {
		changes.Address, err = qp.pd.context.device.addressOf(&attr.ah_attr)
	}
	if err == nil {
		err = qp.inner.Modify(changes, device.Mask(mask))
	}
	if err != nil {
		return fail("ibv_modify_qp", err)
	}
	if mask&C.IBV_QP_AV != 0 {
		qp.path = attr.ah_attr
	}
	if mask&C.IBV_QP_STATE != 0 {
		c.state = attr.qp_state
	}
	return 0
}

//export verbenaQueryQP
func verbenaQueryQP(c *C.struct_ibv_qp, attr *C.struct_ibv_qp_attr, init *C.struct_ibv_qp_init_attr) C.int {
	qp := qpOf(c)
	qp.mu.Lock()
	defer qp.mu.Unlock()
	now := qp.inner.Query()
	*attr = C.struct_ibv_qp_attr{
		qp_state: uint32(now.State), cur_qp_state: uint32(now.State), cap: qp.created,
		qp_access_flags: C.uint(now.Access), pkey_index: C.uint16_t(now.PKeyIndex), port_num: C.uint8_t(now.Port),
		qkey: C.uint32_t(now.QKey), path_mtu: mtuCode(now.MTU), dest_qp_num: C.uint32_t(now.RemoteQP),
		rq_psn: C.uint32_t(now.RecvPSN), sq_psn: C.uint32_t(now.SendPSN),
		max_rd_atomic: C.uint8_t(now.MaxRdAtomic), max_dest_rd_atomic: C.uint8_t(now.MaxDestRdAtomic),
		timeout: C.uint8_t(now.Timeout), min_rnr_timer: C.uint8_t(now.MinRNRTimer),
		retry_cnt: C.uint8_t(now.Retries), rnr_retry: C.uint8_t(now.RNRRetries),
	}
	if now.Address.Remote.IsValid() {
		attr.ah_attr = qp.path
		qp.pd.context.device.describe(&attr.ah_attr, now.Address)
	}
	c.state = attr.qp_state
	init.send_cq, init.recv_cq, init.srq = c.send_cq, c.recv_cq, c.srq
	init.cap, init.qp_type, init.sq_sig_all = qp.created, c.qp_type, qp.signalAll
	copyWord(&init.qp_context, &c.qp_context)
	return 0
}
