//go:build native

package main

// #include "verbena.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"unsafe"
)

// The sizes that the growing structures were first given. No program has smaller ones.
const (
	firstOptionsSize     = unsafe.Offsetof(C.verbena_options{}.traffic_class) + 4
	firstRingOptionsSize = unsafe.Offsetof(C.verbena_ring_options{}.context) + unsafe.Sizeof(uintptr(0))
	firstInfoSize        = unsafe.Offsetof(C.verbena_info{}.mtu) + unsafe.Sizeof(C.size_t(0))
	firstGPUInfoSize     = unsafe.Offsetof(C.verbena_gpu_info{}.flush) + 4
	firstBulkOptionsSize = unsafe.Offsetof(C.verbena_bulk_options{}.conns_per_link) + unsafe.Sizeof(C.size_t(0))

	maxStructSize = 4096
	addressSpace  = 1 << 47
)

func ownBytes[T any](s *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(s)), unsafe.Sizeof(*s)) }

// programBytes returns a structure of the program's, at the size that it says it has.
func programBytes[T any](s *T, firstSize uintptr) ([]byte, error) {
	size := *(*uintptr)(unsafe.Pointer(s))
	if size < firstSize || size > maxStructSize {
		return nil, invalid("struct_size is %d; start from its _INIT macro", size)
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(s)), size), nil
}

// readStruct fills ours from a program's structure, which may be of another version.
func readStruct[T any](ours, theirs *T, firstSize uintptr) error {
	given, err := programBytes(theirs, firstSize)
	if err != nil {
		return err
	}
	unknown := given[copy(ownBytes(ours), given):]
	if slices.ContainsFunc(unknown, func(b byte) bool { return b != 0 }) {
		return fmt.Errorf("%w: an option is set that this libverbena lacks; install a later one", errors.ErrUnsupported)
	}
	return nil
}

// writeStruct fills as much as a program's structure has, and leaves its size.
func writeStruct[T any](theirs, ours *T, firstSize uintptr) error {
	room, err := programBytes(theirs, firstSize)
	if err != nil {
		return err
	}
	const sizeField = unsafe.Sizeof(C.size_t(0))
	clear(room[sizeField:])
	copy(room[sizeField:], ownBytes(ours)[sizeField:])
	return nil
}

// setText fills a zeroed array, cutting text to fit.
func setText(array []C.char, text string) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&array[0])), len(array)-1), text)
}

func setAddress(array []C.char, address netip.AddrPort) {
	if address.IsValid() {
		setText(array, address.String())
	}
}

// length converts a size or an offset. A huge one stays huge, with room to add two.
func length(n C.size_t) int { return int(min(n, math.MaxInt/2)) }

// bytesAt returns the program's buffer.
func bytesAt(data unsafe.Pointer, size C.size_t) ([]byte, error) {
	if uint64(size) >= addressSpace {
		return nil, invalid("no buffer has %d bytes; was the size negative?", uint64(size))
	}
	return unsafe.Slice((*byte)(data), size), nil
}

// arrayAt returns the program's array.
func arrayAt[T any](first *T, count C.size_t) ([]T, error) {
	if uint64(count) >= addressSpace/uint64(unsafe.Sizeof(*first)) {
		return nil, invalid("no array has %d elements; was the count negative?", uint64(count))
	}
	return unsafe.Slice(first, count), nil
}
