package device

import (
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

// An rcService joins a transport's connection to a queue pair's memory, receives and
// completion queues. It is the connection's [shard.Host]. It serves UC as it does RC.
type rcService struct {
	qp    *QP
	shard atomic.Pointer[shard.Shard] // changes only under the locks of both
	// written says that the peer has written since the latest post. See [CQ.PollAndHandOver].
	written atomic.Bool
	// These serve a transport with receive credits, and spare most posts the shard's lock.
	posted  atomic.Uint32
	watched atomic.Bool

	// The rest is guarded by the shard's lock.
	conn      shard.Conn // nil before RTR
	canSend   bool
	answering bool // the latest post followed a WRITE
	discarded bool
	err       error
	// unreported is the status of a failure until a completion has shown it, and fatal
	// marks one that has no status. Either is left to an event.
	unreported work.Status
	fatal      bool

	sends, receives, remote resolver

	// inline has a place for each entry of the send queue, used in turn.
	inline     []byte
	nextInline int
}

func newRCService(qp *QP) *rcService {
	own := resolver{qp: qp, pd: qp.pd}
	c := &rcService{qp: qp, sends: own, remote: own, receives: resolver{qp: qp, pd: qp.receives.pd}}
	c.remote.forPeer = true
	c.shard.Store(&qp.pd.device.unconnected)
	return c
}

// PostSend is like PostRecv, for an RC queue pair. It transmits on the caller's goroutine.
func (qp *QP) PostSend(requests []provider.SendRequest) (n int, err error) {
	c := qp.rc.Load()
	s := c.Lock()
	if n, err = c.post(requests); n == 0 {
		s.Unlock()
		return 0, err
	}
	c.answering = c.written.Load() && c.written.Swap(false)
	s.TransmitAndUnlock()
	if qp.cfg.SendCQ.maySleep() || qp.cfg.RecvCQ.maySleep() {
		s.HandOver()
	}
	return n, err
}

func (c *rcService) post(requests []provider.SendRequest) (int, error) {
	qp, room := c.qp, c.qp.cfg.SendDepth
	switch {
	case c.discarded:
		return 0, net.ErrClosed
	case c.err != nil:
	case !c.canSend:
		return 0, errNotReady
	default:
		room -= c.conn.Outstanding()
	}
	for n := range requests {
		r := &requests[n]
		switch err := qp.CheckSend(r); {
		case err != nil:
			return n, err
		case r.Op > work.FetchAdd && r.Op != work.SendInvalidate && !c.takesOptional(r.Op):
			return n, fmt.Errorf("%w: the soft device has no operation %d", provider.ErrUnsupported, r.Op)
		case c.err != nil:
			c.CompleteSend(r.ID, work.Flushed, r.Op, 0)
		case n >= room:
			return n, provider.ErrQueueFull
		case qp.isInline(r):
			c.conn.PostSend(&r.Request, c.copyInline(r.Segments), work.Success)
		default:
			var need work.Access
			if r.Op.Fetches() {
				need = work.LocalWrite
			}
			buffers, fault := c.sends.resolveAll(r.Segments, need)
			c.conn.PostSend(&r.Request, buffers, fault)
		}
	}
	return len(requests), nil
}

// takesOptional reports whether op is one that only RoCE's connections have, and this one can run or flush it.
func (c *rcService) takesOptional(op work.Opcode) bool {
	_, runs := c.conn.(localRunner)
	return (op.IsLocal() || op == work.AtomicWrite) && (runs || c.err != nil)
}

// SendRoom returns how many more requests an RC queue pair's send queue takes.
func (qp *QP) SendRoom() int {
	c := qp.rc.Load()
	defer c.Lock().Unlock()
	if c.conn == nil || c.err != nil {
		return qp.cfg.SendDepth
	}
	return qp.cfg.SendDepth - c.conn.Outstanding()
}

// receivesPosted leaves the transmitting to the next poll, or to a send that can take the news along.
func (c *rcService) receivesPosted(n int) {
	if c.posted.Add(uint32(n)); c.watched.Load() && c.watched.Swap(false) {
		defer c.Lock().Unlock()
		c.conn.ReceivePosted()
	}
}

func (c *rcService) copyInline(segments []provider.Segment) []work.Buffer {
	cfg := &c.qp.cfg
	if c.inline == nil {
		c.inline = make([]byte, cfg.SendDepth*cfg.MaxInline)
	}
	c.nextInline = (c.nextInline + 1) % cfg.SendDepth
	data := appendInline(c.inline[c.nextInline*cfg.MaxInline:][:0], segments)
	c.sends.buffers = append(c.sends.buffers[:0], work.Buffer{Data: data})
	return c.sends.buffers
}

// Connect takes a new RC queue pair straight to RTS, on a path that a handshake has settled.
func (qp *QP) Connect(path shard.Path, cfg shard.ConnConfig) error {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	cfg.CanSend = true
	err := qp.rc.Load().open(path, cfg)
	if err == nil {
		qp.attr.State = RTS
	}
	return err
}

// Fail moves an RC queue pair to the error state, which flushes its work.
func (qp *QP) Fail() { qp.rc.Load().stop(provider.ErrFailedHere, false) }

// Abort is Fail for a cause that the owner must be told of, such as the peer's disconnecting.
func (qp *QP) Abort(cause error) { qp.rc.Load().stop(cause, true) }

// Err returns why an RC queue pair is in the error state.
func (qp *QP) Err() error {
	c := qp.rc.Load()
	defer c.Lock().Unlock()
	return c.err
}

// Stats returns an RC queue pair's counters, and for how long the peer has had no receive
// for its oldest send.
func (qp *QP) Stats() (stats provider.Stats, notReadyFor time.Duration) {
	c := qp.rc.Load()
	defer c.Lock().Unlock()
	if c.conn == nil {
		return stats, 0
	}
	return c.conn.Stats(), c.conn.NotReadyFor()
}

func (c *rcService) modify(attr *Attr) error {
	switch attr.State {
	case Error:
		c.qp.Fail()
	case RTR:
		path := c.qp.pd.device.pathFor(PathKey{attr.Address.Remote.WithZone(""), attr.RemoteQP, attr.RecvPSN})
		if path == nil {
			byHand, err := c.qp.qpn.PathTo(attr.Address, attr.RemoteQP, attr.MTU)
			if err != nil {
				return err
			}
			defer byHand.Release()
			path = byHand
		}
		return c.open(path, attr.connConfig(c.qp.cfg.Type))
	case RTS:
		defer c.Lock().Unlock()
		c.canSend = true
		c.conn.Modify(attr.connConfig(c.qp.cfg.Type))
	}
	return nil
}

// open moves the queue pair to path's shard, and starts its connection there.
func (c *rcService) open(path shard.Path, cfg shard.ConnConfig) (err error) {
	defer c.Lock().Unlock()
	switch {
	case c.err != nil:
		return c.err
	case c.conn != nil:
		return invalid("the queue pair is already connected")
	}
	s := path.Shard()
	s.Lock()
	defer s.Unlock()
	if c.conn, err = path.Open(c.qp.Number(), c, cfg); err == nil {
		c.canSend = cfg.CanSend
		c.shard.Store(s)
		c.countOn(s, 1)
	}
	return err
}

func (c *rcService) countOn(s *shard.Shard, delta int) {
	c.qp.cfg.SendCQ.countOn(s, delta)
	c.qp.cfg.RecvCQ.countOn(s, delta)
}

func (c *rcService) failed() bool {
	defer c.Lock().Unlock()
	return c.err != nil
}

func (c *rcService) stop(cause error, tell bool) {
	defer c.Lock().Unlock()
	if c.err != nil {
		return
	}
	if c.setErr(cause, tell); c.conn != nil {
		c.conn.Fail()
	} else {
		c.Flushed()
	}
}

func (c *rcService) setErr(cause error, tell bool) {
	if c.err == nil {
		if c.err = cause; tell && c.qp.cfg.OnFailure != nil {
			c.qp.cfg.OnFailure()
		}
	}
}

func (c *rcService) discard() {
	s := c.Lock()
	c.discarded = true
	if c.setErr(net.ErrClosed, false); c.conn != nil {
		c.conn.Fail()
		c.countOn(s, -1)
		defer c.conn.Close()()
	}
	s.Unlock()
}

// revoke ends the use of a region that is closing. The shard's lock is held.
func (c *rcService) revoke(mr *MR) {
	c.sends.forget()
	c.receives.forget()
	if mr.loan != nil {
		return // no work has a window's key
	}
	if c.conn != nil && mr.pd == c.receives.pd {
		c.conn.RevokeReceive(mr.key)
	}
	if c.conn != nil && mr.pd == c.sends.pd {
		c.conn.RevokeSends(mr.key)
	}
}

// Lock and the exported methods below implement [shard.Host].
func (c *rcService) Lock() *shard.Shard {
	for {
		s := c.shard.Load()
		if s.Lock(); c.shard.Load() == s {
			return s
		}
		s.Unlock()
	}
}

func (c *rcService) MoveTo(s *shard.Shard) {
	c.countOn(c.shard.Swap(s), -1)
	c.countOn(s, 1)
}

func (c *rcService) ReceivesPosted() uint32 { return c.posted.Load() }
func (c *rcService) WatchReceives()         { c.watched.Store(true) }

func (c *rcService) FirstRequest() {
	if !c.canSend && c.err == nil {
		c.qp.cfg.OnEvent(CommEstablished)
	}
}

func (c *rcService) Resolve(key uint32, addr uint64, length uint32, need work.Access) []byte {
	if need == work.RemoteWrite && !c.written.Load() {
		c.written.Store(true)
	}
	return c.remote.resolve(key, addr, length, need)
}

func (c *rcService) Invalidate(key uint32) bool {
	mr := c.remote.lookup(key)
	if mr != nil && mr.loan != nil {
		return c.qp.pd.invalidateForPeer(mr)
	}
	return mr != nil && mr.access&work.RemoteInvalidate != 0 && !mr.revoked.Swap(true)
}

func (c *rcService) NextReceive() (id uint64, buffers []work.Buffer, fault work.Status, ok bool) {
	return c.qp.receives.next(&c.receives)
}

func (c *rcService) CompleteSend(id uint64, status work.Status, op work.Opcode, length uint32) {
	cq := c.qp.cfg.SendCQ
	if c.answering && op == work.Write && status == work.Success && c.conn.Outstanding() == 1 {
		cq.answered.Store(c)
	}
	if done := c.complete(cq, id, status); done != nil {
		done.Op, done.Len = op, length
	}
}

func (c *rcService) CompleteRecv(id uint64, status work.Status, m work.Message) {
	if done := c.complete(c.qp.cfg.RecvCQ, id, status); done != nil {
		done.Op, done.Len, done.Imm, done.With, done.Solicited = m.Op, m.Len, m.Imm, m.With, m.Solicited
	}
}

// complete returns a completion to fill in, or nil if nobody wants it.
func (c *rcService) complete(cq *CQ, id uint64, status work.Status) *work.Completion {
	if c.discarded {
		return nil
	}
	if status == c.unreported {
		c.unreported = work.Success
	}
	done := c.shard.Load().Complete((*shardCQ)(cq))
	done.ID, done.QP, done.Status = id, c.qp.Number(), status
	return done
}

func (c *rcService) Failed(status work.Status) {
	c.unreported = status
	c.setErr(c.conn.Explain(status), true)
}

func (c *rcService) Broken(cause error) {
	c.fatal = true
	c.setErr(cause, true)
}

func (c *rcService) Flushed() {
	if c.discarded {
		return
	}
	c.shard.Load().Defer(func() {
		switch raise := c.qp.cfg.OnEvent; {
		case c.unreported == work.LocalAccess:
			raise(QPAccessError)
		case c.unreported != work.Success:
			raise(QPRequestError)
		case c.fatal:
			raise(QPFatal)
		}
		c.qp.flushReceives()
	})
}
