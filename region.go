package verbena

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/memlimit"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// Access says what peers may do to a region. Combine the values with |.
type Access uint8

const (
	// LocalOnly memory serves this end's own operations, and no peer can reach it.
	LocalOnly Access = 0
	// RemoteRead lets a peer read the region.
	RemoteRead Access = 1 << (iota - 1)
	// RemoteWrite lets a peer write the region.
	RemoteWrite
	// RemoteAtomic lets a peer use atomics on the region.
	RemoteAtomic
	// ReadOnly promises that nothing is written to the region from either end. A
	// read-only mapping needs it.
	ReadOnly
	// ReadTarget is for memory that this end's reads fill. On iWARP cards it acts as RemoteWrite, without
	// which they cannot read. On any other device it adds nothing, and is not needed.
	ReadTarget
)

func (a Access) check() error {
	if a&^(RemoteRead|RemoteWrite|RemoteAtomic|ReadOnly|ReadTarget) != 0 {
		return fmt.Errorf("%w: unknown access bits in %#x", ErrInvalid, uint8(a))
	}
	if a&ReadOnly != 0 && a&(RemoteWrite|RemoteAtomic|ReadTarget) != 0 {
		return fmt.Errorf("%w: a ReadOnly region cannot allow RemoteWrite or RemoteAtomic, or be a ReadTarget", ErrInvalid)
	}
	return nil
}

func (a Access) rights(on provider.Limits) work.Access {
	var rights work.Access
	if a&ReadOnly == 0 {
		rights |= work.LocalWrite
	}
	if a&RemoteRead != 0 {
		rights |= work.RemoteRead
	}
	if a&RemoteWrite != 0 || a&ReadTarget != 0 && on.ReadNeedsRemoteWrite {
		rights |= work.RemoteWrite
	}
	if a&RemoteAtomic != 0 {
		rights |= work.RemoteAtomic
	}
	return rights
}

// A Region is memory that operations can use. Making one is slow on hardware,
// so make few and reuse them.
type Region struct {
	domain *Domain
	buf    []byte
	beyond deviceMemory // in place of buf
	size   int
	access Access

	allocated bool // buf is from allocate
	mailbox   bool // only one connection uses it

	uses          atomic.Int64 // the holds of work in flight; negative once closed
	registrations atomic.Pointer[registration]
}

// A registration is a region on one device. They form a list that only grows, in
// which a device's first entry counts.
type registration struct {
	device provider.Device
	err    error // why the device refused the region, in place of mr
	mr     provider.MR
	addr   uint64
	lkey   uint32
	next   *registration
}

const (
	regionClosed = math.MinInt64 / 2
	cacheLine    = 64
	maxAlloc     = min(1<<40, math.MaxInt-cacheLine)
)

var errRegionClosed = fmt.Errorf("%w: the region is closed", ErrInvalid)

// allocate returns Go memory, so that a slice which outlives its region never faults.
func allocate(size int, makeBytes func(int) ([]byte, error)) ([]byte, error) {
	if size <= 0 || size > maxAlloc {
		return nil, fmt.Errorf("%w: cannot allocate %d bytes; the range is 1 to %d", ErrInvalid, size, maxAlloc)
	}
	buf, err := makeBytes(size + cacheLine - 1)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	memlimit.DropZeroPages(buf) // before a device pins them
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % cacheLine)
	return buf[skip : skip+size : skip+size], nil
}

// Alloc makes a zeroed region of size bytes, aligned for atomics, in the
// connection's domain. If the process may not have that much, the error wraps
// [syscall.ENOMEM] and names the limit.
func (c *Conn) Alloc(size int, access Access) (*Region, error) {
	return c.domain.alloc(size, access, c.device)
}

// Register makes a region of buf in the connection's domain. Memory from
// outside Go, such as a mapped file, must stay mapped until the region is closed:
// on the soft provider, an operation that finds it gone ends its connection.
//
// The CPU must be able to read buf, and unless access has [ReadOnly] to write it.
// Otherwise the error is [ErrInvalid]. For GPU memory, see package gpu.
func (c *Conn) Register(buf []byte, access Access) (*Region, error) {
	return c.domain.register(buf, access, c.device)
}

// Bytes returns the region's memory, or nil if that is a device's. It stays valid after Close.
func (r *Region) Bytes() []byte { return r.buf }

// Len returns the region's size in bytes.
func (r *Region) Len() int { return r.size }

// Access returns what the region was made with.
func (r *Region) Access() Access { return r.access }

// Domain returns the domain that the region is in.
func (r *Region) Domain() *Domain { return r.domain }

// Slice returns length bytes of the region, starting at offset. An operation
// refuses a slice that lies outside its region.
func (r *Region) Slice(offset, length int) Slice { return Slice{r, offset, length} }

// Close makes the region unreachable: when it returns, no peer can touch the
// memory. It fails with [ErrBusy] while an operation of this end uses the region.
func (r *Region) Close() error {
	r.domain.mu.Lock()
	defer r.domain.mu.Unlock()
	return r.closeLocked()
}

func (r *Region) closeLocked() error {
	for !r.uses.CompareAndSwap(0, regionClosed) {
		switch uses := r.uses.Load(); {
		case uses < 0:
			return nil
		case uses > 0:
			return fmt.Errorf("close region: %w by operations in flight; wait for them, or close their connection", ErrBusy)
		}
	}
	delete(r.domain.regions, r)
	var errs []error
	for reg := r.registrations.Swap(nil); reg != nil; reg = reg.next {
		if reg.err == nil {
			errs = append(errs, reg.mr.Close())
		}
	}
	if r.allocated {
		memlimit.Release(r.size)
	}
	return errors.Join(errs...)
}

// on returns the region's registration on device. It never blocks, so Post can use it.
func (r *Region) on(device provider.Device) (*registration, error) {
	reg := r.registrations.Load().find(device)
	if reg == nil {
		return nil, errRegionClosed
	}
	return reg, reg.err
}

// registerOn registers an open region on a device of its domain, unless that is done. It
// keeps a refusal for that device's connections to report. The domain's lock is held.
func (r *Region) registerOn(device provider.Device) error {
	first := r.registrations.Load()
	earlier := first.find(device)
	if earlier != nil && earlier.err == nil {
		return nil
	}
	mr, err := r.register(r.domain.pds[device], r.access.rights(device.Limits()))
	switch {
	case err == nil:
		r.registrations.Store(&registration{device: device, mr: mr, addr: mr.Addr(), lkey: mr.LKey(), next: first})
	case earlier == nil:
		r.registrations.Store(&registration{device: device, err: err, next: first})
	}
	return err
}

// retryOn is on for a caller that may block. A device that refused the region, as for
// lack of locked memory, is asked again.
func (r *Region) retryOn(device provider.Device) (*registration, error) {
	if reg, err := r.on(device); err == nil {
		return reg, nil
	}
	r.domain.mu.Lock()
	defer r.domain.mu.Unlock()
	if r.uses.Load() < 0 {
		return nil, errRegionClosed
	}
	if err := r.registerOn(device); err != nil {
		return nil, err
	}
	return r.on(device)
}

func (r *Region) register(pd provider.PD, rights work.Access) (provider.MR, error) {
	if r.beyond != nil {
		return r.beyond.register(pd, uint64(r.size), rights)
	}
	return pd.Register(r.buf, rights)
}

func (reg *registration) find(device provider.Device) *registration {
	for reg != nil && reg.device != device {
		reg = reg.next
	}
	return reg
}

// A Slice is part of a [Region]. The zero value is empty.
type Slice struct {
	region         *Region
	offset, length int
}

// Len returns the slice's size in bytes.
func (s Slice) Len() int { return s.length }

// Bytes returns the slice's memory, or nil if that is a device's. It panics if the
// slice lies outside the region.
func (s Slice) Bytes() []byte {
	if s.region == nil || s.region.buf == nil {
		return nil
	}
	return slices.Clip(s.region.buf)[s.offset:][:s.length:s.length]
}
