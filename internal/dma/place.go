package dma

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"
)

// placeAtomically is place for any processor. Atomic stores are the only ones whose
// order Go promises. dst and src have the same length.
func placeAtomically(dst, src []byte) {
	for done := 0; done < len(src); {
		if at := unsafe.Pointer(&dst[done]); uintptr(at)%8 == 0 && len(src)-done >= 8 {
			atomic.StoreUint64((*uint64)(at), binary.NativeEndian.Uint64(src[done:]))
			done += 8
		} else {
			done += mergeBytes(&dst[done], src[done:])
		}
	}
}

// mergeBytes stores as much of src as fits from dst to the end of its aligned 4-byte
// word, and returns how much that was. The word's other bytes keep their values.
func mergeBytes(dst *byte, src []byte) int {
	word, offset := wordOf(dst)
	for {
		var bytes [4]byte
		old := atomic.LoadUint32(word)
		binary.NativeEndian.PutUint32(bytes[:], old)
		n := copy(bytes[offset:], src)
		if atomic.CompareAndSwapUint32(word, old, binary.NativeEndian.Uint32(bytes[:])) {
			return n
		}
	}
}

// wordOf returns the aligned word that holds b, since Go has no smaller atomics.
//
//go:nocheckptr
func wordOf(b *byte) (word *uint32, offset int) {
	offset = int(uintptr(unsafe.Pointer(b)) % 4)
	return (*uint32)(unsafe.Add(unsafe.Pointer(b), -offset)), offset
}
