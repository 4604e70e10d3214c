package stream

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/verbena-rdma/verbena"
)

const network = "rdma"

// A Conn is a stream of bytes in each direction. It is safe for concurrent use.
type Conn struct {
	rdma          *verbena.Conn
	local, remote *net.TCPAddr
	buffers       buffers

	// Each lets one call copy without holding mu.
	readMu, writeMu sync.Mutex

	mu                          sync.Mutex
	in                          inbound
	out                         outbound
	readDeadline, writeDeadline deadline
	closed                      bool
	failure                     error       // why nothing more can be posted
	drained                     bool        // nothing more will arrive either; implies failure
	sender                      *sender     // nil if there are immediates
	awaitsDialer                bool        // a listener that must let the dialer speak first
	proof                       *verbena.Op // for Close to post, where a completion does not show that bytes have landed
	poller
}

var _ net.Conn = (*Conn)(nil)

func newConn(rdma *verbena.Conn) *Conn {
	c := &Conn{rdma: rdma}
	c.initPoller()
	return c
}

var (
	errCutShort   = fmt.Errorf("%w: the peer disconnected or exited without closing the stream", io.ErrUnexpectedEOF)
	errPeerClosed = fmt.Errorf("%w: the peer has closed the stream", syscall.EPIPE)
	errShutDown   = fmt.Errorf("%w: CloseWrite was called", syscall.EPIPE)
)

// Read returns bytes as soon as there are any. See the package's Endings.
func (c *Conn) Read(p []byte) (int, error) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.await(func() bool { return len(p) == 0 || c.in.unread() > 0 || c.readErr() != nil })
	if err := c.readErr(); err != nil {
		return 0, c.explain("read", err)
	}
	head, tail := c.in.peek()
	c.mu.Unlock()
	n := copy(p, head)
	n += copy(p[n:], tail)
	c.mu.Lock()
	c.in.consumed += uint64(n)
	c.grant()
	return n, nil
}

func (c *Conn) readErr() error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.readDeadline.passed:
		return os.ErrDeadlineExceeded
	case c.in.unread() > 0:
		return nil
	case c.in.finished:
		return io.EOF
	case !c.drained:
		return nil
	case c.peerDisconnected():
		return errCutShort
	}
	return c.failure
}

// Write returns once all of p is on its way, and waits while the peer's buffer
// is full. After a timeout the stream is still good, and goes on from byte n.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for n < len(p) && err == nil {
		c.await(func() bool { return !c.awaitsDialer && c.out.room(len(p)-n) > 0 || c.writeErr() != nil })
		var sent int
		sent, err = c.sendSome(p[n:])
		n += sent
	}
	if len(p) == 0 {
		err = c.writeErr()
	}
	return n, c.explain("write", err)
}

func (c *Conn) sendSome(p []byte) (int, error) {
	if err := c.writeErr(); err != nil {
		return 0, err
	}
	local := c.out.reserve(len(p))
	c.mu.Unlock()
	copy(local.Bytes(), p)
	c.mu.Lock()
	// Data must not follow an end marker that was posted during the copy.
	if c.writeErr() != nil || !c.post(c.out.commit(local)) {
		return 0, c.writeErr()
	}
	return local.Len(), nil
}

func (c *Conn) writeErr() error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.writeDeadline.passed:
		return os.ErrDeadlineExceeded
	case c.out.finished:
		return errShutDown
	}
	return c.peerErr()
}

// peerErr returns why the peer takes no more data, if it does not.
func (c *Conn) peerErr() error {
	if c.out.peerClosed || c.peerDisconnected() {
		return errPeerClosed
	}
	return c.failure
}

func (c *Conn) peerDisconnected() bool {
	return errors.Is(c.failure, io.EOF) || errors.Is(c.failure, io.ErrUnexpectedEOF)
}

// CloseWrite lets the peer read [io.EOF] after what was written. This end can
// still read.
func (c *Conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.await(c.maySpeak); c.closed {
		return c.explain("close", net.ErrClosed)
	}
	if !c.out.finished {
		c.out.finished = true
		c.post(c.in.signal(shutdown))
		c.interrupt()
	}
	if c.out.peerClosed {
		return nil
	}
	return c.explain("close", c.peerErr())
}

// Close ends every blocked call, and waits until what was written has reached the
// peer's memory, however slow the link is. The peer need not have read it. Deadlines
// do not apply, as crypto/tls sets one in the past before it closes.
//
// It returns an error if bytes may have been lost, unless the peer closed the
// stream and so did not want them.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.await(c.maySpeak); c.closed {
		return c.explain("close", net.ErrClosed)
	}
	c.post(c.in.signal(disconnect))
	if c.proof != nil {
		c.post(*c.proof)
	}
	c.closed = true
	c.interrupt()
	c.readDeadline.stop()
	c.writeDeadline.stop()

	c.mu.Unlock()
	_ = c.rdma.Close() // it would count more than data; the completions tell
	c.mu.Lock()
	c.await(func() bool { return c.drained })
	c.callers.Stop()
	c.recycle()
	lost := uint64(c.out.unconfirmed())
	if c.proof != nil {
		lost = c.out.posted
	}
	if lost > 0 && !c.out.peerClosed {
		return c.explain("close", fmt.Errorf("the last %d bytes may not have arrived: %w", lost, c.peerErr()))
	}
	return nil
}

// recycle gives up the buffers, unless a call is still copying. Only soft counts the bytes
// of a write that was cut off.
func (c *Conn) recycle() {
	if c.rdma.Info().Provider != verbena.ProviderSoft || !c.readMu.TryLock() {
		return
	}
	defer c.readMu.Unlock()
	if c.writeMu.TryLock() {
		defer c.writeMu.Unlock()
		c.buffers.recycle(c.rdma.Stats().BytesReceived, c.out.posted)
	}
}

// explain wraps an error as package net does.
func (c *Conn) explain(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // callers compare with ==
		return err
	}
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: err}
}

// LocalAddr returns a [*net.TCPAddr], which is what programs written for TCP expect.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns a [*net.TCPAddr].
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// Info describes the RDMA connection that carries the stream.
func (c *Conn) Info() verbena.Info { return c.rdma.Info() }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadlines(t, &c.readDeadline) }

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }
