//go:build native

package main

// #include "process.h"
//
// static void *allocate(verbena_ring_options *o, size_t size) { return o->allocate(o->context, size); }
// static void deallocate(verbena_ring_options *o, void *memory, size_t size) { o->deallocate(o->context, memory, size); }
import "C"

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/memlimit"
	"github.com/verbena-rdma/verbena/ring"
)

// mapMemory returns zeroed memory that a program may point to, as it may not to Go's.
func mapMemory(size int) (memory []byte, free func(), err error) {
	if size == 0 {
		return nil, nil, invalid("a region needs at least 1 byte")
	}
	if err = memlimit.Check(size); err == nil {
		memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	return memory, func() { _ = unix.Munmap(memory) }, nil
}

// hostMemory is a [ring.Memory] for one dial or accept at a time. Its slots outlive their
// ring, since the program may still be reading a frame.
type hostMemory struct {
	// A copy, which must stay on the heap: its context may be a number that on a stack stops Go.
	options *C.verbena_ring_options
	made    blocks
}

// blocks has a function for each piece of memory that must be freed.
type blocks []func()

func (b blocks) free() {
	for _, free := range b {
		free()
	}
}

// handOver returns what was made since it was last called.
func (m *hostMemory) handOver() (made blocks) {
	made, m.made = m.made, nil
	return made
}

func (m *hostMemory) Slots(conn *verbena.Conn, size int, access verbena.Access) (ring.Buffer, error) {
	memory, free, err := m.allocate(size)
	if err != nil {
		return nil, err
	}
	if free != nil {
		m.made = append(m.made, free)
	}
	clear(memory) // so that no frame waits for a page, and none holds the program's old data
	region, err := conn.Register(memory, access)
	return hostSlots{region}, err
}

func (m *hostMemory) allocate(size int) (memory []byte, free func(), err error) {
	o := m.options
	if o.allocate == nil {
		return mapMemory(size)
	}
	C.capi_share_faults()
	const alignment = 256
	padded := C.size_t(size + alignment - 1)
	start := C.allocate(o, padded)
	if start == nil {
		return nil, nil, fmt.Errorf("the program's allocate function gave no %d bytes: %w", padded, syscall.ENOMEM)
	}
	if o.deallocate != nil {
		free = func() { C.deallocate(o, start, padded) }
	}
	return unsafe.Slice((*byte)(unsafe.Add(start, -uintptr(start)%alignment)), size), free, nil
}

type hostSlots struct{ region *verbena.Region }

func (s hostSlots) Region() *verbena.Region { return s.region }
func (hostSlots) Pointer() uint64           { return 0 }
func (hostSlots) Arrived(int, int) error    { return nil }
func (hostSlots) Leaving(int, int) error    { return nil }
func (hostSlots) Close() error              { return nil } // the region closed with its connection
