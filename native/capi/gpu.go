//go:build native

package main

// #include "verbena.h"
import "C"

import (
	"slices"
	"unsafe"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu"
	"github.com/verbena-rdma/verbena/ring"
)

type device struct{ *gpu.Device }

func (*device) kind() kind     { return kindGPU }
func (d *device) close() error { return d.Close() }

type arena struct {
	ring.Memory
	device *gpu.Device
}

func (*arena) kind() kind   { return kindArena }
func (*arena) close() error { return nil }

// paths are in the order of their bits.
var paths = []gpu.Path{gpu.PathDMABUF, gpu.PathPeerMem, gpu.PathStaged}

//export goGPUOpen
func goGPUOpen(index C.int, bits C.uint32_t, out *handle) C.int {
	if bits>>len(paths) != 0 {
		return status(invalid("unknown bits in paths %#x", bits))
	}
	var chosen []gpu.Path
	for i, path := range paths {
		if bits>>i&1 != 0 {
			chosen = append(chosen, path)
		}
	}
	d, err := gpu.Open(int(index), chosen...)
	if err == nil {
		*out = newHandle(&device{d})
	}
	return status(err)
}

//export goGPUGetInfo
func goGPUGetInfo(h handle, out *C.verbena_gpu_info) C.int {
	d, err := lookup[*device](h)
	if err != nil {
		return status(err)
	}
	var info C.verbena_gpu_info
	route := d.Route()
	setText(info.name[:], d.Name())
	setText(info.why[:], route.Why)
	if i := slices.Index(paths, route.Path); i >= 0 {
		info.path = 1 << i
	}
	if route.Flush {
		info.flush = 1
	}
	return status(writeStruct(out, &info, firstGPUInfoSize))
}

//export goGPUArena
func goGPUArena(h handle, pointer C.uint64_t, size C.size_t, out *handle) C.int {
	d, err := lookup[*device](h)
	if err != nil {
		return status(err)
	}
	memory, err := d.Arena(uint64(pointer), length(size))
	if err == nil {
		*out = newHandle(&arena{memory, d.Device})
	}
	return status(err)
}

type bufferFunc func(*device, *verbena.Conn, verbena.Access) (*gpu.Buffer, error)

func newGPURegion(h, conn handle, access C.uint32_t, out *handle, makeBuffer bufferFunc) (pointer C.uint64_t, err error) {
	d, err := lookup[*device](h)
	if err != nil {
		return 0, err
	}
	r, rights, err := regionFor(conn, access)
	if err != nil {
		return 0, err
	}
	if r.buffer, err = makeBuffer(d, r.conn, rights); err != nil {
		return 0, err
	}
	r.Region = r.buffer.Region()
	*out = newHandle(r)
	return C.uint64_t(r.buffer.Pointer()), nil
}

//export goGPUAlloc
func goGPUAlloc(h, conn handle, size C.size_t, access C.uint32_t, out *handle, pointer *C.uint64_t) C.int {
	var err error
	*pointer, err = newGPURegion(h, conn, access, out, func(d *device, c *verbena.Conn, a verbena.Access) (*gpu.Buffer, error) {
		return d.Alloc(c, length(size), a)
	})
	return status(err)
}

//export goGPUAdopt
func goGPUAdopt(h, conn handle, pointer C.uint64_t, size C.size_t, access C.uint32_t, out *handle) C.int {
	_, err := newGPURegion(h, conn, access, out, func(d *device, c *verbena.Conn, a verbena.Access) (*gpu.Buffer, error) {
		return d.Adopt(c, uint64(pointer), length(size), a)
	})
	return status(err)
}

func synchronize(f func(*gpu.Buffer, int, int) error, h handle, offset, size C.size_t) error {
	e, err := find(h)
	if err != nil {
		return err
	}
	var buffer *gpu.Buffer
	switch r := e.object.(type) {
	case *region:
		buffer = r.buffer
	case *bulkRegion:
		buffer = r.buffer
	default:
		return wrongKind(h, kindRegion)
	}
	if buffer == nil {
		return invalid("the region is in host memory, which needs no such call")
	}
	return f(buffer, length(offset), length(size))
}

//export goGPUArrived
func goGPUArrived(h handle, offset, size C.size_t) C.int {
	return status(synchronize((*gpu.Buffer).Arrived, h, offset, size))
}

//export goGPULeaving
func goGPULeaving(h handle, offset, size C.size_t) C.int {
	return status(synchronize((*gpu.Buffer).Leaving, h, offset, size))
}

func copyWithHost(h handle, data unsafe.Pointer, size C.size_t, f func(*device, []byte) error) error {
	d, err := lookup[*device](h)
	if err != nil {
		return err
	}
	host, err := bytesAt(data, size)
	if err != nil {
		return err
	}
	return f(d, host)
}

//export goGPUUpload
func goGPUUpload(h handle, to C.uint64_t, from unsafe.Pointer, size C.size_t) C.int {
	return status(copyWithHost(h, from, size, func(d *device, host []byte) error { return d.Upload(uint64(to), host) }))
}

//export goGPUDownload
func goGPUDownload(h handle, to unsafe.Pointer, from C.uint64_t, size C.size_t) C.int {
	return status(copyWithHost(h, to, size, func(d *device, host []byte) error { return d.Download(host, uint64(from)) }))
}
