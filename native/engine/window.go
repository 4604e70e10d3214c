//go:build native

package main

/*
#include <infiniband/verbs.h>

typedef __typeof__(((struct ibv_send_wr *)0)->bind_mw) verbena_wr_bind;

enum { VERBENA_WR_BIND_OFFSET = offsetof(struct ibv_send_wr, bind_mw) };
*/
import "C"

import (
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/device"
)

//export verbenaAllocMW
func verbenaAllocMW(c *C.struct_ibv_pd, kind C.uint, out **C.struct_ibv_mw) C.int {
	pd := pdOf(c)
	w, err := pd.inner.NewWindow(device.WindowType(min(kind, C.IBV_MW_TYPE_2+1)))
	if err != nil {
		return fail("ibv_alloc_mw", err)
	}
	pd.users.Add(1)
	pd.context.expose(w)
	mw := newHandle[C.struct_ibv_mw](w)
	mw.context, mw.pd, mw.rkey, mw._type = c.context, c, C.uint32_t(w.RKey()), uint32(kind)
	*out = mw
	return 0
}

//export verbenaDeallocMW
func verbenaDeallocMW(c *C.struct_ibv_mw) C.int {
	pd := pdOf(c.pd)
	pd.context.withdraw(objectOf[device.Window](c))
	pd.users.Add(-1)
	freeHandle(c)
	return 0
}

// translateBind leaves the rules to the device, which reports a breach in the completion.
func (qp *queuePair) translateBind(r *work.Request, wr *C.struct_ibv_send_wr) error {
	bind := (*C.verbena_wr_bind)(unsafe.Add(unsafe.Pointer(wr), C.VERBENA_WR_BIND_OFFSET))
	info := &bind.bind_info
	if bind.mw == nil {
		return invalid("a bind needs a memory window")
	}
	b := device.Binding{
		NewKey: uint32(bind.rkey), Addr: uint64(info.addr), Length: uint64(info.length), Access: work.Access(info.mw_access_flags),
	}
	// Keys are unique only within a domain, so those of another are left zero, which names nothing.
	if pdOf(bind.mw.pd) == qp.pd {
		b.WindowKey = uint32(bind.mw.rkey)
	}
	if b.Length > 0 && info.mr != nil && pdOf(info.mr.pd) == qp.pd {
		b.RegionKey = uint32(info.mr.lkey)
	}
	b.Put(r)
	return nil
}
