// Package dma reads and writes registered memory as a card would: a mapping that
// has vanished makes the access fail instead of the process, and data becomes
// visible in order.
//
// The soft provider pins nothing, so at any time a program may unmap a region,
// protect it, or truncate the file behind it. Each function here reports whether
// the memory was there. If not, it may have done part of its work.
package dma

import (
	"runtime/debug"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/crc"
)

// finish restores the goroutine's setting, and stops the panic if the access did
// not complete. It must be deferred directly, or recover has no effect.
func finish(panicOnFault bool, ok *bool) {
	debug.SetPanicOnFault(panicOnFault)
	if !*ok {
		_ = recover()
	}
}

// Place copies src to the start of dst. The bytes become visible to other
// processors in ascending order, and each aligned 8-byte word at once. Programs
// rely on that when they poll a flag behind their data; copy promises neither.
func Place(dst, src []byte) (ok bool) {
	dst = dst[:len(src)]
	defer finish(debug.SetPanicOnFault(true), &ok)
	place(dst, src)
	return true
}

// Copy copies src to the start of dst, in any order.
func Copy(dst, src []byte) (ok bool) {
	dst = dst[:len(src)]
	defer finish(debug.SetPanicOnFault(true), &ok)
	copy(dst, src)
	return true
}

// Append adds parts to dst.
func Append(dst []byte, parts ...[]byte) (joined []byte, ok bool) {
	defer finish(debug.SetPanicOnFault(true), &ok)
	joined = dst
	for _, part := range parts {
		joined = append(joined, part...)
	}
	return joined, true
}

// CRC continues sum over p, as [crc.Update] does.
func CRC(sum uint32, p []byte) (updated uint32, ok bool) {
	defer finish(debug.SetPanicOnFault(true), &ok)
	return crc.Update(sum, p), true
}

// FetchAdd atomically adds delta to word.
func FetchAdd(word *uint64, delta uint64) (old uint64, ok bool) {
	defer finish(debug.SetPanicOnFault(true), &ok)
	return atomic.AddUint64(word, delta) - delta, true
}

// Store atomically stores value in word, after all earlier stores.
func Store(word *uint64, value uint64) (ok bool) {
	defer finish(debug.SetPanicOnFault(true), &ok)
	atomic.StoreUint64(word, value)
	return true
}

// CompareSwap atomically stores value in word if that equals compare.
func CompareSwap(word *uint64, compare, value uint64) (old uint64, ok bool) {
	defer finish(debug.SetPanicOnFault(true), &ok)
	for {
		old = atomic.LoadUint64(word)
		if old != compare || atomic.CompareAndSwapUint64(word, compare, value) {
			return old, true
		}
	}
}

// Castagnoli continues sum over p, as [crc.Castagnoli] does.
func Castagnoli(sum uint32, p []byte) (updated uint32, ok bool) {
	defer finish(debug.SetPanicOnFault(true), &ok)
	return crc.Castagnoli(sum, p), true
}

// CopyCastagnoli is Copy, and continues sum over the bytes that it has copied.
// The two must not overlap.
func CopyCastagnoli(sum uint32, dst, src []byte) (updated uint32, ok bool) {
	dst = dst[:len(src)]
	defer finish(debug.SetPanicOnFault(true), &ok)
	return crc.CopyCastagnoli(sum, dst, src), true
}
