//go:build native

package main

// #include "verbena.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

var errAborted = errors.New("the transfer was stopped")

type bulkTransfer struct{ *bulk.Transfer }

func (*bulkTransfer) kind() kind { return kindBulkTransfer }

func (t *bulkTransfer) close() error {
	t.Cancel()
	<-t.Done()
	return nil
}

// result waits for the transfer. One that this end stopped has not lost its peer.
func (t *bulkTransfer) result() error {
	err := t.Wait()
	if !errors.Is(err, verbena.ErrTimeout) && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		return fmt.Errorf("%w: %s", errAborted, err.Error())
	}
	return err
}

func readPieces(first *C.verbena_bulk_piece, count C.size_t) ([]bulk.Piece, error) {
	theirs, err := arrayAt(first, count)
	if err != nil {
		return nil, err
	}
	pieces := make([]bulk.Piece, len(theirs))
	for i := range theirs {
		if pieces[i], err = readPiece(&theirs[i]); err != nil {
			return nil, fmt.Errorf("piece %d: %w", i, err)
		}
	}
	return pieces, nil
}

func readPiece(p *C.verbena_bulk_piece) (piece bulk.Piece, err error) {
	r, err := lookup[*bulkRegion](p.region)
	if err != nil {
		return piece, err
	}
	if p.remote == nil {
		return piece, invalid("remote is NULL")
	}
	var remote bulk.Remote
	if err := remote.UnmarshalBinary(ownBytes(p.remote)); err != nil {
		return piece, err
	}
	offset, size := length(p.remote_offset), length(p.size)
	if offset+size > remote.Len() {
		return piece, invalid("%d bytes at offset %d lie outside the peer's memory of %d bytes",
			uint64(p.size), uint64(p.remote_offset), remote.Len())
	}
	return bulk.Piece{Local: r.Slice(length(p.offset), size), Remote: remote.Slice(offset, size)}, nil
}

func startTransfer(isRead C.int, h handle, first *C.verbena_bulk_piece, count C.size_t, data unsafe.Pointer, size C.size_t) (*bulkTransfer, error) {
	p, err := lookup[*bulkPeer](h)
	if err != nil {
		return nil, err
	}
	pieces, err := readPieces(first, count)
	if err != nil {
		return nil, err
	}
	notice, err := bytesAt(data, size)
	if err != nil {
		return nil, err
	}
	start := p.StartWrite
	if isRead != 0 {
		start = p.StartRead
	}
	t, err := start(context.Background(), pieces, notice)
	return &bulkTransfer{t}, err
}

// await reports whether the transfer is done before ctx ends.
func (t *bulkTransfer) await(ctx context.Context) bool {
	select {
	case <-t.Done():
		return true
	default:
	}
	select {
	case <-t.Done():
		return true
	case <-ctx.Done():
		return false
	}
}

//export goBulkTransfer
func goBulkTransfer(isRead C.int, h handle, first *C.verbena_bulk_piece, count C.size_t, notice unsafe.Pointer, size C.size_t,
	micros C.int64_t, cancel handle,
) C.int {
	return status(limit{micros, cancel}.run(func(ctx context.Context) error {
		t, err := startTransfer(isRead, h, first, count, notice, size)
		if err != nil {
			return err
		}
		if !t.await(ctx) {
			t.Cancel()
		}
		return t.result()
	}))
}

//export goBulkStart
func goBulkStart(isRead C.int, h handle, first *C.verbena_bulk_piece, count C.size_t, notice unsafe.Pointer, size C.size_t,
	queue handle, id C.uint64_t, out *handle,
) C.int {
	q, err := lookup[*bulkQueue](queue)
	if queue != 0 && err != nil {
		return status(err)
	}
	t, err := startTransfer(isRead, h, first, count, notice, size)
	if err != nil {
		return status(err)
	}
	*out = newHandle(t) // before another thread can get the id
	if q != nil {
		go func() {
			<-t.Done()
			q.add(id)
		}()
	}
	return C.VERBENA_OK
}

//export goBulkWait
func goBulkWait(h handle, micros C.int64_t, cancel handle) C.int {
	t, err := lookup[*bulkTransfer](h)
	if err != nil {
		return status(err)
	}
	return status(limit{micros, cancel}.run(func(ctx context.Context) error {
		if !t.await(ctx) {
			return ctx.Err()
		}
		err := t.result()
		if e, _ := find(h); errors.Is(err, errAborted) && (e == nil || e.closing.Load()) {
			return closedError(h)
		}
		return err
	}))
}

//export goBulkCancel
func goBulkCancel(h handle) C.int {
	t, err := lookup[*bulkTransfer](h)
	if err == nil {
		t.Cancel()
	}
	return status(err)
}

//export goBulkGetProgress
func goBulkGetProgress(h handle, arrived, total *C.uint64_t) C.int {
	t, err := lookup[*bulkTransfer](h)
	if err == nil {
		done, all := t.Progress()
		*arrived, *total = C.uint64_t(done), C.uint64_t(all)
	}
	return status(err)
}
