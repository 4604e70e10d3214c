package gpu

import (
	"errors"
	"fmt"
	"math"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu/internal/cuda"
)

const (
	// gpuPage is the unit in which the driver maps memory for a card. It is also the
	// largest host page, which is a DMA-BUF's unit.
	gpuPage = 64 << 10
	maxSize = min(1<<40, math.MaxInt-2*gpuPage)
)

// Alloc makes a zeroed buffer of size bytes of the GPU's memory, in the connection's domain.
func (d *Device) Alloc(conn *verbena.Conn, size int, access verbena.Access) (*Buffer, error) {
	return d.newBuffer(conn, access, func(b *Buffer) error { return b.allocate(size) })
}

// Adopt makes a buffer of size bytes that CUDA code has allocated on this GPU, such as
// with cudaMalloc. The memory stays that code's, to free after the buffer is closed.
func (d *Device) Adopt(conn *verbena.Conn, pointer uint64, size int, access verbena.Access) (*Buffer, error) {
	return d.newBuffer(conn, access, func(b *Buffer) error { return b.adopt(span{pointer, size}) })
}

// AllocIn is [Device.Alloc] for all the connections of a domain, which need have none yet. The buffer
// takes a direct path if any card of this machine does. Connections on a device that refuses it, as
// the soft one does, then cannot use it: see [verbena.Domain.RegisterDMABUF]. A staged one serves all.
func (d *Device) AllocIn(domain *verbena.Domain, size int, access verbena.Access) (*Buffer, error) {
	return d.newBuffer(domain, access, func(b *Buffer) error { return b.allocate(size) })
}

// AdoptIn is [Device.Adopt] for all the connections of a domain, as [Device.AllocIn] describes.
func (d *Device) AdoptIn(domain *verbena.Domain, pointer uint64, size int, access verbena.Access) (*Buffer, error) {
	return d.newBuffer(domain, access, func(b *Buffer) error { return b.adopt(span{pointer, size}) })
}

// newBuffer makes a buffer of the memory that find puts in its span.
func (d *Device) newBuffer(owner registrar, access verbena.Access, find func(*Buffer) error) (*Buffer, error) {
	b := &Buffer{device: d}
	err := d.use(func() error {
		err := find(b)
		if err == nil {
			err = b.connect(owner, access)
		}
		if err != nil {
			return errors.Join(err, b.unwind(0))
		}
		d.add(b)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

func checkSize(size int) error {
	if size <= 0 || size > maxSize {
		return fmt.Errorf("%w: a GPU buffer of %d bytes; the range is 1 to %d", verbena.ErrInvalid, size, maxSize)
	}
	return nil
}

func (b *Buffer) allocate(size int) error {
	if err := checkSize(size); err != nil {
		return err
	}
	d := b.device
	// The driver packs small allocations together. One more page gives whole pages of our own.
	base, err := d.ctx.Alloc(roundUp(size, gpuPage) + gpuPage)
	if err != nil {
		return fmt.Errorf("allocate %d bytes on GPU %d: %w", size, d.index, err)
	}
	// cuMemFree only "may" wait for kernels.
	b.onClose(func() error { return errors.Join(d.ctx.Synchronize(), d.ctx.Free(base)) })
	b.span = span{roundUp(base, gpuPage), size}
	return d.ctx.Zero(b.span.start, size, d.stream)
}

func (b *Buffer) adopt(s span) (err error) {
	b.span = s
	b.managed, err = b.device.inspect(s)
	return err
}

// inspect checks that s lies within one allocation on this GPU.
func (d *Device) inspect(s span) (managed bool, err error) {
	if err := checkSize(s.size); err != nil {
		return false, err
	}
	ask := func(attribute cuda.PointerAttribute) (value uint64) {
		if err == nil {
			value, err = d.ctx.PointerAttribute(s.start, attribute)
		}
		return value
	}
	if ask(cuda.MemoryType) != cuda.DeviceMemory && (err == nil || cuda.ResultOf(err) == cuda.InvalidValue) {
		return false, fmt.Errorf("%w: %#x is not a pointer to GPU memory; for host memory use Conn.Register",
			verbena.ErrInvalid, s.start)
	}
	managed, gpu := ask(cuda.IsManaged) != 0, ask(cuda.DeviceOrdinal)
	left := ask(cuda.RangeStart) + ask(cuda.RangeSize) - s.start
	switch {
	case err != nil:
		return false, fmt.Errorf("look up GPU pointer %#x: %w", s.start, err)
	case gpu != uint64(d.index) && !managed:
		return false, fmt.Errorf("%w: %#x is memory of GPU %d, not of GPU %d", verbena.ErrInvalid, s.start, gpu, d.index)
	case uint64(s.size) > left:
		return false, fmt.Errorf("%w: %d bytes at %#x, and its allocation ends after %d", verbena.ErrInvalid, s.size, s.start, left)
	}
	return managed, nil
}
