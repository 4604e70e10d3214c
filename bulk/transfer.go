package bulk

import (
	"bytes"
	"context"
	"fmt"
	"math"

	"github.com/verbena-rdma/verbena"
)

// A Piece is local memory, and the remote memory that it is written to or read from. Remote must
// be at least as long as Local.
type Piece struct {
	Local  Slice
	Remote Remote
}

// A piece is one that has been checked, or what is left of it.
type piece struct {
	local                     *Region
	remote                    uint64
	localOffset, remoteOffset int
	length                    int
}

// A Transfer is a read or a write of many pieces, with its notice.
type Transfer struct {
	peer    *Peer
	kind    verbena.Kind
	size    int64
	regions []*Region // held
	done    chan struct{}

	// The rest is guarded by the peer's lock.
	pieces []piece // that no lane has taken yet
	queued int64   // bytes that wait for a lane
	left   int64   // bytes that are not known to have arrived
	onLane int     // chunks that lanes have

	notice     []byte // nil once it has arrived
	noticeSent bool

	refusals  map[*link]error // of the devices that cannot reach its memory
	err       error
	failedAt  int // the peer's tick
	stopWatch func() bool
}

// Write copies each piece's local memory to its remote memory, and returns when all has landed. A
// notice, unless empty, then goes to the peer's [Peer.NextNotice], and Write waits for it to arrive too.
//
// If ctx ends first, Write returns within 0.3 s with the local memory free, and the Peer goes on.
func (p *Peer) Write(ctx context.Context, pieces []Piece, notice []byte) error {
	return wait(p.StartWrite(ctx, pieces, notice))
}

// Read is like [Peer.Write], but fills the local memory. Its notice tells the peer that the remote memory is free.
func (p *Peer) Read(ctx context.Context, pieces []Piece, notice []byte) error {
	return wait(p.StartRead(ctx, pieces, notice))
}

func wait(t *Transfer, err error) error {
	if err != nil {
		return err
	}
	return t.Wait()
}

// StartWrite is [Peer.Write] without the wait. The transfer runs until it is done or ctx ends, and
// keeps no reference to pieces or notice. After an error, nothing has started.
func (p *Peer) StartWrite(ctx context.Context, pieces []Piece, notice []byte) (*Transfer, error) {
	return p.startTransfer(ctx, verbena.OpWrite, pieces, notice)
}

// StartRead is to [Peer.Read] what [Peer.StartWrite] is to Write.
func (p *Peer) StartRead(ctx context.Context, pieces []Piece, notice []byte) (*Transfer, error) {
	return p.startTransfer(ctx, verbena.OpRead, pieces, notice)
}

func (p *Peer) startTransfer(ctx context.Context, kind verbena.Kind, pieces []Piece, notice []byte) (*Transfer, error) {
	t := &Transfer{peer: p, kind: kind, done: make(chan struct{}), pieces: make([]piece, 0, len(pieces))}
	err := ctx.Err()
	if len(notice) > MaxNotice {
		err = fmt.Errorf("%w: a notice of %d bytes, and the most is %d; write more to a region", verbena.ErrTooLarge, len(notice), MaxNotice)
	} else if len(notice) > 0 {
		t.notice = bytes.Clone(notice)
	}
	for i := 0; i < len(pieces) && err == nil; i++ {
		if err = t.add(&pieces[i]); err != nil {
			err = fmt.Errorf("piece %d: %w", i, err)
		}
	}
	if err == nil {
		err = p.enqueue(ctx, t)
	}
	if err != nil {
		t.releaseRegions()
		return nil, fmt.Errorf("%s: %w", t.describe(), err)
	}
	return t, nil
}

func (t *Transfer) add(given *Piece) error {
	local, remote := given.Local, given.Remote
	switch r := local.region; {
	case r == nil || r.engine != t.peer.engine:
		return invalid("the local memory is not a region of this engine")
	case !within(local.offset, local.length, r.Len()):
		return invalid("%d bytes at offset %d lie outside a region of %d", local.length, local.offset, r.Len())
	case remote.outOfRange:
		return errRemoteRange
	case local.length > remote.length:
		return invalid("%d local bytes, and the remote memory has %d", local.length, remote.length)
	case local.length == 0:
		return nil
	case remote.engine != t.peer.id:
		return fmt.Errorf("%w since it gave out this Remote, or that is another peer's; get a new one from it", ErrRestarted)
	case int64(local.length) > math.MaxInt64/2-t.size:
		return fmt.Errorf("%w: the pieces add up to more than 2^62 bytes", verbena.ErrTooLarge)
	}
	t.size += int64(local.length)
	if n := len(t.pieces); n > 0 && t.pieces[n-1].local == local.region {
		last := &t.pieces[n-1]
		if last.remote == remote.region && last.localOffset+last.length == local.offset && last.remoteOffset+last.length == remote.offset {
			last.length += local.length
			return nil
		}
	} else if err := t.hold(local.region); err != nil {
		return err
	}
	t.pieces = append(t.pieces, piece{local.region, remote.region, local.offset, remote.offset, local.length})
	return nil
}

func (t *Transfer) hold(r *Region) error {
	switch {
	case !t.isWrite() && r.inner.Access()&verbena.ReadOnly != 0:
		return invalid("a read cannot fill a ReadOnly region")
	case !r.hold():
		return invalid("the local region is closed")
	}
	t.regions = append(t.regions, r)
	return nil
}

func (t *Transfer) releaseRegions() {
	for _, r := range t.regions {
		r.release()
	}
	t.regions = nil
}

func (t *Transfer) isWrite() bool { return t.kind == verbena.OpWrite }

func (t *Transfer) describe() string {
	switch {
	case !t.isWrite():
		return fmt.Sprintf("read from %v", t.peer.addr)
	case t.size == 0 && t.notice != nil:
		return fmt.Sprintf("notify %v", t.peer.addr)
	}
	return fmt.Sprintf("write to %v", t.peer.addr)
}

// Done returns a channel that is closed when the transfer has succeeded or failed. Its local memory
// is then the program's again.
func (t *Transfer) Done() <-chan struct{} { return t.done }

// Wait waits for [Transfer.Done], and returns why the transfer failed, or nil.
func (t *Transfer) Wait() error {
	<-t.done
	return t.err
}

// Cancel fails the transfer with [context.Canceled], unless it is done. It does not wait.
func (t *Transfer) Cancel() { t.cancel(context.Canceled) }

func (t *Transfer) cancel(cause error) {
	t.peer.mu.Lock()
	defer t.peer.mu.Unlock()
	t.fail(cause)
	t.peer.sendNotices() // which may have waited for its own
}

// Progress returns how many bytes are known to have arrived, and how many there are in all.
func (t *Transfer) Progress() (arrived, total int64) {
	t.peer.mu.Lock()
	defer t.peer.mu.Unlock()
	return t.size - t.left, t.size
}

// fail gives up what no lane has. The transfer is done once the lanes have let go of the rest.
func (t *Transfer) fail(cause error) {
	if t.err != nil || isClosed(t.done) {
		return
	}
	t.err = fmt.Errorf("%s: %w", t.describe(), cause)
	if t.noticeSent {
		t.err = fmt.Errorf("%w (the notice was sent, and may have arrived)", t.err)
	}
	p := t.peer
	p.backlog.bytes -= t.queued
	t.pieces, t.queued, t.failedAt = nil, 0, p.liveness.ticks
	if t.isWrite() {
		p.fences.failedWrites++
	}
	t.finishIfDone()
	p.wakeLanes() // which may be waiting for its keys
}

func (t *Transfer) finishIfDone() {
	if t.onLane > 0 || t.err == nil && (t.left > 0 || t.notice != nil) || isClosed(t.done) {
		return
	}
	if t.isWrite() && t.err != nil {
		t.peer.fences.failedWrites--
		t.peer.wakeLanes()
	}
	t.stopWatch()
	t.releaseRegions()
	delete(t.peer.backlog.active, t)
	delete(t.peer.backlog.refused, t)
	t.pieces = nil
	close(t.done)
}
