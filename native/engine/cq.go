//go:build native

package main

/*
#include <infiniband/verbs.h>

// An ibv_cq, which is how an ibv_cq_ex begins, with room for the front to extend it.
struct verbena_cq {
	struct ibv_cq_ex ex;
	pthread_mutex_t polling; // held from ibv_start_poll to ibv_end_poll
	struct ibv_wc current;
};
*/
import "C"

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/device"
)

type completionQueue struct {
	c       *C.struct_ibv_cq
	inner   *device.CQ
	channel *completionChannel // may be nil
	taken   unacknowledged
	users   atomic.Int32
}

func cqOf(c *C.struct_ibv_cq) *completionQueue {
	return objectOf[completionQueue]((*C.struct_verbena_cq)(unsafe.Pointer(c)))
}

func checkCQSize(size C.int) error {
	if size < 1 || size > maxCompletions {
		return fmt.Errorf("a size of %d is not from 1 to %d", size, maxCompletions)
	}
	return nil
}

//export verbenaCreateCQ
func verbenaCreateCQ(c *C.struct_ibv_context, size C.int, channel *C.struct_ibv_comp_channel, vector C.int,
	out **C.struct_ibv_cq,
) C.int {
	err := checkCQSize(size)
	if vector < 0 || vector >= c.num_comp_vectors {
		err = fmt.Errorf("completion vector %d: the device has %d", vector, c.num_comp_vectors)
	}
	if err != nil {
		return fail("ibv_create_cq", err)
	}
	cq := new(completionQueue)
	cq.inner = device.NewCQ(cq.raise)
	cq.c = (*C.struct_ibv_cq)(unsafe.Pointer(newHandle[C.struct_verbena_cq](cq)))
	cq.c.context, cq.c.channel, cq.c.cqe = c, channel, size
	if channel != nil {
		cq.channel = channelOf(channel)
		cq.channel.add(cq)
	}
	*out = cq.c
	return 0
}

// The queue grows as needed, so its size is only a number to report.
//
//export verbenaResizeCQ
func verbenaResizeCQ(c *C.struct_ibv_cq, size C.int) C.int {
	if err := checkCQSize(size); err != nil {
		return fail("ibv_resize_cq", err)
	}
	if held := cqOf(c).inner.Len(); held > int(size) {
		return fail("ibv_resize_cq", fmt.Errorf("the queue holds %d completions; poll them first", held))
	}
	c.cqe = size
	return 0
}

//export verbenaDestroyCQ
func verbenaDestroyCQ(c *C.struct_ibv_cq) C.int {
	cq := cqOf(c)
	if cq.users.Load() > 0 {
		return fail("ibv_destroy_cq", inUse("queue pairs"))
	}
	if cq.channel != nil {
		if errno := cq.channel.remove(cq); errno != 0 {
			return errno
		}
	}
	freeHandle(c)
	return 0
}

//export verbenaNotifyCQ
func verbenaNotifyCQ(c *C.struct_ibv_cq, solicitedOnly C.int) C.int {
	if cq := cqOf(c); cq.channel != nil { // without one, an event has nowhere to go
		trigger := device.NextCompletion
		if solicitedOnly != 0 {
			trigger = device.NextSolicited
		}
		cq.inner.Arm(trigger)
	}
	return 0
}

func (cq *completionQueue) raise() { cq.channel.events.push(cq) }

//export verbenaPollCQ
func verbenaPollCQ(c *C.struct_ibv_cq, room C.int, array *C.struct_ibv_wc, count *C.int) C.int {
	var batch [16]work.Completion
	cq, out := cqOf(c), unsafe.Slice(array, max(room, 0))
	for len(out) > 0 {
		n := cq.inner.PollAndHandOver(batch[:min(len(batch), len(out))])
		for i := range n {
			setCompletion(&out[i], &batch[i])
		}
		*count += C.int(n)
		if out = out[n:]; n < len(batch) {
			break
		}
	}
	return 0
}

var completionOpcodes = [256]uint8{
	work.Write: C.IBV_WC_RDMA_WRITE, work.WriteImm: C.IBV_WC_RDMA_WRITE,
	work.Send: C.IBV_WC_SEND, work.SendImm: C.IBV_WC_SEND, work.SendInvalidate: C.IBV_WC_SEND,
	work.Read: C.IBV_WC_RDMA_READ, work.CompareSwap: C.IBV_WC_COMP_SWAP, work.FetchAdd: C.IBV_WC_FETCH_ADD,
	work.LocalInvalidate: C.IBV_WC_LOCAL_INV, work.BindWindow: C.IBV_WC_BIND_MW, work.AtomicWrite: C.IBV_WC_ATOMIC_WRITE,
	work.Recv: C.IBV_WC_RECV, work.RecvWriteImm: C.IBV_WC_RECV_RDMA_WITH_IMM,
}

func setCompletion(wc *C.struct_ibv_wc, done *work.Completion) {
	*wc = C.struct_ibv_wc{
		wr_id: C.uint64_t(done.ID), status: uint32(done.Status), opcode: uint32(completionOpcodes[done.Op]),
		byte_len: C.uint32_t(done.Len), qp_num: C.uint32_t(done.QP), src_qp: C.uint32_t(done.SrcQP),
		wc_flags: C.uint(done.With),
	}
	// RoCE has no service level. ConnectX cards report the IP version there, and UCX
	// drops every IPv4 datagram without it.
	const overIPv6, overIPv4 = 1, 2
	if done.OverIPv4 {
		wc.sl = overIPv4
	} else if done.With&work.WithGRH != 0 {
		wc.sl = overIPv6
	}
	if done.With&work.WithInvalidate != 0 {
		binary.NativeEndian.PutUint32(wc.anon0[:], done.Imm)
	} else {
		binary.BigEndian.PutUint32(wc.anon0[:], done.Imm)
	}
}
