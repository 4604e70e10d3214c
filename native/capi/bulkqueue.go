//go:build native

package main

// #include "verbena.h"
import "C"

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/fifo"
)

// A bulkQueue holds the ids of transfers that are done.
type bulkQueue struct {
	mu      sync.Mutex
	ids     fifo.Queue[C.uint64_t]
	fd      int           // an eventfd whose count is that of ids
	changed chan struct{} // closed by the next change; nil once the queue is closed
}

func (*bulkQueue) kind() kind { return kindBulkQueue }

func (q *bulkQueue) close() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	close(q.changed)
	q.changed = nil
	return unix.Close(q.fd)
}

func (q *bulkQueue) add(id C.uint64_t) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.changed == nil {
		return
	}
	q.ids.Push(id)
	_, _ = unix.Write(q.fd, binary.NativeEndian.AppendUint64(nil, 1)) // fails only at a count of 2^64
	close(q.changed)
	q.changed = make(chan struct{})
}

// take gives the oldest id, or else a channel to wait on.
func (q *bulkQueue) take(id *C.uint64_t) (changed <-chan struct{}, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.changed == nil:
		return nil, fmt.Errorf("the queue is closed%.0w", verbena.ErrClosed)
	case q.ids.Len() == 0:
		return q.changed, nil
	}
	*id = q.ids.Pop()
	_, _ = unix.Read(q.fd, make([]byte, 8))
	return nil, nil
}

//export goBulkQueueNew
func goBulkQueueNew(out *handle, fd *C.int) C.int {
	event, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK|unix.EFD_SEMAPHORE)
	if err != nil {
		return status(fmt.Errorf("make a queue's descriptor: %w", err))
	}
	*out, *fd = newHandle(&bulkQueue{fd: event, changed: make(chan struct{})}), C.int(event)
	return C.VERBENA_OK
}

//export goBulkQueueNext
func goBulkQueueNext(h handle, micros C.int64_t, cancel handle, id *C.uint64_t) C.int {
	q, err := lookup[*bulkQueue](h)
	if err != nil {
		return status(err)
	}
	return status(limit{micros, cancel}.run(func(ctx context.Context) error {
		for {
			changed, err := q.take(id)
			if changed == nil {
				return err
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}))
}
