package verbena

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/auto"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// A deviceMemory is the start of memory that a card can reach and the CPU cannot.
type deviceMemory interface {
	register(pd provider.PD, length uint64, rights work.Access) (provider.MR, error)
}

type deviceAddress uint64

func (a deviceAddress) register(pd provider.PD, length uint64, rights work.Access) (provider.MR, error) {
	return pd.RegisterDeviceMemory(uint64(a), length, rights)
}

// RegisterDeviceMemory makes a region of length bytes of another device's memory,
// at an address that a kernel module such as nvidia-peermem resolves for the card.
// Package gpu is the easier way to it. The region has no Bytes, and the memory must
// stay allocated until it is closed. The soft provider returns [errors.ErrUnsupported].
//
// A ConnectX card's driver copies short messages with the CPU. So there, Post refuses
// a receive whose first 64 bytes reach such a region, unless the program was started
// with MLX5_SCATTER_TO_CQE=0. Writes, reads and sends need nothing.
func (c *Conn) RegisterDeviceMemory(address uint64, length int, access Access) (*Region, error) {
	return c.domain.registerDeviceMemory(address, length, access, c.device)
}

// RegisterDeviceMemory is [Conn.RegisterDeviceMemory] for all the domain's connections, as
// [Domain.RegisterDMABUF] describes.
func (d *Domain) RegisterDeviceMemory(address uint64, length int, access Access) (*Region, error) {
	return d.registerDeviceMemory(address, length, access, nil)
}

func (d *Domain) registerDeviceMemory(address uint64, length int, access Access, needed provider.Device) (*Region, error) {
	if address == 0 || length < 0 || address > math.MaxUint64-uint64(length) {
		return nil, fmt.Errorf("%w: address %#x and length %d name no device memory", ErrInvalid, address, length)
	}
	return d.add(&Region{beyond: deviceAddress(address), size: length, access: access}, needed)
}

// A noCardError is [errors.ErrUnsupported], whatever keeps the cards from use.
type noCardError struct{ cause error }

func (e noCardError) Unwrap() []error { return []error{errors.ErrUnsupported, e.cause} }

func (e noCardError) Error() string {
	return "only an RDMA card can reach a device's memory: " + e.cause.Error()
}

// registerOnAnyCard stops at the first card that takes r, and the others get it when a
// connection brings them in. It returns the first refusal if none does. The lock is held.
func (d *Domain) registerOnAnyCard(r *Region) error {
	cards, first := auto.Cards()
	if first != nil {
		return noCardError{first}
	}
	for _, card := range cards {
		err := d.openPD(card)
		if err == nil {
			err = r.registerOn(card)
		}
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// reachesDeviceMemory reports whether any of the first n bytes of op's slices is a device's.
func (op *Op) reachesDeviceMemory(n int) bool {
	for s, more := op.Local, op.More; n > 0; s, more = more[0], more[1:] {
		if s.length != 0 && s.region.buf == nil {
			return true
		}
		if n -= s.length; len(more) == 0 {
			break
		}
	}
	return false
}

func (c *Conn) errCopiedReceive() error {
	return fmt.Errorf("%w: the driver of %s copies messages of up to %d bytes with the CPU, which cannot reach "+
		"device memory; have the peer write there, or start the program with MLX5_SCATTER_TO_CQE=0",
		errors.ErrUnsupported, c.info.Device, c.limits.CopiedReceive)
}

type dmabuf struct{ fd, offset int }

func (d dmabuf) register(pd provider.PD, length uint64, rights work.Access) (provider.MR, error) {
	return pd.RegisterDMABUF(d.fd, uint64(d.offset), length, rights)
}

// RegisterDMABUF makes a region of length bytes of a DMA-BUF, such as GPU memory,
// starting at offset. The region has no Bytes, and fd must stay open until it is
// closed. The soft provider, and devices that cannot, return [errors.ErrUnsupported].
// Receives are restricted as for [Conn.RegisterDeviceMemory].
func (c *Conn) RegisterDMABUF(fd, offset, length int, access Access) (*Region, error) {
	return c.domain.registerDMABUF(fd, offset, length, access, c.device)
}

// RegisterDMABUF is [Conn.RegisterDMABUF] for all the domain's connections. It succeeds if any
// card of this machine that is up takes the memory, even before the domain has a connection. With
// no such card, the error is [errors.ErrUnsupported].
//
// On a device that refuses the region, as the soft one does, Post and [Conn.Remote] return that
// refusal, and the connection goes on.
func (d *Domain) RegisterDMABUF(fd, offset, length int, access Access) (*Region, error) {
	return d.registerDMABUF(fd, offset, length, access, nil)
}

func (d *Domain) registerDMABUF(fd, offset, length int, access Access, needed provider.Device) (*Region, error) {
	if fd < 0 || fd > math.MaxInt32 || offset < 0 || length < 0 {
		return nil, fmt.Errorf("%w: descriptor %d, offset %d and length %d name no part of a DMA-BUF",
			ErrInvalid, fd, offset, length)
	}
	return d.add(&Region{beyond: dmabuf{fd, offset}, size: length, access: access}, needed)
}
