package ring

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
)

var errCut = fmt.Errorf("the peer exited without closing the ring: %w", io.ErrUnexpectedEOF)

// slowestDevice is the least that a ring is taken to get of a device, in bytes a second.
const slowestDevice = 1 << 20

// A Ring carries frames in both directions over one connection.
type Ring struct {
	_          [0]func() // not comparable, so that it may gain any field
	cfg        *Config
	conn       *verbena.Conn
	peer       hello
	immediates bool
	soft       bool
	closeOnce  sync.Once
	// buffersInUse is read-locked around calls to a Buffer, which may be too slow for mu.
	buffersInUse sync.RWMutex

	mu sync.Mutex
	*poster
	poller
	out outbound
	in  inbound

	heard, greeted bool // whether the peer's first message has come, and ours has gone
	saidEnd        bool
	proof          *proof // nil where a completion shows that a frame has landed
	nudged         bool
	closed         bool  // by the program
	refused        bool  // a post: the connection has ended, and its last completions will say why
	err            error // why the ring ended
}

// start takes over conn.
func start(cfg *Config, conn *verbena.Conn, peer hello, dialed bool) (*Ring, error) {
	info := conn.Info()
	r := &Ring{cfg: cfg, conn: conn, peer: peer, immediates: info.Immediates, soft: info.Provider == verbena.ProviderSoft}
	r.poster, _ = conn.Value().(*poster)
	err := r.makeSlots()
	if err == nil && !info.ConfirmsDelivery {
		r.proof, err = newProof(conn)
	}
	if err != nil {
		_ = conn.Close()
		_ = r.closeBuffers()
		return nil, fmt.Errorf("make the slots of a ring with %s: %w", info.RemoteAddr, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.initPoller()
	r.in.timer, r.in.timerSet = time.AfterFunc(maxFreedDelay, r.returnFreed), true
	if dialed { // on iWARP the listener must wait for this
		r.greet()
		r.transmit()
	}
	r.leave()
	return r, nil
}

func (r *Ring) makeSlots() (err error) {
	cfg := r.cfg
	if err = r.out.open(r.conn, cfg.SendMemory, cfg.Slots, cfg.SendSize, verbena.LocalOnly); err != nil {
		return err
	}
	r.out.free, r.out.limit = allSlots(cfg.Slots), cfg.Slots
	if cfg.DropOldest { // the rest are for newer frames, however slow the link is
		r.out.limit = cfg.Slots / 2
	}
	if err = r.in.open(r.conn, cfg.RecvMemory, cfg.Slots, cfg.RecvSize, verbena.RemoteWrite); err != nil {
		return err
	}
	if r.in.region != nil {
		r.in.freed = allSlots(cfg.Slots)
		r.in.remote, err = r.conn.Remote(r.in.region)
	}
	return err
}

func (r *Ring) greet() {
	r.greeted = true
	r.stageMessage(&message{kind: kindGreeting, entry: r.proof.describe(), slots: r.in.remote, freed: r.in.handBack()}, false)
}

// Info describes the ring's connection.
func (r *Ring) Info() verbena.Info { return r.conn.Info() }

// Close delivers what was published, and disconnects. It waits for as long as the peer
// keeps taking frames, and gives up when the peer has made no room for PeerTimeout. It
// returns an error if a frame may not have arrived. Later calls return nil.
//
// Slots and frames that are still held end with the ring. In Go's memory their bytes
// stay readable.
func (r *Ring) Close() (err error) {
	r.closeOnce.Do(func() {
		cause := r.sendEnd()
		_ = r.conn.Close() // only frames matter, and they are counted below
		err = r.settle(cause)
		err = errors.Join(err, r.closeBuffers())
	})
	return err
}

// sendEnd returns why not every frame could go first, if so.
func (r *Ring) sendEnd() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for !r.greeted || r.out.queued.n > 0 {
		if err := r.awaitProgress(); err != nil {
			return err
		}
	}
	r.saidEnd = true
	r.stageMessage(&message{kind: kindEnd, entry: entry{seq: r.in.arrived}}, false)
	if r.proof != nil {
		r.stageSend(r.proof.read)
	}
	r.flush()
	return nil
}

// awaitProgress returns nil once a frame has left or arrived, or is still on its way. The
// connection itself fails if the peer falls silent meanwhile.
func (r *Ring) awaitProgress() error {
	o, timeout := &r.out, r.cfg.RDMA.PeerTimeout
	greeted, queued, delivered, notReady := r.greeted, o.queued.n, o.delivered, r.conn.Stats().NotReady
	if !r.soft && o.inFlight > 0 { // a device shows no progress within a frame
		timeout += time.Duration(r.cfg.SendSize) * time.Second / slowestDevice
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := r.await(ctx, &r.closers, func() bool { return r.greeted != greeted || o.queued.n < queued || o.delivered > delivered })
	switch {
	case err == nil || r.err != nil:
		return err
	case r.soft && o.inFlight > 0 && r.conn.Stats().NotReady == notReady:
		return nil
	}
	return fmt.Errorf("%w: the peer made no room within %v", verbena.ErrTimeout, timeout)
}

// settle takes the closed connection's last completions.
func (r *Ring) settle(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	ending := r.awaitEnding(&r.closers)
	r.in.timer.Stop()
	r.callers.Stop()
	confirmed := r.out.delivered
	if r.proof != nil {
		confirmed = r.out.landed
	}
	if confirmed >= r.out.published {
		return nil
	}
	if cause == nil {
		cause = ending
	}
	if cause == io.EOF { //nolint:errorlint // errCut and others explain themselves
		cause = fmt.Errorf("the peer closed the ring first (%w)", cause)
	}
	return fmt.Errorf("close ring: frames from number %d on were not confirmed: %w", confirmed, cause)
}

func (r *Ring) closeBuffers() error {
	r.buffersInUse.Lock()
	defer r.buffersInUse.Unlock()
	return errors.Join(r.out.close(), r.in.close())
}

// useBuffer calls one of a Buffer's methods for the program, without r.mu, which the
// caller holds. The ring must not be closed, and may be afterwards.
func (r *Ring) useBuffer(b *bank, method func(Buffer, int, int) error, e entry) error {
	if _, plain := b.buffer.(goMemory); plain {
		return nil
	}
	r.buffersInUse.RLock()
	r.mu.Unlock()
	err := method(b.buffer, b.offset(e.index), e.length)
	r.buffersInUse.RUnlock()
	r.mu.Lock()
	return err
}

// end records the first reason for which the ring cannot go on.
func (r *Ring) end(cause error) {
	if r.err == nil {
		r.err = cause
	}
}

// fail ends the ring and its connection.
func (r *Ring) fail(cause error) {
	r.end(cause)
	r.conn.Abort()
}
