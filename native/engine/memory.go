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

	"github.com/verbena-rdma/verbena/internal/provider"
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
		return fail("ibv_dealloc_pd", inUse("memory regions, queues and address handles"))
	}
	freeHandle(c)
	return 0
}

type memoryRegion struct{ provider.MR }

const allRights = work.LocalWrite | work.RemoteWrite | work.RemoteRead | work.RemoteAtomic

//export verbenaRegisterMR
func verbenaRegisterMR(c *C.struct_ibv_pd, addr C.uintptr_t, length C.size_t, iova C.uint64_t, flags C.uint,
	out **C.struct_ibv_mr,
) C.int {
	// These permit something or are hints, so a device may ignore them.
	const ignored = C.IBV_ACCESS_MW_BIND | C.IBV_ACCESS_HUGETLB | C.IBV_ACCESS_OPTIONAL_RANGE
	if page := uint64(os.Getpagesize()); uint64(addr)%page != uint64(iova)%page {
		return fail("ibv_reg_mr", invalid("the iova %#x must be as far into a page as the address %#x", iova, addr))
	}
	if flags&C.IBV_ACCESS_ZERO_BASED != 0 {
		iova = 0
	}
	access := work.Access(flags &^ (ignored | C.IBV_ACCESS_ZERO_BASED))
	if access&^allRights != 0 {
		return fail("ibv_reg_mr", unsupported("access flags %#x (such as on-demand paging)", uint32(access&^allRights)))
	}
	if err := faultIn(uintptr(addr), uintptr(length), access&work.LocalWrite != 0); err != nil {
		return fail("ibv_reg_mr", err)
	}
	pd := pdOf(c)
	registered, err := pd.inner.Register(unsafe.Slice((*byte)(unsafe.Add(nil, addr)), length), uint64(iova), access)
	if err != nil {
		return fail("ibv_reg_mr", err)
	}
	region := &memoryRegion{registered}
	pd.users.Add(1)
	pd.context.expose(region)
	mr := newHandle[C.struct_ibv_mr](region)
	mr.context, mr.pd, mr.addr, mr.length = c.context, c, unsafe.Add(nil, addr), length
	mr.lkey, mr.rkey = C.uint32_t(region.LKey()), C.uint32_t(region.RKey())
	*out = mr
	return 0
}

//export verbenaDeregisterMR
func verbenaDeregisterMR(c *C.struct_ibv_mr) C.int {
	pd := pdOf(c.pd)
	pd.context.withdraw(objectOf[memoryRegion](c))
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
