package bulk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/fifo"
)

const (
	// A chunk is a quarter of what its lane may have in flight, within these sizes.
	minChunk, maxChunk = 32 << 10, 1 << 20
	maxChunks          = 256 // in flight on a lane
	// maxFaults is how often a chunk may be the oldest on a lane that a remote fault ends. The fault
	// may be another transfer's, as it ends the connection in both directions.
	maxFaults = 3
)

// A chunk is the part of a piece that one operation moves.
type chunk struct {
	transfer *Transfer
	piece
	faults    int
	needsPong bool // to be sure that it has landed
	sample    sample
}

// A backlog is the work that waits for a lane. Lanes take from it whenever they have room, in the
// order in which the transfers were started.
type backlog struct {
	active  map[*Transfer]struct{}
	refused map[*Transfer]struct{} // by a device
	queue   fifo.Queue[*Transfer]
	dropped int     // from the front of queue, ever
	again   []chunk // that a lane has given up
	bytes   int64   // in those two
}

func (p *Peer) enqueue(ctx context.Context, t *Transfer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return p.err
	}
	b := &p.backlog
	t.left, t.queued = t.size, t.size
	t.stopWatch = context.AfterFunc(ctx, func() { t.cancel(ctx.Err()) })
	b.active[t] = struct{}{}
	if t.notice != nil {
		p.notices.waiting.Push(t)
		p.sendNotices()
	}
	if t.size == 0 {
		t.finishIfDone()
		return nil
	}
	b.queue.Push(t)
	if b.bytes += t.size; b.bytes <= minChunk && len(b.refused) == 0 {
		if l := p.bestLane(); l != nil {
			l.wake()
		}
		return nil
	}
	for _, l := range p.lanes {
		if l.works() {
			l.askKeys(t.pieces)
		}
	}
	p.wakeLanes()
	return nil
}

// wakeLanes wakes those that could take more. The others come back when a chunk completes.
func (p *Peer) wakeLanes() {
	for _, l := range p.lanes {
		if p.backlog.bytes > 0 && l.window.inFlight < l.window.size() && l.chunks.Len() < maxChunks {
			l.wake()
		}
	}
}

// bestLane returns the lane on which a little more would arrive first, or nil if none works.
func (p *Peer) bestLane() (best *lane) {
	delay := func(l *lane) float64 { // in windows; a lane that may have stopped counts as far behind
		return float64(l.silence.witnesses*int(tick/queueTarget)) + float64(l.window.inFlight+minChunk)/l.window.capacity
	}
	for _, l := range p.lanes {
		if l.works() && (best == nil || delay(l) < delay(best)) {
			best = l
		}
	}
	return best
}

// limit returns how many bytes the lane may have in flight: its window, but no more than its share
// of all the work. Otherwise the first lane to ask would take a short transfer alone, and a slow
// one would hold up its end.
func (l *lane) limit() int {
	p := l.peer
	work, capacity := float64(p.backlog.bytes), 0.0
	for _, each := range p.lanes {
		if each.works() {
			work, capacity = work+float64(each.window.inFlight), capacity+each.window.capacity
		}
	}
	share := work * l.window.capacity / capacity
	if share < minChunk && len(p.backlog.refused) == 0 {
		if best := p.bestLane(); best != l {
			best.wake()
			return 0
		}
	}
	return int(min(max(share, 1), float64(l.window.size())))
}

// fill appends an operation for each chunk that the lane takes.
func (l *lane) fill(ops []verbena.Op) []verbena.Op {
	b := &l.peer.backlog
	for b.queue.Len() > 0 && len((*b.queue.At(0)).pieces) == 0 {
		b.queue.Drop()
		b.dropped++
	}
	b.again = slices.DeleteFunc(b.again, func(c chunk) bool { return c.length == 0 || c.transfer.err != nil })
	if b.bytes == 0 || !l.works() || l.peer.mustHold() {
		return ops
	}
	f := filler{lane: l, ops: ops, now: time.Now(), limit: l.limit()}
	for i := range b.again {
		c := &b.again[i]
		rest, more := f.take(c.transfer, []piece{c.piece}, c.faults)
		if c.piece = (piece{}); len(rest) > 0 {
			c.piece = rest[0]
		}
		if !more {
			return f.ops
		}
	}
	k := l.link
	for k.next = max(k.next, b.dropped); k.next-b.dropped < b.queue.Len(); k.next++ {
		t := *b.queue.At(k.next - b.dropped)
		rest, more := f.take(t, t.pieces, 0)
		if t.pieces = rest; !more {
			break
		}
	}
	return f.ops
}

// A filler is the state of one fill.
type filler struct {
	*lane
	ops   []verbena.Op
	now   time.Time
	limit int
}

// take takes chunks from the front of pieces, and returns what is left and whether to go on to other transfers.
func (f *filler) take(t *Transfer, pieces []piece, faults int) (rest []piece, more bool) {
	for len(pieces) > 0 && t.err == nil && t.refusals[f.link] == nil {
		if f.window.inFlight >= f.limit || f.chunks.Len() == maxChunks {
			return pieces, false
		}
		k, known, err := f.keyFor(pieces)
		if known {
			err = k.allows(t, &pieces[0])
		}
		switch {
		case pieces[0].local == f.unreachable.region:
			f.refuse(t, f.unreachable.why)
		case errors.Is(err, errUnreachable):
			f.refuse(t, err)
		case err != nil:
			t.fail(err)
		case !known:
			return pieces, false
		default:
			if f.cut(t, &pieces[0], k, faults); pieces[0].length == 0 {
				pieces = pieces[1:]
			}
		}
	}
	if t.err != nil {
		f.peer.sendNotices()
		return nil, true
	}
	return pieces, true
}

func (k key) allows(t *Transfer, p *piece) error {
	switch {
	case t.isWrite() && k.access&verbena.RemoteWrite == 0:
		return fmt.Errorf("%w: the peer registered that region without RemoteWrite", verbena.ErrAccess)
	case !t.isWrite() && k.access&verbena.RemoteRead == 0:
		return fmt.Errorf("%w: the peer registered that region without RemoteRead", verbena.ErrAccess)
	case uint64(p.remoteOffset+p.length) > k.Len:
		return fmt.Errorf("%w: the Remote reaches past its region of %d bytes", verbena.ErrAccess, k.Len)
	}
	return nil
}

// cut moves a chunk from the front of p to the lane.
func (f *filler) cut(t *Transfer, p *piece, k key, faults int) {
	c := f.chunks.Add()
	c.transfer, c.piece, c.faults = t, *p, faults
	c.length = min(p.length, min(max(f.limit/4, minChunk), maxChunk)&^(minChunk-1))
	c.needsPong = t.isWrite() && !f.placed
	c.sample = f.window.send(f.now, c.length)
	p.localOffset, p.remoteOffset, p.length = p.localOffset+c.length, p.remoteOffset+c.length, p.length-c.length

	f.posted++
	f.needsPing = f.needsPing || c.needsPong
	t.onLane++
	t.queued -= int64(c.length)
	f.peer.backlog.bytes -= int64(c.length)
	f.ops = append(f.ops, verbena.Op{
		Kind: t.kind, Local: c.local.inner.Slice(c.localOffset, c.length), Remote: k.Slice(c.remoteOffset, c.length),
	})
}

// retire ends the oldest chunks that are known to have arrived.
func (l *lane) retire(now time.Time) {
	for l.chunks.Len() > 0 {
		c, number := l.chunks.At(0), l.posted-uint64(l.chunks.Len())
		if number >= l.completed || c.needsPong && number >= l.ponged {
			return
		}
		l.window.arrived(now, c.length, c.sample)
		t := c.transfer
		if t.isWrite() {
			l.link.BytesWritten += int64(c.length)
		} else {
			l.link.BytesRead += int64(c.length)
		}
		t.left -= int64(c.length)
		t.onLane--
		l.chunks.Drop()
		t.finishIfDone()
	}
}

// giveUp returns a chunk that the connection does not have to the backlog.
func (l *lane) giveUp(c chunk) {
	t, b := c.transfer, &l.peer.backlog
	l.window.inFlight -= c.length
	if t.onLane--; t.err != nil {
		t.finishIfDone()
		return
	}
	t.queued += int64(c.length)
	b.again, b.bytes = append(b.again, c), b.bytes+int64(c.length)
}

func isMemoryFault(cause error) bool {
	return errors.Is(cause, verbena.ErrAccess) || errors.Is(cause, verbena.ErrProtocol)
}

// giveUpChunks follows the end of the lane's connection.
func (l *lane) giveUpChunks() {
	if l.chunks.Len() > 0 && isMemoryFault(l.cause) {
		oldest := l.chunks.At(0)
		if oldest.faults++; oldest.faults > maxFaults {
			oldest.transfer.fail(l.cause)
		}
	}
	for l.chunks.Len() > 0 {
		l.giveUp(l.chunks.Pop())
	}
	l.peer.wakeLanes()
}
