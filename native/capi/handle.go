//go:build native

package main

// #include "verbena.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena"
)

// A handle has its kind in the top byte. The rest is a serial number, scattered so that a
// handle which is off by a little names nothing.
type handle = C.verbena_handle

const (
	kindShift = 56
	scatter   = 0x9e3779b97f4a7c15 // odd, so multiplying by it repeats no number
)

type kind uint8

const (
	kindCancel kind = 0x51 + iota
	kindListener
	kindConn
	kindRegion
	kindRingListener
	kindRing
	kindGPU
	kindArena
	kindBulkEngine
	kindBulkListener
	kindBulkPeer
	kindBulkRegion
	kindBulkTransfer
	kindBulkQueue
	kindsEnd
)

func kindOf(h handle) kind { return kind(h >> kindShift) }

func (k kind) String() string {
	return "verbena_" + [...]string{
		"cancel", "listener", "conn", "region", "ring_listener", "ring", "gpu", "arena",
		"bulk_engine", "bulk_listener", "bulk_peer", "bulk_region", "bulk_transfer", "bulk_queue",
	}[k-kindCancel]
}

// An object is what a handle names.
type object interface {
	// kind must work on a nil pointer.
	kind() kind
	// close is not called again unless it returns verbena.ErrBusy.
	close() error
}

type entry struct {
	handle  handle
	object  object
	closing atomic.Bool
}

var table = struct {
	sync.RWMutex
	entries map[handle]*entry
	issued  uint64
}{entries: map[handle]*entry{}}

// recent spares most calls the table's lock and hash. It changes only under that lock.
var recent [256]atomic.Pointer[entry]

func recentPlace(h handle) *atomic.Pointer[entry] { return &recent[h%handle(len(recent))] }

func newHandle(o object) handle {
	table.Lock()
	defer table.Unlock()
	table.issued++
	h := handle(o.kind())<<kindShift | handle(table.issued*scatter&(1<<kindShift-1))
	table.entries[h] = &entry{handle: h, object: o}
	return h
}

func forget(h handle) {
	table.Lock()
	defer table.Unlock()
	recentPlace(h).CompareAndSwap(table.entries[h], nil)
	delete(table.entries, h)
}

func find(h handle) (*entry, error) {
	if e := recentPlace(h).Load(); e != nil && e.handle == h {
		return e, nil
	}
	return findInTable(h)
}

func findInTable(h handle) (*entry, error) {
	table.RLock()
	defer table.RUnlock()
	switch e, k := table.entries[h], kindOf(h); {
	case e != nil:
		recentPlace(h).Store(e)
		return e, nil
	case h == 0:
		return nil, fmt.Errorf("%w: it is 0", errHandle)
	case k < kindCancel || k >= kindsEnd:
		return nil, fmt.Errorf("%w: %#x did not come from this library", errHandle, uint64(h))
	}
	return nil, closedError(h)
}

func closedError(h handle) error {
	return fmt.Errorf("the %v %#x is closed%.0w", kindOf(h), uint64(h), verbena.ErrClosed)
}

func wrongKind(h handle, want any) error {
	return fmt.Errorf("%w: this is a %v, and the call takes a %v", errHandle, kindOf(h), want)
}

func lookup[T object](h handle) (o T, err error) {
	e, err := find(h)
	if err != nil {
		return o, err
	}
	o, ok := e.object.(T)
	if !ok {
		return o, wrongKind(h, o.kind())
	}
	return o, nil
}

//export goClose
func goClose(h handle) C.int {
	e, err := find(h)
	if err != nil {
		return status(err)
	}
	if e.closing.Swap(true) {
		return status(closedError(h))
	}
	switch err = e.object.close(); {
	case kindOf(h) == kindRing: // it forgets itself, once its slots and frames are back
	case errors.Is(err, verbena.ErrBusy):
		e.closing.Store(false)
	default:
		forget(h)
	}
	return status(err)
}
