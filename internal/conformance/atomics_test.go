package conformance

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/verbena-rdma/verbena"
)

func words(values ...uint64) (b []byte) {
	for _, v := range values {
		b = binary.NativeEndian.AppendUint64(b, v)
	}
	return b
}

// lopsided shows a mistake in byte order.
const lopsided = 0x0102030405060708

var atomicResults = halves{
	dialer: func(h *half) {
		c := h.connect()
		word := h.offered().Slice(8, 8)
		wantOld := func(want uint64) func(uint64, error) {
			return func(old uint64, err error) {
				h.must(err)
				h.want(old == want, "the old value is %#x, want %#x", old, want)
			}
		}
		wantOld(lopsided)(c.FetchAdd(h.ctx, word, 0xff))
		wantOld(lopsided + 0xff)(c.CompareSwap(h.ctx, word, lopsided, 1)) // no match
		wantOld(lopsided + 0xff)(c.CompareSwap(h.ctx, word, lopsided+0xff, math.MaxUint64))
		wantOld(math.MaxUint64)(c.FetchAdd(h.ctx, word, 3)) // wraps

		results := h.zeros(c, 16)
		h.run(c,
			verbena.Op{Kind: verbena.OpFetchAdd, ID: 1, Local: results.Slice(0, 8), Remote: word, Value: 5},
			verbena.Op{Kind: verbena.OpCompareSwap, ID: 2, Local: results.Slice(8, 8), Remote: word, Compare: 7, Value: lopsided + 1})
		h.wantBytes(results.Bytes(), words(2, 7))
		h.meet()
	},
	listener: func(h *half) {
		r := h.offer(h.connect(), words(11, lopsided, 13), verbena.RemoteAtomic)
		h.meet()
		h.wantBytes(r.Bytes(), words(11, lopsided+1, 13))
	},
}

// More adds are posted at once than a card lets be outstanding.
const adders, addsEach = 3, 50

var contendedAtomics = halves{
	dialer: func(h *half) {
		var conns [adders]*verbena.Conn
		var counters [adders]verbena.Remote
		for i := range adders {
			conns[i], counters[i] = h.connect(), h.offered()
		}
		seen := make([]uint64, adders*addsEach)
		h.parallel(adders, func(i int) {
			results, ops := h.zeros(conns[i], 8*addsEach), make([]verbena.Op, addsEach)
			for j := range ops {
				ops[j] = verbena.Op{Kind: verbena.OpFetchAdd, ID: uint64(j), Local: results.Slice(8*j, 8), Remote: counters[i], Value: 1}
			}
			h.run(conns[i], ops...)
			own := seen[i*addsEach:][:addsEach]
			for j := range own {
				own[j] = binary.NativeEndian.Uint64(ops[j].Local.Bytes())
			}
			h.want(slices.IsSorted(own), "one connection's adds ran out of order: %v", own)
		})
		slices.Sort(seen)
		for i, old := range seen {
			h.want(old == uint64(i), "the adds did not each see a value of their own: %v", seen)
		}
		h.meet()
	},
	listener: func(h *half) {
		counter, err := h.shareDomain().Alloc(8, verbena.RemoteAtomic)
		h.must(err)
		for range adders {
			h.tellRemote(h.connect(), counter)
		}
		h.meet()
		h.wantBytes(counter.Bytes(), words(adders*addsEach))
	},
}
