package gpu

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/gpu/internal/cuda"
)

// A Buffer is GPU memory that a connection, or those of a domain, can use. Making one takes
// milliseconds, so make few and reuse them.
//
// The network and the GPU do not know of each other's work. Call [Buffer.Arrived]
// between the network's writing and a kernel's reading, and [Buffer.Leaving] between
// a kernel's writing and the network's reading.
type Buffer struct {
	device  *Device
	span    span
	managed bool
	route   Route
	region  *verbena.Region
	host    []byte      // the staged copy
	stream  cuda.Stream // its own, so that one connection's copies do not wait for another's

	mu     sync.RWMutex
	closed bool
	undo   []func() error // what Close does, last first
}

// Region returns what operations and [verbena.Conn.Remote] take. It is closed with the buffer.
func (b *Buffer) Region() *verbena.Region { return b.region }

// Pointer returns the device address of the first byte, for CUDA code.
func (b *Buffer) Pointer() uint64 { return b.span.start }

// Len returns the buffer's size in bytes.
func (b *Buffer) Len() int { return b.span.size }

// Route returns how data gets between the buffer and the network.
func (b *Buffer) Route() Route { return b.route }

// Arrived makes bytes that came from the network visible to kernels launched after it
// returns. Call it once a completion, or the peer, has said that they are there. It
// copies if the buffer is staged, and flushes if the GPU needs that.
func (b *Buffer) Arrived(offset, length int) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	switch err := b.check(offset, length); {
	case err != nil || length == 0:
		return err
	case b.host != nil:
		return b.device.ctx.Upload(b.span.start+uint64(offset), b.host[offset:][:length], b.stream)
	case b.route.Flush:
		return b.device.ctx.Flush()
	}
	return nil
}

// Leaving makes bytes ready for the network to read, by this end's operation or the
// peer's. The kernels that write them must have finished. It copies if the buffer is staged.
func (b *Buffer) Leaving(offset, length int) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if err := b.check(offset, length); err != nil || length == 0 || b.host == nil {
		return err
	}
	return b.device.ctx.Download(b.host[offset:][:length], b.span.start+uint64(offset), b.stream)
}

func (b *Buffer) check(offset, length int) error {
	switch {
	case b.closed:
		return fmt.Errorf("the GPU buffer is closed: %w", verbena.ErrClosed)
	case offset < 0 || length < 0 || offset > b.span.size-length:
		return fmt.Errorf("%w: %d bytes at offset %d lie outside a GPU buffer of %d bytes",
			verbena.ErrInvalid, length, offset, b.span.size)
	}
	return nil
}

// Close closes the region, and waits for the streams given to [Device.ReleaseAfter].
// Memory from [Device.Alloc] is then freed, once the kernels launched so far have ended.
// It fails with [verbena.ErrBusy] while an operation uses the region. Later calls return nil.
func (b *Buffer) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	// While a card can reach the memory, it must not be given to anyone else.
	if err := b.region.Close(); err != nil {
		return err
	}
	b.closed = true
	defer b.device.remove(b)
	return errors.Join(b.device.releases.await(b.span), b.unwind(0))
}

func (b *Buffer) onClose(f func() error) { b.undo = append(b.undo, f) }

// unwind undoes all but the first keep steps of the buffer's making.
func (b *Buffer) unwind(keep int) error {
	var errs []error
	for _, undo := range slices.Backward(b.undo[keep:]) {
		errs = append(errs, undo())
	}
	b.undo = b.undo[:keep]
	return errors.Join(errs...)
}
