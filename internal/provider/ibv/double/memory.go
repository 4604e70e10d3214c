//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

type domain struct {
	raw   abi.PD
	card  *card
	users int
}

type region struct {
	raw    abi.MR
	pd     *domain
	memory []byte
	access uint32
}

func (w *World) allocPD(context *abi.Context) *abi.PD {
	w.command("ibv_alloc_pd")
	defer w.mu.Unlock()
	pd := &domain{raw: abi.PD{Context: context}, card: find[card](w, address(context))}
	w.objects[address(&pd.raw)] = pd
	return &pd.raw
}

func (w *World) deallocPD(raw *abi.PD) int32 {
	w.command("ibv_dealloc_pd")
	defer w.mu.Unlock()
	if find[domain](w, address(raw)).users > 0 {
		return int32(unix.EBUSY)
	}
	delete(w.objects, address(raw))
	return 0
}

func (w *World) register(raw *abi.PD, addr, length uintptr, access uint32) *abi.MR {
	w.command("ibv_reg_mr")
	defer w.mu.Unlock()
	const writes = abi.IBV_ACCESS_REMOTE_WRITE | abi.IBV_ACCESS_REMOTE_ATOMIC
	if length == 0 || access&writes != 0 && access&abi.IBV_ACCESS_LOCAL_WRITE == 0 { // ib_check_mr_access
		return refused[abi.MR](unix.EINVAL)
	}
	key := w.next() << 8
	r := &region{abi.MR{LKey: key, RKey: key}, find[domain](w, address(raw)), unsafe.Slice(at[byte](addr), length), access}
	r.pd.users++
	w.objects[address(&r.raw)], w.regions[key] = r, r
	return &r.raw
}

func (w *World) deregister(raw *abi.MR) int32 {
	w.command("ibv_dereg_mr")
	defer w.mu.Unlock()
	find[region](w, address(raw)).pd.users--
	delete(w.objects, address(raw))
	delete(w.regions, raw.LKey)
	return 0
}

// resolve returns the memory that a key gives access to in pd. No key is needed for none.
func (w *World) resolve(pd *domain, key uint32, addr uint64, length int, access uint32) (memory []byte, ok bool) {
	if length == 0 {
		return nil, true
	}
	r := w.regions[key]
	if r == nil || r.pd != pd || r.access&access != access {
		return nil, false
	}
	offset, size := addr-uint64(address(&r.memory[0])), uint64(len(r.memory))
	if offset > size || uint64(length) > size-offset {
		return nil, false
	}
	return r.memory[offset:][:length], true
}

// resolveAll is resolve for a request's own segments.
func (w *World) resolveAll(pd *domain, segments []abi.SGE, access uint32) (pieces [][]byte, ok bool) {
	for _, s := range segments {
		piece, ok := w.resolve(pd, s.LKey, s.Addr, int(s.Len), access)
		if !ok {
			return nil, false
		}
		pieces = append(pieces, piece)
	}
	return pieces, true
}
