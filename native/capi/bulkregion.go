//go:build native

package main

// #include "process.h"
import "C"

import (
	"errors"
	"unsafe"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/gpu"
)

type bulkRegion struct {
	*bulk.Region
	free   func()      // if the memory is the library's
	buffer *gpu.Buffer // if it is a GPU's
}

func (*bulkRegion) kind() kind { return kindBulkRegion }

func (r *bulkRegion) close() error {
	switch err := r.Close(); {
	case err != nil: // a card may still reach the memory
		return err
	case r.buffer != nil:
		return r.buffer.Close()
	case r.free != nil:
		r.free()
	}
	return nil
}

// newBulkRegion checks what every call that makes a region is given, and has fill make it.
func newBulkRegion(h handle, access C.uint32_t, out *handle, fill func(*bulkRegion, *bulkEngine, verbena.Access) error) error {
	e, err := lookup[*bulkEngine](h)
	if err != nil {
		return err
	}
	rights, err := readAccess(access)
	if err != nil {
		return err
	}
	r := new(bulkRegion)
	if err = fill(r, e, rights); err == nil {
		*out = newHandle(r)
	}
	return err
}

//export goBulkAlloc
func goBulkAlloc(h handle, size C.size_t, access C.uint32_t, out *handle, data *unsafe.Pointer) C.int {
	return status(newBulkRegion(h, access, out, func(r *bulkRegion, e *bulkEngine, rights verbena.Access) error {
		memory, free, err := mapMemory(length(size))
		if err != nil {
			return err
		}
		if r.Region, err = e.Register(memory, rights); err != nil {
			free()
			return err
		}
		r.free, *data = free, unsafe.Pointer(&memory[0])
		return nil
	}))
}

//export goBulkRegister
func goBulkRegister(h handle, data unsafe.Pointer, size C.size_t, access C.uint32_t, out *handle) C.int {
	return status(newBulkRegion(h, access, out, func(r *bulkRegion, e *bulkEngine, rights verbena.Access) error {
		memory, err := bytesAt(data, size)
		if err == nil {
			C.capi_share_faults()
			r.Region, err = e.Register(memory, rights)
		}
		return err
	}))
}

type domainBufferFunc func(*device, *verbena.Domain, verbena.Access) (*gpu.Buffer, error)

func newBulkGPURegion(h, engine handle, access C.uint32_t, out *handle, makeBuffer domainBufferFunc) (pointer C.uint64_t, err error) {
	d, err := lookup[*device](h)
	if err != nil {
		return 0, err
	}
	err = newBulkRegion(engine, access, out, func(r *bulkRegion, e *bulkEngine, rights verbena.Access) (err error) {
		if rights&(verbena.ReadOnly|verbena.RemoteRead) == 0 { // as Engine.Register does, or an iWARP card would let a reader write
			rights |= verbena.ReadTarget
		}
		if r.buffer, err = makeBuffer(d, e.Domain(), rights); err != nil {
			return err
		}
		if r.Region, err = e.Adopt(r.buffer.Region()); err != nil {
			return errors.Join(err, r.buffer.Close())
		}
		pointer = C.uint64_t(r.buffer.Pointer())
		return nil
	})
	return pointer, err
}

//export goBulkGPUAlloc
func goBulkGPUAlloc(h, engine handle, size C.size_t, access C.uint32_t, out *handle, pointer *C.uint64_t) C.int {
	var err error
	*pointer, err = newBulkGPURegion(h, engine, access, out, func(d *device, in *verbena.Domain, a verbena.Access) (*gpu.Buffer, error) {
		return d.AllocIn(in, length(size), a)
	})
	return status(err)
}

//export goBulkGPUAdopt
func goBulkGPUAdopt(h, engine handle, pointer C.uint64_t, size C.size_t, access C.uint32_t, out *handle) C.int {
	_, err := newBulkGPURegion(h, engine, access, out, func(d *device, in *verbena.Domain, a verbena.Access) (*gpu.Buffer, error) {
		return d.AdoptIn(in, uint64(pointer), length(size), a)
	})
	return status(err)
}

//export goBulkGetRemote
func goBulkGetRemote(h handle, out *C.verbena_bulk_remote) C.int {
	r, err := lookup[*bulkRegion](h)
	if err == nil {
		_, err = r.Remote().AppendBinary(ownBytes(out)[:0])
	}
	return status(err)
}

var _ [bulk.RemoteSize]C.uint8_t = C.verbena_bulk_remote{}.bytes
