//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

type domain struct {
	port *port
	raw  *abi.PD
	life lifetime
}

type region struct {
	adapter    *adapter
	raw        *abi.MR
	addr       uint64
	lkey, rkey uint32
	pin        runtime.Pinner
	life       lifetime
}

func (p *port) NewPD() (provider.PD, error) {
	raw, err := create(func() *abi.PD { return verbs.allocPD(p.context) })
	if err != nil {
		return nil, fmt.Errorf("make a protection domain on %v: %w", p, err)
	}
	return &domain{port: p, raw: raw}, nil
}

func (pd *domain) Close() error {
	if err := pd.life.end(func() int32 { return verbs.deallocPD(pd.raw) }); err != nil {
		return fmt.Errorf("close a protection domain on %v: %w", pd.port, err)
	}
	return nil
}

func (pd *domain) Register(buf []byte, access work.Access) (provider.MR, error) {
	if err := pd.port.checkAccess(access); err != nil {
		return nil, err
	}
	first := unsafe.SliceData(buf)
	raw, err := create(func() *abi.MR { return verbs.regMR(pd.raw, address(first), uintptr(len(buf)), uint32(access)) })
	if errors.Is(err, unix.EFAULT) {
		err = fmt.Errorf("%w: a read-only mapping needs the access ReadOnly, and Linux may refuse to pin "+
			"a writable mapping of a file that is not on tmpfs or hugetlbfs", err)
	}
	if err != nil {
		return nil, fmt.Errorf("register %d bytes on %v: %w", len(buf), pd.port, explainShortage(err))
	}
	r := pd.newRegion(raw, uint64(address(first)))
	r.pin.Pin(first)
	return r, nil
}

func (pd *domain) RegisterDMABUF(fd int, offset, length uint64, access work.Access) (provider.MR, error) {
	if err := pd.port.checkAccess(access); err != nil {
		return nil, err
	}
	if verbs.regDMABUF == nil {
		return nil, fmt.Errorf("%w: DMA-BUF needs rdma-core 34 or later", provider.ErrUnsupported)
	}
	// The address is ours to choose, as long as it lies in its page as the offset does.
	raw, err := create(func() *abi.MR {
		return verbs.regDMABUF(pd.raw, offset, uintptr(length), offset, int32(fd), uint32(access))
	})
	switch {
	case errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.EPROTONOSUPPORT):
		return nil, pd.port.lacks("DMA-BUF support, which needs Linux 5.12 and a driver such as mlx5")
	case err != nil:
		return nil, fmt.Errorf("register %d bytes at offset %d of DMA-BUF descriptor %d on %v: %w",
			length, offset, fd, pd.port, err)
	}
	return pd.newRegion(raw, offset), nil
}

func (pd *domain) RegisterDeviceMemory(addr, length uint64, access work.Access) (provider.MR, error) {
	if err := pd.port.checkAccess(access); err != nil {
		return nil, err
	}
	raw, err := create(func() *abi.MR { return verbs.regMR(pd.raw, uintptr(addr), uintptr(length), uint32(access)) })
	if errors.Is(err, unix.EFAULT) {
		err = fmt.Errorf("%w: no kernel module claims that memory for RDMA; "+
			"for an NVIDIA GPU, install NVIDIA's OFED and run modprobe nvidia-peermem", err)
	}
	if err != nil {
		return nil, fmt.Errorf("register %d bytes of device memory on %v: %w", length, pd.port, explainShortage(err))
	}
	return pd.newRegion(raw, addr), nil
}

func (p *port) checkAccess(access work.Access) error {
	switch {
	case access&work.RemoteAtomic != 0 && !p.limits.Atomics:
		return p.lacks("atomics")
	case access&work.RemoteInvalidate != 0:
		return p.lacks("way for a peer to invalidate a program's region")
	}
	return nil
}

func (pd *domain) newRegion(raw *abi.MR, addr uint64) *region {
	a := pd.port.adapter
	r := &region{adapter: a, raw: raw, addr: addr, lkey: raw.LKey, rkey: raw.RKey}
	a.locked(func() { a.regions[r] = struct{}{} })
	return r
}

func (r *region) Addr() uint64 { return r.addr }
func (r *region) LKey() uint32 { return r.lkey }
func (r *region) RKey() uint32 { return r.rkey }

func (r *region) Close() error {
	if err := r.life.end(func() int32 { return verbs.deregMR(r.raw) }); err != nil {
		return fmt.Errorf("deregister memory on %s: %w", r.adapter.name, err)
	}
	r.adapter.locked(func() {
		delete(r.adapter.regions, r)
		r.pin.Unpin()
	})
	return nil
}
