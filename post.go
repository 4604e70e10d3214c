package verbena

import (
	"errors"
	"fmt"
	"slices"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// maxSlices is the most local slices in one operation: few enough for nearly every device.
const maxSlices = 4

// A send's ID is its sequence number, from 1. Receives complete one by one, so order
// identifies them. A failed completion has only its ID to say which queue it is from.
const recvID = 0

// A run is the requests that one completion reports: see signalBatch.
const (
	maxRun      = 16
	maxRunBytes = 16 << 10 // about as long on the wire as a round trip takes
	// minRuns is how many runs the sends in flight make at least, so that a program
	// which posts its whole depth can post more before the send queue runs empty.
	minRuns = 4
)

// A batch is work that is checked and recorded, but not yet with the provider.
// A Queue has one, for whichever of its connections holds the lock.
type batch struct {
	sends    []provider.SendRequest
	recvs    []provider.RecvRequest
	segments []provider.Segment
}

// Post starts operations in order, and returns how many it started. If that is
// not all, the error says why ops[n] was not: [ErrQueueFull], a mistake in it,
// or the end of the connection. Each one that started gives one [Completion].
//
// Post never blocks, and keeps no reference to ops. The Setup hook may post
// receives only.
func (c *Conn) Post(ops []Op) (n int, err error) {
	c.queue.lockToPost()
	defer c.queue.mu.Unlock()
	if err := c.openErr(); err != nil {
		return 0, err
	}
	for ; n < len(ops); n++ {
		if err = c.stagePosted(&ops[n]); err != nil {
			break
		}
	}
	c.submit()
	return n, err
}

// openErr returns why the connection takes no more work, if it does not.
func (c *Conn) openErr() error {
	if c.phase == closing {
		return ErrClosed
	}
	return c.err
}

func (c *Conn) stagePosted(op *Op) error {
	if op.Kind == OpRecv {
		switch {
		case c.inbox.region != nil:
			return fmt.Errorf("%w: this connection receives into its pool; to post receives, "+
				"post the first in the Config.Setup hook", ErrInvalid)
		case c.userRecvs == c.cfg.RecvDepth:
			return ErrQueueFull
		}
		err := c.stageRecv(op, ownedByPost)
		if err == nil {
			c.userRecvs++
		}
		return err
	}
	if c.userSends == c.cfg.SendDepth {
		return ErrQueueFull
	}
	// A queue that is filling up needs its acknowledgements, whatever the program says.
	err := c.stageSend(op, ownedByPost, op.Lazy && c.userSends < c.cfg.SendDepth/2)
	if err == nil {
		c.userSends++
	}
	return err
}

func (c *Conn) stageRecv(op *Op, by owner) error {
	segments, _, err := c.recvs.add(c, op, by, true)
	if err != nil {
		return err
	}
	if op.reachesDeviceMemory(c.limits.CopiedReceive) {
		c.recvs.retract(&c.queue.batch)
		return c.errCopiedReceive()
	}
	b := &c.queue.batch
	b.recvs = append(b.recvs, provider.RecvRequest{ID: recvID, Segments: segments})
	return nil
}

func (c *Conn) stageSend(op *Op, by owner, lazy bool) error {
	opcode, ok := op.opcode()
	if !ok {
		return fmt.Errorf("%w: cannot post kind %v with HasImm %v", ErrInvalid, op.Kind, op.HasImm)
	}
	segments, length, err := c.sends.add(c, op, by, opcode.Fetches())
	if err != nil {
		return err
	}
	if err := c.checkSend(op, opcode, length); err != nil {
		c.sends.retract(&c.queue.batch)
		return err
	}
	var flags work.Flags
	if lazy {
		flags = work.Lazy
	}
	// RDMA lets other operations overtake a READ, which could then return what they changed.
	// A fence keeps the promise of order. Inline data is copied at once, despite a fence.
	switch {
	case opcode == work.Read:
		c.latestRead = c.sendsPosted()
	case c.latestRead > c.sendsDone:
		flags |= work.Fence
	case c.limits.MaxInline > 0 && !opcode.Fetches() && op.canInline(int(length) <= c.limits.MaxInline):
		flags |= work.Inline
	}
	b := &c.queue.batch
	b.sends = slices.Grow(b.sends, 1)[:len(b.sends)+1]
	r := &b.sends[len(b.sends)-1]
	r.ID, r.Op, r.Flags, r.Segments = c.sendsPosted(), opcode, flags, segments
	r.RemoteAddr, r.RKey, r.Imm, r.Value, r.Compare = op.Remote.Addr, op.Remote.Key, op.Imm, op.Value, op.Compare
	return nil
}

// sendsPosted returns the sequence number of the newest send.
func (c *Conn) sendsPosted() uint64 { return c.sendsDone + uint64(c.sends.ops.Len()) }

// canInline reports whether the CPU can read op's memory. A card's driver would crash on a
// mapping that has vanished, while the card itself still has the pages that it pinned.
// The program's own memory is tested only if op is small enough to go inline.
func (op *Op) canInline(small bool) bool {
	unreadable := func(s Slice) bool {
		return s.length != 0 && !s.region.allocated && (!small || s.region.buf == nil || !dma.Readable(s.Bytes()))
	}
	return !unreadable(op.Local) && !slices.ContainsFunc(op.More, unreadable)
}

func (op *Op) fillsReadTargets() bool {
	lacks := func(s Slice) bool { return s.length != 0 && s.region.access&(ReadTarget|RemoteWrite) == 0 }
	return !lacks(op.Local) && !slices.ContainsFunc(op.More, lacks)
}

func (c *Conn) checkSend(op *Op, opcode work.Opcode, length uint32) error {
	switch {
	case c.phase < established:
		return errNotConnected
	case op.HasImm && !c.limits.Immediates:
		return fmt.Errorf("%w: %s has no immediate data", errors.ErrUnsupported, c.info.Device)
	case c.info.Lacks != 0 && c.info.Lacks&featureFor(op) != 0:
		return fmt.Errorf("%w: the iWARP peer at %s takes no %s; Conn.Info tells what it can do",
			errors.ErrUnsupported, c.info.Remote, featureNames[featureFor(op)])
	case opcode == work.SendImm:
		return c.limits.NoSendImm
	case opcode.IsSend():
		return nil
	case opcode == work.Read && len(op.More) >= c.limits.MaxReadSegments:
		return fmt.Errorf("%w: a read into %d slices, and %s takes %d", errors.ErrUnsupported, 1+len(op.More), c.info.Device, c.limits.MaxReadSegments)
	case opcode == work.Read && c.limits.ReadNeedsRemoteWrite && !op.fillsReadTargets():
		return fmt.Errorf("%w: %s is an iWARP card, so the region that a read fills needs the access ReadTarget", ErrInvalid, c.info.Device)
	case op.Remote.outOfRange:
		return errRemoteRange
	case uint64(length) > op.Remote.Len:
		return fmt.Errorf("%w: %v of %d bytes, and the remote memory has %d", ErrInvalid, op.Kind, length, op.Remote.Len)
	case !opcode.IsAtomic():
		return nil
	case !c.limits.Atomics:
		return fmt.Errorf("%w: %s has no atomics", errors.ErrUnsupported, c.info.Device)
	case length != atomicSize || len(op.More) > 0:
		return fmt.Errorf("%w: an atomic needs one local slice of 8 bytes for its result", ErrInvalid)
	case op.Remote.Addr%atomicSize != 0:
		return fmt.Errorf("%w: an atomic needs a remote address that is a multiple of 8", ErrInvalid)
	}
	return nil
}

var featureNames = map[provider.Features]string{
	provider.Immediates: "immediate data", provider.Atomics: "atomics", provider.Reads: "reads",
}

// featureFor returns what op needs of the peer, if anything.
func featureFor(op *Op) provider.Features {
	switch {
	case op.HasImm:
		return provider.Immediates
	case op.Kind == OpFetchAdd, op.Kind == OpCompareSwap:
		return provider.Atomics
	case op.Kind == OpRead:
		return provider.Reads
	}
	return 0
}

var errNotConnected = fmt.Errorf("%w: the connection is not up yet; the Setup hook may post receives only", ErrInvalid)

// signalBatch asks for a completion at the end of each run of the staged sends. Sends complete
// in order, so that completion reports the whole run, and saves the device the others.
//
// A completion must not wait for a later request that may take long. So only a small WRITE
// joins the run before it: a SEND or an immediate waits for the peer to post a receive, a
// READ or an atomic for the responder's resources, a fenced request for a READ, and a lazy
// one for its acknowledgement.
func (c *Conn) signalBatch() {
	sends, ops := c.queue.batch.sends, &c.sends.ops
	first, most := ops.Len()-len(sends), min(maxRun, ops.Len()/minRuns)
	signal := func(i int) {
		sends[i].Flags |= work.Signaled
		ops.At(first + i).signaled = true
	}
	count, bytes := 1, uint64(ops.At(first).length)
	for i := 1; i < len(sends); i++ {
		r, length := &sends[i], uint64(ops.At(first+i).length)
		count, bytes = count+1, bytes+length
		if r.Op != work.Write || r.Flags&work.Fence != 0 || r.Flags&^sends[i-1].Flags&work.Lazy != 0 ||
			count > most || bytes > maxRunBytes {
			signal(i - 1)
			count, bytes = 1, length
		}
	}
	signal(len(sends) - 1)
}

// submit hands the staged work to the provider, in one call for each queue.
func (c *Conn) submit() {
	b := &c.queue.batch
	var err error
	if len(b.recvs) > 0 {
		_, err = c.qp.PostRecv(b.recvs)
	}
	if len(b.sends) > 0 && err == nil {
		c.signalBatch()
		_, err = c.qp.PostSend(b.sends)
		if c.queue.callers.Sleepers() > 0 {
			c.queue.callers.Notifier.Arm() // or the soft provider would expect this caller to poll for the answer
		}
	}
	b.sends, b.recvs, b.segments = b.sends[:0], b.recvs[:0], b.segments[:0]
	if err != nil {
		c.end(err)
	}
}
