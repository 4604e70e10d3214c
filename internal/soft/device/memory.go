package device

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

const remoteRights = work.RemoteWrite | work.RemoteRead | work.RemoteAtomic

// A PD is a protection domain. It needs no closing.
type PD struct {
	device *Device

	mu      sync.RWMutex
	regions map[uint32]*MR     // and the views of bound windows
	windows map[uint32]*Window // by index
	qps     map[*QP]struct{}   // its own, and those that receive through its SRQs
}

// An MR is a memory region. It has one key, for both local and remote use.
type MR struct {
	pd      *PD
	buf     []byte
	addr    uint64
	key     uint32
	access  work.Access
	revoked atomic.Bool
	// Most regions serve one queue pair, and closing those need visit no other.
	firstUser atomic.Pointer[QP]
	shared    atomic.Bool

	windows map[*Window]struct{} // that are bound to it; guarded by PD.mu
	loan    *loan                // nil unless it is a window's view
}

// NewPD returns an empty protection domain.
func (d *Device) NewPD() *PD {
	return &PD{device: d, regions: make(map[uint32]*MR), windows: make(map[uint32]*Window), qps: make(map[*QP]struct{})}
}

// Register registers buf so that segments and peers know its first byte as addr.
func (pd *PD) Register(buf []byte, addr uint64, access work.Access) (*MR, error) {
	if err := checkRegion(buf, addr, access); err != nil {
		return nil, err
	}
	return pd.add(&MR{buf: buf, addr: addr, access: access}), nil
}

// Reregister closes old and registers buf in its place, or after an error changes nothing.
// As on rxe and cards, the key stays, unless pd already has it.
func (pd *PD) Reregister(old *MR, buf []byte, addr uint64, access work.Access) (*MR, error) {
	if err := checkRegion(buf, addr, access); err != nil {
		return nil, err
	}
	_ = old.Close()
	return pd.add(&MR{buf: buf, addr: addr, access: access, key: old.key}), nil
}

func checkRegion(buf []byte, addr uint64, access work.Access) error {
	switch {
	case access&(work.RemoteWrite|work.RemoteAtomic) != 0 && access&work.LocalWrite == 0:
		return invalid("memory that a peer may change must be locally writable")
	case len(buf) > 0 && uint64(len(buf)-1) > math.MaxUint64-addr:
		return invalid("%d bytes at %#x pass the end of the address space", len(buf), addr)
	}
	return nil
}

// add gives mr a new key, unless it has one that is free.
func (pd *PD) add(mr *MR) *MR {
	mr.pd = pd
	pd.mu.Lock()
	defer pd.mu.Unlock()
	for mr.key == 0 || pd.regions[mr.key] != nil || pd.windows[mr.key>>tagBits] != nil {
		mr.key = uint32(roceudp.Random())
	}
	pd.regions[mr.key] = mr
	return mr
}

func (pd *PD) setUser(qp *QP, uses bool) {
	pd.mu.Lock()
	defer pd.mu.Unlock()
	if pd.qps[qp] = struct{}{}; !uses {
		delete(pd.qps, qp)
	}
}

// lookup returns the region with that key, or nil, and notes that r's queue pair uses it.
func (r *resolver) lookup(key uint32) *MR {
	pd := r.pd
	pd.mu.RLock()
	defer pd.mu.RUnlock()
	mr := pd.regions[key]
	if mr == nil || mr.revoked.Load() {
		return nil
	}
	if mr.loan != nil {
		if !mr.loan.serves(r) {
			return nil
		}
		mr.loan.region.noteUser(r.qp)
	}
	mr.noteUser(r.qp)
	return mr
}

func (mr *MR) noteUser(qp *QP) {
	if !mr.shared.Load() && mr.firstUser.Load() != qp && !mr.firstUser.CompareAndSwap(nil, qp) {
		mr.shared.Store(true)
	}
}

// usedBeyond reports whether any queue pair but qp has used the region.
func (mr *MR) usedBeyond(qp *QP) bool {
	first := mr.firstUser.Load()
	return mr.shared.Load() || first != nil && first != qp
}

// Addr returns the address of the first byte, as segments and peers name it.
func (mr *MR) Addr() uint64 { return mr.addr }

// LKey returns the region's key.
func (mr *MR) LKey() uint32 { return mr.key }

// RKey returns the same.
func (mr *MR) RKey() uint32 { return mr.key }

// Close returns once nothing can touch the memory, so that it may be unmapped. Work that
// still needs it fails.
func (mr *MR) Close() error {
	pd := mr.pd
	var users []*QP
	pd.mu.Lock()
	open := pd.regions[mr.key] == mr
	if mr.revoked.Store(true); open {
		delete(pd.regions, mr.key)
	}
	for w := range mr.windows {
		w.unbind()
	}
	if first := mr.firstUser.Load(); mr.shared.Load() {
		users = slices.Collect(maps.Keys(pd.qps))
	} else if first != nil {
		users = []*QP{first}
	}
	pd.mu.Unlock()
	if revoke(mr, users); open {
		mr.buf = nil // a queue pair's cache must not keep the memory alive
	}
	return nil
}

// revoke takes each shard's lock once. A queue pair checks a key again whenever it has
// been without that lock, so afterwards only posted work can still name the memory.
func revoke(mr *MR, users []*QP) {
	byShard := make(map[*shard.Shard][]*rcService)
	for _, qp := range users {
		if c := qp.rc.Load(); c != nil {
			s := c.shard.Load()
			byShard[s] = append(byShard[s], c)
		} else {
			qp.revokeUD()
		}
	}
	for s, list := range byShard {
		var moved []*QP
		s.Lock()
		for _, c := range list {
			if c.shard.Load() == s {
				c.revoke(mr)
			} else {
				moved = append(moved, c.qp)
			}
		}
		s.Unlock()
		revoke(mr, moved)
	}
}

// A resolver turns keys and addresses into memory, for one direction of one queue pair.
// It remembers the latest region, which saves nearly every look-up.
type resolver struct {
	qp      *QP
	pd      *PD
	forPeer bool // its keys are remote ones
	latest  *MR
	buffers []work.Buffer
}

// resolve returns the memory that key, addr and length name, or nil unless all of it has
// the rights needed.
func (r *resolver) resolve(key uint32, addr uint64, length uint32, need work.Access) []byte {
	mr := r.latest
	if mr == nil || mr.key != key || mr.revoked.Load() {
		if mr = r.lookup(key); mr == nil {
			return nil
		}
		r.latest = mr
	}
	offset, size := addr-mr.addr, uint64(len(mr.buf)) // an address below the region wraps to a huge offset
	if mr.access&need != need || offset > size || uint64(length) > size-offset {
		return nil
	}
	return mr.buf[offset:][:length]
}

// resolveAll returns the memory of segments, in a list that is good until the next call.
func (r *resolver) resolveAll(segments []provider.Segment, need work.Access) ([]work.Buffer, work.Status) {
	r.buffers = r.buffers[:0]
	for i := range segments {
		if s := &segments[i]; s.Len > 0 {
			data := r.resolve(s.LKey, s.Addr, s.Len, need)
			if data == nil {
				return nil, work.LocalProtection
			}
			r.buffers = append(r.buffers, work.Buffer{})
			b := &r.buffers[len(r.buffers)-1]
			b.Data, b.LKey = data, s.LKey
		}
	}
	return r.buffers, work.Success
}

// forget lets go of the memory of a region that is closing.
func (r *resolver) forget() { clear(r.buffers[:cap(r.buffers)]) }
