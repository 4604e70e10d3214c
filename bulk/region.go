package bulk

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/verbena-rdma/verbena"
)

// A Region is memory that transfers can use, with any peer of its engine.
type Region struct {
	engine *Engine
	id     uint64
	inner  *verbena.Region
	uses   atomic.Int64 // by transfers; negative once it is closed
}

const regionClosed = math.MinInt64 / 2

// Alloc makes a zeroed region of size bytes. Access says what peers may do to it.
func (e *Engine) Alloc(size int, access verbena.Access) (*Region, error) {
	inner, err := e.Domain().Alloc(size, fillable(access))
	if err != nil {
		return nil, err
	}
	return e.Adopt(inner)
}

// Register makes a region of buf, as [verbena.Domain.Register] does.
func (e *Engine) Register(buf []byte, access verbena.Access) (*Region, error) {
	inner, err := e.Domain().Register(buf, fillable(access))
	if err != nil {
		return nil, err
	}
	return e.Adopt(inner)
}

// fillable adds what an iWARP card needs of memory that a read fills, unless that would let a
// peer write which may only read.
func fillable(access verbena.Access) verbena.Access {
	if access&(verbena.ReadOnly|verbena.RemoteRead) == 0 {
		access |= verbena.ReadTarget
	}
	return access
}

// Adopt takes over a region of [Engine.Domain]. That is the way to a GPU's memory: see package gpu.
// On an iWARP card, a read can fill it only if it was made with [verbena.ReadTarget].
func (e *Engine) Adopt(inner *verbena.Region) (*Region, error) {
	if inner == nil || inner.Domain() != e.Domain() {
		return nil, invalid("adopt a region: it was not made in Engine.Domain")
	}
	r := &Region{engine: e, id: newID(), inner: inner}
	if err := e.whileOpen(func() { e.regions[r.id] = r }); err != nil {
		return nil, err
	}
	return r, nil
}

// Bytes returns the region's memory, or nil if that is a device's. It stays valid after Close.
func (r *Region) Bytes() []byte { return r.inner.Bytes() }

// Len returns the region's size in bytes.
func (r *Region) Len() int { return r.inner.Len() }

// Slice returns length bytes of the region, starting at offset. A transfer refuses a slice that
// lies outside its region.
func (r *Region) Slice(offset, length int) Slice { return Slice{r, offset, length} }

// Remote returns what any peer of the engine needs to reach the region, on any link.
func (r *Region) Remote() Remote { return Remote{engine: r.engine.id, region: r.id, length: r.Len()} }

// Close makes the region unreachable: when it returns, no peer can touch the memory. It fails with
// [verbena.ErrBusy] while a transfer of this end uses the region.
func (r *Region) Close() error {
	if !r.uses.CompareAndSwap(0, regionClosed) && r.uses.Load() >= 0 {
		return fmt.Errorf("close region: %w by a transfer; wait for that, or cancel it", verbena.ErrBusy)
	}
	e := r.engine
	e.mu.Lock()
	delete(e.regions, r.id)
	lanes := slices.Collect(maps.Values(e.lanes))
	e.mu.Unlock()
	for _, l := range lanes {
		l.revoke(r)
	}
	return r.inner.Close()
}

// hold reports whether the region is open, and then keeps it so until release.
func (r *Region) hold() bool { return r.uses.Add(1) > 0 }
func (r *Region) release()   { r.uses.Add(-1) }

// A Slice is part of a [Region].
type Slice struct {
	region         *Region
	offset, length int
}

// Len returns the slice's size in bytes.
func (s Slice) Len() int { return s.length }
