//go:build native

package main

// #include "process.h"
import "C"

import (
	"errors"
	"math"
	"unsafe"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu"
)

type region struct {
	*verbena.Region
	conn   *verbena.Conn
	free   func()      // if the memory is the library's
	buffer *gpu.Buffer // if it is a GPU's
}

func (*region) kind() kind { return kindRegion }

func (r *region) close() error {
	if r.buffer != nil {
		return r.buffer.Close()
	}
	err := r.Close()
	if err == nil && r.free != nil { // or a card may still reach it
		r.free()
	}
	return err
}

// The header's access bits are passed on as they are.
var _ = [1]struct{}{}[(C.VERBENA_REMOTE_READ^verbena.RemoteRead)|(C.VERBENA_REMOTE_WRITE^verbena.RemoteWrite)|
	(C.VERBENA_REMOTE_ATOMIC^verbena.RemoteAtomic)|(C.VERBENA_READ_ONLY^verbena.ReadOnly)|(C.VERBENA_READ_TARGET^verbena.ReadTarget)]

// regionFor checks what every call that makes a region is given.
func regionFor(conn handle, access C.uint32_t) (*region, verbena.Access, error) {
	c, err := lookup[*connection](conn)
	if err != nil {
		return nil, 0, err
	}
	rights, err := readAccess(access)
	return &region{conn: c.Conn}, rights, err
}

func readAccess(access C.uint32_t) (verbena.Access, error) {
	if access > math.MaxUint8 {
		return 0, invalid("unknown access bits in %#x", access)
	}
	return verbena.Access(access), nil
}

//export goAlloc
func goAlloc(conn handle, size C.size_t, access C.uint32_t, out *handle, data *unsafe.Pointer) C.int {
	r, rights, err := regionFor(conn, access)
	if err != nil {
		return status(err)
	}
	memory, free, err := mapMemory(length(size))
	if err != nil {
		return status(err)
	}
	if r.Region, err = r.conn.Register(memory, rights); err != nil {
		free()
		return status(err)
	}
	r.free = free
	*out, *data = newHandle(r), unsafe.Pointer(&memory[0])
	return C.VERBENA_OK
}

//export goRegister
func goRegister(conn handle, data unsafe.Pointer, size C.size_t, access C.uint32_t, out *handle) C.int {
	r, rights, err := regionFor(conn, access)
	if err != nil {
		return status(err)
	}
	memory, err := bytesAt(data, size)
	if err != nil {
		return status(err)
	}
	C.capi_share_faults()
	if r.Region, err = r.conn.Register(memory, rights); err == nil {
		*out = newHandle(r)
	}
	return status(err)
}

//export goGetRemote
func goGetRemote(h handle, out *C.verbena_remote) C.int {
	r, err := lookup[*region](h)
	if err != nil {
		return status(err)
	}
	remote, err := r.conn.Remote(r.Region)
	if err == nil {
		_, err = remote.AppendBinary(ownBytes(out)[:0])
	}
	return status(orClosed(h, err))
}

// orClosed gives a call that lost a race with the region's closing the code that a later
// call gets. To package verbena, a closed region is an invalid argument.
func orClosed(h handle, err error) error {
	if errors.Is(err, verbena.ErrInvalid) {
		if e, _ := find(h); e == nil || e.closing.Load() {
			return closedError(h)
		}
	}
	return err
}
