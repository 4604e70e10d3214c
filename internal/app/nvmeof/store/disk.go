// Package store keeps a namespace's blocks in a raw image or on a block device.
package store

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/wire"
)

// maxCalls bounds the threads that one stalled disk can hold.
const maxCalls = 32

// A medium is an open file or device. ReadAt and WriteAt fail unless they move every
// byte. Only zero and discard may fail with errors.ErrUnsupported.
type medium interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// tryCache reads or writes, and reports whether it has moved every byte without waiting.
	tryCache(data []byte, offset int64, write bool) bool
	// check fails if what is written would not be found under the medium's name.
	check() error
	// abandon closes it, and leaves its name as it was before it was opened.
	abandon() error
	sync() error
	zero(at wire.Extent, mayDeallocate bool) error
	discard(at wire.Extent) error
}

// A Disk is safe for concurrent use. Calls that overlap take effect in the order in
// which they began, unless both only read.
type Disk struct {
	path   string
	info   wire.NamespaceInfo
	medium medium
	order  order
	calls  chan struct{}

	syncing    sync.Mutex
	syncsBegun atomic.Uint64
	failure    atomic.Pointer[error]
}

func newDisk(path string, info wire.NamespaceInfo, m medium) *Disk {
	return &Disk{path: path, info: info, medium: m, calls: make(chan struct{}, maxCalls)}
}

// Path is the name that the disk was opened by.
func (d *Disk) Path() string { return d.path }

// Info describes the disk.
func (d *Disk) Info() wire.NamespaceInfo { return d.info }

func (d *Disk) begin(at wire.Extent, changes bool) *turn {
	t := d.order.wait(at, changes)
	d.calls <- struct{}{}
	return t
}

func (d *Disk) end(t *turn) {
	<-d.calls
	d.order.finish(t)
}

// Read fills data. It works on a disk that has failed, so that what is left can be saved.
func (d *Disk) Read(data []byte, offset int64) error {
	defer d.end(d.begin(wire.Extent{Offset: offset, Length: int64(len(data))}, false))
	_, err := d.medium.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("read %s: it has become shorter since it was opened", d.path)
	}
	return err
}

// TryRead reports whether it has filled data, which it does only from the system's cache.
func (d *Disk) TryRead(data []byte, offset int64) bool { return d.try(data, offset, false) }

// TryWrite reports whether the cache has taken all of data at once. If not, it may have taken part.
func (d *Disk) TryWrite(data []byte, offset int64) bool {
	return d.checkWritable() == nil && d.try(data, offset, true)
}

func (d *Disk) try(data []byte, offset int64, write bool) bool {
	t := d.order.try(wire.Extent{Offset: offset, Length: int64(len(data))}, write)
	if t == nil {
		return false
	}
	defer d.order.finish(t)
	return d.medium.tryCache(data, offset, write)
}

// Write returns once the system has the data, which then outlives this process.
func (d *Disk) Write(data []byte, offset int64) error {
	defer d.end(d.begin(wire.Extent{Offset: offset, Length: int64(len(data))}, true))
	if err := d.checkWritable(); err != nil {
		return err
	}
	_, err := d.medium.WriteAt(data, offset)
	return err
}

var zeros [256 << 10]byte

// Zero makes an extent read as zeros.
func (d *Disk) Zero(at wire.Extent, mayDeallocate bool) error {
	defer d.end(d.begin(at, true))
	if err := d.checkWritable(); err != nil {
		return err
	}
	if err := d.medium.zero(at, mayDeallocate); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	for done := int64(0); done < at.Length; done += int64(len(zeros)) {
		if _, err := d.medium.WriteAt(zeros[:min(int64(len(zeros)), at.Length-done)], at.Offset+done); err != nil {
			return err
		}
	}
	return nil
}

// Discard frees extents, if the medium can.
func (d *Disk) Discard(extents []wire.Extent) error {
	if len(extents) == 0 {
		return nil
	}
	// One turn covers all: the last extent must not fall behind a write that began later.
	first, end := extents[0].Offset, int64(0)
	for _, at := range extents {
		first, end = min(first, at.Offset), max(end, at.Offset+at.Length)
	}
	defer d.end(d.begin(wire.Extent{Offset: first, Length: end - first}, true))
	if err := d.checkWritable(); err != nil {
		return err
	}
	for _, at := range extents {
		if err := d.medium.discard(at); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	return nil
}

// Sync returns nil once every change that has returned is on stable storage.
//
// Linux reports a failed write-back once, and then treats the pages as clean. So
// syncs run one at a time, lest one take the error that another needed, and after a
// failure none succeeds.
func (d *Disk) Sync() error {
	if d.info.ReadOnly {
		return nil
	}
	before := d.syncsBegun.Load()
	d.syncing.Lock()
	defer d.syncing.Unlock()
	if sharedAnother := d.syncsBegun.Load() != before; sharedAnother || d.Failed() {
		return d.err()
	}
	d.syncsBegun.Add(1)
	if err := d.medium.sync(); err != nil {
		d.fail(err)
	}
	return d.checkWritable()
}

func (d *Disk) checkWritable() error {
	if !d.Failed() {
		if err := d.medium.check(); err != nil {
			d.fail(err)
		}
	}
	return d.err()
}

func (d *Disk) fail(cause error) {
	err := fmt.Errorf("%w; writes may have been lost, so it takes no more: "+
		"mend the cause, start again, and check its file system", cause)
	d.failure.CompareAndSwap(nil, &err)
}

// Failed reports whether a sync has failed, or the file has been found gone.
func (d *Disk) Failed() bool { return d.failure.Load() != nil }

func (d *Disk) err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close syncs the disk and unlocks it. No other call may be running.
func (d *Disk) Close() error { return errors.Join(d.Sync(), d.medium.Close()) }
