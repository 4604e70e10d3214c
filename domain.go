package verbena

import (
	"errors"
	"fmt"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// A Domain is a protection domain that connections share through
// [Config.Domain]: each of them can use all its regions, and so can each of
// their peers that knows a key. The zero value is ready to use.
type Domain struct {
	mu      sync.Mutex
	pds     map[provider.Device]provider.PD
	regions map[*Region]struct{}
	conns   int
	closed  bool
}

// Alloc makes a zeroed region of size bytes, aligned for atomics.
func (d *Domain) Alloc(size int, access Access) (*Region, error) {
	buf, err := allocate(size)
	if err != nil {
		return nil, err
	}
	return d.Register(buf, access)
}

// Register makes a region of buf. Each device registers it on first use.
func (d *Domain) Register(buf []byte, access Access) (*Region, error) {
	return d.add(&Region{domain: d, buf: buf, size: len(buf), access: access})
}

func (d *Domain) add(r *Region) (*Region, error) {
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
	d.pds = nil
	return errors.Join(errs...)
}

// join counts a connection in, and returns the domain's counterpart on its device.
func (d *Domain) join(device provider.Device) (provider.PD, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, fmt.Errorf("%w: Config.Domain is closed", ErrInvalid)
	}
	pd := d.pds[device]
	if pd == nil {
		var err error
		if pd, err = device.NewPD(); err != nil {
			return nil, err
		}
		if d.pds == nil {
			d.pds = make(map[provider.Device]provider.PD)
		}
		d.pds[device] = pd
	}
	d.conns++
	return pd, nil
}

func (d *Domain) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns--
}
