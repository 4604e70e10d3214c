package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/fifo"
)

// A lane is one connection on a link. A goroutine of its own posts its work and polls for it, so
// each lane can use a core.
type lane struct {
	peer              *Peer
	link              *link
	conn              conn
	token, theirToken uint64
	// confirms says that a completion shows that the peer has the data. With placed, its program can
	// also see it: a card may acknowledge a write that is still on its way to memory.
	confirms, placed bool
	ready, done      chan struct{}
	stuck            chan struct{} // signalled while no lane of the peer answers

	// The rest is guarded by the peer's lock.
	isReady     bool  // a message has come, so both ends know the lane
	spare       bool  // it was dialed to replace one that has recovered
	cause       error // why it is being dropped
	interrupt   context.CancelFunc
	mailbox     *mailbox
	keys        keyCache
	unreachable refusal             // the latest of our regions that the device has refused
	granted     map[uint64]struct{} // our regions whose keys the peer has for this lane
	silence     silence

	chunks fifo.Queue[chunk] // posted, and not known to have arrived
	// Counts of the chunks that were ever posted, completed, and followed by a ping that was answered.
	posted, completed, ponged uint64
	needsPing                 bool
	pings                     int       // that await their pong
	pingedAt                  time.Time // of the oldest, if it is being timed
	window                    window
}

// addLane takes over c.
func (p *Peer) addLane(c conn, theirs hello, k *link) (*lane, error) {
	own, _ := c.Value().(prepared)
	info := c.Info()
	l := &lane{
		peer: p, link: k, conn: c, token: own.token, theirToken: theirs.Token, mailbox: own.mailbox,
		confirms: info.ConfirmsDelivery,
		placed:   info.ConfirmsDelivery && info.Provider == verbena.ProviderSoft && info.Wire != verbena.WireRoCE,
		ready:    make(chan struct{}), done: make(chan struct{}), stuck: make(chan struct{}, 1),
		granted: make(map[uint64]struct{}), window: window{capacity: initialWindow, proven: initialWindow / 4},
	}
	var err error
	if p.ended {
		err = p.err
	} else if len(p.lanes) >= 2*maxLinks*maxConnsPerLink { // each may be waiting for its successor
		err = violation("too many connections")
	}
	if e := p.engine; err == nil {
		err = e.whileOpen(func() {
			e.lanes[l.token] = l
			e.workers.Go(l.run)
		})
	}
	if err != nil {
		discard(c)
		return nil, err
	}
	info.PrivateData = nil
	p.lanes, k.Info = append(p.lanes, l), info
	l.probe()
	return l, nil
}

// wake makes the lane's goroutine look for work.
func (l *lane) wake() {
	if l.interrupt != nil {
		l.interrupt()
		l.interrupt = nil
	}
}

func (l *lane) send(f frame) {
	l.mailbox.push(f)
	l.wake()
}

func (l *lane) drop(cause error) {
	if l.cause == nil {
		l.cause = cause
	}
	l.wake()
}

func (l *lane) works() bool { return l.isReady && l.cause == nil }

func (l *lane) run() {
	err := l.serve()
	l.conn.Abort()
	p := l.peer
	p.engine.mu.Lock()
	delete(p.engine.lanes, l.token)
	p.engine.mu.Unlock()
	p.mu.Lock()
	l.drop(err)
	l.leave()
	p.mu.Unlock()
	_ = l.conn.Close()
}

// serve returns why the lane has ended. It holds the peer's lock except while it calls the connection.
func (l *lane) serve() (err error) {
	p := l.peer
	p.mu.Lock()
	defer p.mu.Unlock()
	var (
		ctx  context.Context
		ops  []verbena.Op
		done [maxChunks / 4]verbena.Completion
	)
	for l.cause == nil {
		if l.interrupt == nil {
			ctx, l.interrupt = context.WithCancel(context.Background())
		}
		if ops, err = l.post(l.fill(ops)); err != nil {
			return err
		}
		p.mu.Unlock()
		n, err := l.conn.Wait(ctx, done[:])
		p.mu.Lock()
		if err != nil && err != ctx.Err() { //nolint:errorlint // Wait returns it bare
			return err
		}
		if ops, err = l.complete(done[:n], ops); err != nil {
			return err
		}
	}
	return nil
}

// post posts ops, which end with the newest chunks, and then the messages that are due. It returns
// ops, emptied.
func (l *lane) post(ops []verbena.Op) ([]verbena.Op, error) {
	if n, err := l.postUnlocked(ops); err != nil {
		if l.conn.Err() != nil {
			return ops[:0], nil // Wait has the messages that came before the end, and then the cause
		}
		if ops[n].Kind == verbena.OpRecv {
			return nil, err
		}
		l.takeBack(len(ops)-n, err)
	}
	if l.needsPing {
		l.ping()
	}
	// On iWARP the dialer must speak first (RFC 5044, 7.1.2).
	for ops = ops[:0]; l.isReady || l.peer.dialer != nil; {
		op, ok := l.mailbox.seal()
		if !ok {
			break
		}
		ops = append(ops, op)
	}
	if _, err := l.postUnlocked(ops); err != nil && l.conn.Err() == nil {
		return nil, err
	}
	return ops[:0], nil
}

func (l *lane) postUnlocked(ops []verbena.Op) (int, error) {
	if len(ops) == 0 {
		return 0, nil
	}
	l.peer.mu.Unlock()
	defer l.peer.mu.Lock()
	return l.conn.Post(ops)
}

// complete handles completions, and appends the receives to post again.
func (l *lane) complete(done []verbena.Completion, ops []verbena.Op) ([]verbena.Op, error) {
	now := time.Now()
	for i := range done {
		switch c := &done[i]; {
		case c.Err != nil:
			continue
		case c.Kind == verbena.OpRecv:
			if err := l.receive(now, int(c.ID), c.Len); err != nil {
				return nil, err
			}
			ops = append(ops, l.mailbox.receiveInto(int(c.ID)))
		case c.Kind == verbena.OpSend:
			l.mailbox.completed++
		case c.Kind == verbena.Written:
			return nil, violation("an immediate")
		default:
			l.completed++
		}
		if kind := done[i].Kind; l.confirms || kind == verbena.OpRecv || kind == verbena.OpRead {
			l.silence = silence{}
			// A card acknowledges messages for a program that has stopped.
			l.peer.liveness.heard = l.peer.liveness.heard || kind != verbena.OpSend
		}
	}
	l.retire(now)
	l.peer.sendNotices()
	return ops, nil
}

func (l *lane) receive(now time.Time, slot, length int) error {
	frames, err := l.mailbox.open(slot, length)
	if err == nil && !l.isReady {
		l.becomeReady()
	}
	for err == nil && len(frames) > 0 {
		var f frame
		if f, frames, err = cutFrame(frames); err == nil {
			err = l.handle(now, f)
		}
	}
	return err
}

func (l *lane) handle(now time.Time, f frame) error {
	switch p := l.peer; f.kind {
	case framePadding:
	case framePing:
		l.send(frame{kind: framePong, number: f.number})
	case framePong:
		l.pong(now, f.number)
	case frameLookup:
		l.grant(f.number)
	case frameKey:
		return l.keys.learn(f.number, f.body)
	case frameNoKey:
		l.keys.refused(f.number, f.body)
	case frameRevoked:
		l.keys.forget(f.number)
	case frameFence:
		l.closeForPeer(f.number)
	case frameFenced:
		p.fenced(f.number)
	case frameNotice:
		return l.receiveNotice(f.number, f.body)
	case frameAck:
		return p.noticesArrived(f.number)
	case frameTaken:
		p.notices.peerTook = max(p.notices.peerTook, f.number)
	case frameNetworks:
		return l.answerNetworks(f.body)
	case frameOffer:
		return p.takeOffer(f.body)
	case frameGoodbye:
		p.end(io.EOF)
	default:
		return violation(fmt.Sprintf("a frame of kind %d", f.kind))
	}
	return nil
}

// ping asks for a pong, which shows that all the chunks before it are in the peer's memory.
func (l *lane) ping() {
	l.needsPing = false
	if l.pings++; l.pings == 1 {
		l.pingedAt = time.Now()
	}
	l.mailbox.push(frame{kind: framePing, number: l.posted})
}

func (l *lane) pong(now time.Time, number uint64) {
	if !l.pingedAt.IsZero() {
		l.window.measured(now.Sub(l.pingedAt))
	}
	l.ponged, l.pings, l.pingedAt = number, l.pings-1, time.Time{}
}

// becomeReady repeats on this lane whatever may have been lost with another.
func (l *lane) becomeReady() {
	p := l.peer
	l.isReady, l.link.worked = true, true
	l.link.Conns++
	close(l.ready)
	if !isClosed(p.ready) {
		close(p.ready)
	}
	for token := range p.fences.pending {
		l.send(frame{kind: frameFence, number: token})
	}
	l.send(frame{kind: frameTaken, number: p.notices.taken})
	if p.err != nil {
		l.sendGoodbye()
	} else if p.dialer != nil && p.dialer.networks != nil {
		l.send(frame{kind: frameNetworks, body: p.dialer.networks})
	}
}

// leave follows the end of the connection, and leaves its work to the other lanes.
func (l *lane) leave() {
	p := l.peer
	saidGoodbye := p.err != nil
	if l.isReady {
		l.link.Conns--
		l.link.lostAt = p.liveness.ticks
	}
	if !saidGoodbye && !l.spare {
		l.link.Err = l.cause
		l.link.Drops++
	}
	disconnected := errors.Is(l.cause, io.EOF) || errors.Is(l.cause, io.ErrUnexpectedEOF)
	if !isClosed(p.ready) || saidGoodbye && disconnected || errors.Is(l.cause, errViolation) {
		p.end(l.cause)
	}
	p.lanes = slices.DeleteFunc(p.lanes, func(other *lane) bool { return other == l })
	p.fence(l)
	l.giveUpChunks()
	if p.notices.lane == l {
		p.notices.lane = nil
	}
	p.sendNotices()
	close(l.done)
	p.finishIfEnded()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
