//go:build native

package main

// #include <infiniband/verbs.h>
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/device"
)

type protectionDomain struct {
	context *verbsContext
	inner   *device.PD
	users   atomic.Int32
}

func pdOf(c *C.struct_ibv_pd) *protectionDomain { return objectOf[protectionDomain](c) }

//export verbenaAllocPD
func verbenaAllocPD(c *C.struct_ibv_context, out **C.struct_ibv_pd) C.int {
	*out = newHandle[C.struct_ibv_pd](&protectionDomain{context: contextOf(c), inner: theDevice.NewPD()})
	(*out).context = c
	return 0
}

//export verbenaDeallocPD
func verbenaDeallocPD(c *C.struct_ibv_pd) C.int {
	if pdOf(c).users.Load() > 0 {
		return fail("ibv_dealloc_pd", inUse("memory regions, windows, queues and address handles"))
	}
	freeHandle(c)
	return 0
}

type memoryRegion struct {
	inner *device.MR
	terms regionTerms
}

func (r *memoryRegion) Close() error { return r.inner.Close() }

var errHasWindows = fmt.Errorf("%w: unbind its memory windows first", unix.EBUSY)

// regionTerms are what a program asks of a region.
type regionTerms struct {
	addr, length uintptr
	iova         uint64
	flags        C.uint
}

const allRights = work.LocalWrite | work.RemoteWrite | work.RemoteRead | work.RemoteAtomic | work.BindWindows

// register checks the terms, and registers them with pd, in place of old unless that is nil.
func (t regionTerms) register(pd *device.PD, old *device.MR) (*device.MR, error) {
	// These permit something or are hints, so a device may ignore them.
	const ignored = C.IBV_ACCESS_HUGETLB | C.IBV_ACCESS_OPTIONAL_RANGE
	if page := uint64(os.Getpagesize()); uint64(t.addr)%page != t.iova%page {
		return nil, invalid("the iova %#x must be as far into a page as the address %#x", t.iova, t.addr)
	}
	if t.flags&C.IBV_ACCESS_ZERO_BASED != 0 {
		t.iova = 0
	}
	access := work.Access(t.flags &^ (ignored | C.IBV_ACCESS_ZERO_BASED))
	if access&^allRights != 0 {
		return nil, unsupported("access flags %#x (such as on-demand paging)", uint32(access&^allRights))
	}
	if err := faultIn(t.addr, t.length, access&work.LocalWrite != 0); err != nil {
		return nil, err
	}
	memory := unsafe.Slice((*byte)(unsafe.Add(nil, t.addr)), t.length)
	if old != nil {
		return pd.Reregister(old, memory, t.iova, access)
	}
	return pd.Register(memory, t.iova, access)
}

// publish makes the region one of pd's, and describes it in c.
func (r *memoryRegion) publish(c *C.struct_ibv_mr, pd *C.struct_ibv_pd) {
	pdOf(pd).users.Add(1)
	pdOf(pd).context.expose(r)
	c.context, c.pd, c.addr, c.length = pd.context, pd, unsafe.Add(nil, r.terms.addr), C.size_t(r.terms.length)
	c.lkey, c.rkey = C.uint32_t(r.inner.LKey()), C.uint32_t(r.inner.RKey())
}

//export verbenaRegisterMR
func verbenaRegisterMR(c *C.struct_ibv_pd, addr C.uintptr_t, length C.size_t, iova C.uint64_t, flags C.uint,
	out **C.struct_ibv_mr,
) C.int {
	terms := regionTerms{uintptr(addr), uintptr(length), uint64(iova), flags}
	registered, err := terms.register(pdOf(c).inner, nil)
	if err != nil {
		return fail("ibv_reg_mr", err)
	}
	region := &memoryRegion{registered, terms}
	*out = newHandle[C.struct_ibv_mr](region)
	region.publish(*out, c)
	return 0
}

// The front has checked the arguments, and has put the region's own in pd if that is to stay.
//
//export verbenaReregisterMR
func verbenaReregisterMR(c *C.struct_ibv_mr, changes C.int, pd *C.struct_ibv_pd, addr C.uintptr_t, length C.size_t, flags C.uint) C.int {
	region := objectOf[memoryRegion](c)
	if region.inner.HasWindows() {
		return fail("ibv_rereg_mr", errHasWindows)
	}
	terms := region.terms
	if changes&C.IBV_REREG_MR_CHANGE_TRANSLATION != 0 {
		terms.addr, terms.length, terms.iova = uintptr(addr), uintptr(length), uint64(addr)
	}
	if changes&C.IBV_REREG_MR_CHANGE_ACCESS != 0 {
		terms.flags = flags
	}
	registered, err := terms.register(pdOf(pd).inner, region.inner)
	if err != nil {
		return fail("ibv_rereg_mr", err)
	}
	pdOf(c.pd).users.Add(-1)
	region.inner, region.terms = registered, terms
	region.publish(c, pd)
	return 0
}

//export verbenaDeregisterMR
func verbenaDeregisterMR(c *C.struct_ibv_mr) C.int {
	pd, region := pdOf(c.pd), objectOf[memoryRegion](c)
	if region.inner.HasWindows() {
		return fail("ibv_dereg_mr", errHasWindows)
	}
	pd.context.withdraw(region)
	pd.users.Add(-1)
	freeHandle(c)
	return 0
}

// canPopulate reports whether the kernel has MADV_POPULATE_*, as from Linux 5.14.
var canPopulate = sync.OnceValue(func() bool {
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, 0, 0, unix.MADV_POPULATE_READ)
	return errno == 0
})

// faultIn refuses the memory that pinning it for a card would refuse. The engine
// would otherwise crash on it later, at a time of the peer's choosing.
func faultIn(addr, length uintptr, writable bool) error {
	if length == 0 {
		return nil
	}
	if length > math.MaxInt || addr+length < addr {
		return errors.New("the memory passes the end of the address space")
	}
	call, argument, need := uintptr(unix.SYS_MADVISE), uintptr(unix.MADV_POPULATE_READ), "readable"
	switch {
	case !canPopulate():
		call, argument, need = unix.SYS_MSYNC, unix.MS_ASYNC, "mapped"
	case writable:
		argument, need = unix.MADV_POPULATE_WRITE, "writable"
	}
	offset := addr % uintptr(os.Getpagesize())
	if _, _, errno := unix.Syscall(call, addr-offset, length+offset, argument); errno != 0 {
		return fmt.Errorf("%w: the %d bytes at %#x are not all %s; if they are a GPU's, copy through host memory, "+
			"as this device has no GPUDirect", unix.EFAULT, length, addr, need)
	}
	return nil
}
