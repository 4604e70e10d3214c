package verbena

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/memlimit"
	"github.com/verbena-rdma/verbena/internal/provider"
)

// A Domain is a protection domain that connections share through
// [Config.Domain]: each of them can use all its regions, and so can each of
// their peers that knows a key. The zero value is ready to use.
type Domain struct {
	mu      sync.Mutex
	pds     map[provider.Device]provider.PD
	joined  map[provider.Device]bool // those of pds that connections have used
	regions map[*Region]struct{}
	conns   int
	closed  bool
}

// Alloc makes a zeroed region of size bytes, as [Conn.Alloc] does.
func (d *Domain) Alloc(size int, access Access) (*Region, error) { return d.alloc(size, access, nil) }

// Register makes a region of buf, as [Conn.Register] does.
//
// A region is registered at once on the devices of the domain's connections, and on
// any other when a connection brings it in. If a device refuses the region, using it
// on that device gives the error.
func (d *Domain) Register(buf []byte, access Access) (*Region, error) {
	return d.register(buf, access, nil)
}

func (d *Domain) alloc(size int, access Access, needed provider.Device) (*Region, error) {
	buf, err := allocate(size, memlimit.Make)
	if err != nil {
		return nil, err
	}
	return d.add(&Region{buf: buf, size: size, access: access, allocated: true}, needed)
}

func (d *Domain) register(buf []byte, access Access, needed provider.Device) (*Region, error) {
	if len(buf) > 0 && !dma.Usable(buf, access&ReadOnly == 0) {
		fix := "all of it must be mapped and readable, and within its file if it has one"
		if dma.Usable(buf, false) {
			fix = "it is not all writable; a read-only mapping needs the access ReadOnly"
		}
		return nil, fmt.Errorf("%w: register %d bytes: %w: %s", ErrInvalid, len(buf), syscall.EFAULT, fix)
	}
	return d.add(&Region{buf: buf, size: len(buf), access: access}, needed)
}

// add opens r, and registers it now so that no Post has to. It fails if the needed
// device refuses. If that is nil, device memory needs any one card.
func (d *Domain) add(r *Region, needed provider.Device) (*Region, error) {
	if r.size == 0 {
		return nil, fmt.Errorf("%w: a region cannot be empty", ErrInvalid)
	}
	if err := r.access.check(); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, fmt.Errorf("register memory: %w", ErrClosed)
	}
	r.domain = d
	if needed != nil {
		if err := r.registerOn(needed); err != nil {
			return nil, err
		}
	}
	taken := needed != nil
	for device := range d.joined {
		if !r.mailbox && r.registerOn(device) == nil { // a refusal is kept for those who use it there
			taken = true
		}
	}
	if r.beyond != nil && !taken {
		if err := d.registerOnAnyCard(r); err != nil {
			return nil, err
		}
	}
	if d.regions == nil {
		d.regions = make(map[*Region]struct{})
	}
	d.regions[r] = struct{}{}
	return r, nil
}

// Close closes all the domain's regions. It fails with [ErrBusy] until every
// connection that uses the domain is closed.
func (d *Domain) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns > 0 {
		return fmt.Errorf("close domain: %w by %d connections; close them first", ErrBusy, d.conns)
	}
	d.closed = true
	var errs []error
	for r := range d.regions {
		errs = append(errs, r.closeLocked())
	}
	for _, pd := range d.pds {
		errs = append(errs, pd.Close())
	}
	d.pds, d.joined = nil, nil
	return errors.Join(errs...)
}

// join counts a connection in, and returns the domain's counterpart on its device.
func (d *Domain) join(device provider.Device) (provider.PD, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, fmt.Errorf("%w: Config.Domain is closed", ErrInvalid)
	}
	if err := d.openPD(device); err != nil {
		return nil, err
	}
	if !d.joined[device] {
		d.joined[device] = true
		for r := range d.regions {
			if !r.mailbox {
				_ = r.registerOn(device) // kept for those who use it there
			}
		}
	}
	d.conns++
	return d.pds[device], nil
}

// openPD makes the domain's counterpart on device, unless that is done. The lock is held.
func (d *Domain) openPD(device provider.Device) error {
	if d.pds[device] != nil {
		return nil
	}
	pd, err := device.NewPD()
	if err != nil {
		return err
	}
	if d.pds == nil {
		d.pds, d.joined = make(map[provider.Device]provider.PD), make(map[provider.Device]bool)
	}
	d.pds[device] = pd
	return nil
}

func (d *Domain) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns--
}
