package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/host"
)

const unlimited = math.MaxUint64

// noAtomics is in the error of either end. A server's reaches the client only as text, so it must not change.
const noAtomics = "has no atomics"

// An operation's ID is its flow's index, above a tag that says what it is.
const (
	tagMessage = iota
	tagNote
	tagReport
	tagBits = 2
)

// The mailbox holds zeros for notes to be sent from, a report, and the receives.
const (
	reportOffset = noteRoom
	inboxOffset  = 2 * noteRoom
)

// A flow is one end of one connection. It never blocks: its driver gives it
// completions with handle, and lets it post with flush. What it owes the peer is
// kept as counts, so no peer can make it grow.
type flow struct {
	request
	layout
	side   side
	id     uint64
	conn   *verbena.Conn
	poster poster

	ours, theirs pattern // of the messages that each end posts
	localMemory  store
	targetMemory store
	mailMemory   *verbena.Region
	peerMemory   verbena.Remote
	template     verbena.Op // every message, unless they are tracked

	gpus     *gpuPool    // nil if this end's messages are in host memory
	scratch  []byte      // for verifying a message that is not
	gpuErr   error       // the first
	gpuInUse *sync.Mutex // at the server

	// Messages, counted since the connection came up.
	posted, completed uint64
	quota             uint64 // how far this round lets posted go
	allowed           uint64 // how far the peer lets it go
	arrived           uint64 // the peer's

	receivesPosted, receivesUsed uint64
	room                         int // in the send queue
	owed                         [noteKinds]uint64
	reportInFlight               bool
	awaitingReport               bool
	watching                     bool

	findings   findings
	peerReport report
}

// newFlow makes an end's memory and posts its receives, from a Setup hook. Its
// messages use shared if that has a region.
func newFlow(conn *verbena.Conn, r request, s side, index int, shared store, gpus *gpuPool) (*flow, error) {
	info := conn.Info()
	switch {
	case r.op == Atomic && !info.Atomics:
		return nil, fmt.Errorf("%w: %s %s; leave them out with --op", errors.ErrUnsupported, info.Device, noAtomics)
	case r.layout(s).receives > info.RecvDepth:
		return nil, fmt.Errorf("%w: %s takes at most %d receives; lower --tx-depth", errors.ErrUnsupported, info.Device, info.RecvDepth)
	case r.size > info.MaxTransfer:
		return nil, fmt.Errorf("%w: %s moves at most %d bytes at once", errors.ErrUnsupported, info.Device, info.MaxTransfer)
	}
	f := &flow{
		request: r, layout: r.layout(s), side: s, id: uint64(index) << tagBits, conn: conn, poster: conn,
		ours: pattern(r.seed), theirs: pattern(^r.seed), localMemory: shared, allowed: unlimited, gpus: gpus,
	}
	f.room = min(r.sendDepth(f.layout), info.SendDepth)
	if s == server {
		f.ours, f.theirs = f.theirs, f.ours
	}
	switch {
	case r.credited():
		f.allowed = uint64(r.window)
	case r.pingPong() && s == client:
		f.allowed = 1
	}
	if err := f.allocate(); err != nil {
		return nil, err
	}
	b := newBatch(min(f.receives, maxBatch))
	b.to = conn
	f.addReceives(b)
	b.submit()
	return f, b.err
}

var (
	localAccess  = [...]verbena.Access{Read: verbena.ReadTarget, Atomic: verbena.LocalOnly}
	targetAccess = [...]verbena.Access{Write: verbena.RemoteWrite, Read: verbena.RemoteRead, Atomic: verbena.RemoteAtomic}
)

func (f *flow) allocate() (err error) {
	if max(f.localSize, f.targetSize, f.mailbox()) > math.MaxInt {
		return fmt.Errorf("%w: the buffers are too large for this machine", errors.ErrUnsupported)
	}
	if f.mailMemory, err = f.conn.Alloc(int(f.mailbox()), verbena.LocalOnly); err != nil {
		return err
	}
	if f.gpus != nil && f.verify {
		if f.scratch, err = newBuffer(f.size); err != nil {
			return err
		}
	}
	if f.localSize > 0 && f.localMemory.Region == nil {
		if f.localMemory, err = f.newStore(f.localSize, localAccess[f.op]); err != nil {
			return err
		}
		f.fillLocal()
	}
	if f.targetSize > 0 {
		if f.targetMemory, err = f.newStore(f.targetSize, targetAccess[f.op]); err != nil {
			return err
		}
		f.fillTarget()
	}
	return f.gpuErr
}

// fillLocal matters even when nobody checks: untouched memory is one page of
// zeros, which is faster to read than real data.
func (f *flow) fillLocal() {
	b := f.localMemory.Bytes()
	if !f.verify && f.gpus == nil {
		f.ours.fill(b, 0)
	}
	if f.watched() {
		b[f.size-1], b[cacheLine+f.size-1] = watchMark(0), watchMark(1)
	}
}

func (f *flow) fillTarget() {
	switch {
	case f.op == Atomic:
		binary.NativeEndian.PutUint64(f.targetMemory.Bytes(), f.theirs.at(0))
	case f.op == Read && !f.verify && f.gpus == nil:
		f.theirs.fill(f.targetMemory.Bytes(), 0)
	case f.op == Read:
		for message := range uint64(f.window) {
			f.produce(f.targetMemory, f.theirs, message)
		}
	}
}

// offer returns what the peer needs to reach this end's memory, if it has any to reach.
func (f *flow) offer() (verbena.Remote, error) {
	if f.targetMemory.Region == nil {
		return verbena.Remote{}, nil
	}
	return f.conn.Remote(f.targetMemory.Region)
}

var messageKinds = [...]verbena.Kind{
	Write: verbena.OpWrite, Read: verbena.OpRead, Send: verbena.OpSend, Atomic: verbena.OpFetchAdd,
}

// aim sets where this end's messages go.
func (f *flow) aim(peerMemory verbena.Remote) {
	f.peerMemory = peerMemory
	f.template = verbena.Op{
		Kind: messageKinds[f.op], ID: f.id + tagMessage,
		Local: f.localMemory.Slice(0, f.size), Remote: peerMemory, Value: 1,
	}
}

// offset returns where a tracked message lies, in local and in target memory.
func (f *flow) offset(message uint64) int { return int(message%uint64(f.window)) * f.stride() }

func (f *flow) buffer(memory store, message uint64) verbena.Slice {
	return memory.Slice(f.offset(message), f.size)
}

func (f *flow) inbox(receive uint64) verbena.Slice {
	offset := inboxOffset
	if f.inboxSlots > 1 {
		offset += int(receive%uint64(f.inboxSlots)) * f.inboxStride
	}
	return f.mailMemory.Slice(offset, f.inboxStride)
}

func (f *flow) report() report {
	stats := f.conn.Stats()
	r := report{
		Completed: f.completed, Retransmits: stats.Retransmits, RateCuts: uint32(stats.RateCuts), Findings: f.findings,
		CPU: host.ProcessCPU(), SocketDrops: uint32(stats.SocketDrops),
	}
	if f.op == Atomic && f.hosts && f.verify {
		r.Counter = binary.NativeEndian.Uint64(f.targetMemory.Bytes())
	}
	return r
}

// openRound lets this end post a round's messages.
func (f *flow) openRound() {
	f.quota = unlimited
	if f.iters > 0 {
		f.quota = f.posted + f.iters
	}
}

// begin starts a round, at the client.
func (f *flow) begin() {
	f.openRound()
	f.watching = f.watched()
	if f.bidirectional || f.watching {
		f.owed[noteBegin] = 1
	}
	f.owed[noteStop], f.owed[noteEnd] = 0, 1
}

// stop cuts a round short, at the client. What is in flight still completes.
func (f *flow) stop() {
	f.quota = f.posted
	if f.bidirectional {
		f.owed[noteStop] = 1
	}
}

// answered is how many of this end's messages have gone all the way round.
func (f *flow) answered() uint64 {
	if f.pingPong() && f.side == client {
		return f.arrived
	}
	return f.completed
}

// drained reports whether this end has played its part in the round.
func (f *flow) drained() bool {
	return f.posted == f.quota && f.completed == f.posted && f.answered() == f.posted
}
