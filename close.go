package verbena

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// Done returns a channel that is closed when the connection has ended, for any
// reason. A connection that Dial or Accept returned must still be closed.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil while it has not.
func (c *Conn) Err() error {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	return c.err
}

// Close delivers what was sent or posted, and disconnects. It waits for as long as
// the peer keeps taking data, and gives up when the peer has taken none for
// PeerTimeout. Unless Config.Domain was set, it closes the connection's regions.
//
// It returns an error if the peer did not confirm everything that was still on
// its way. Later calls return nil.
func (c *Conn) Close() error {
	var err error
	c.closeOnce.Do(func() {
		err = c.finishSending()
		<-c.disconnecting
		select {
		case <-c.disconnected:
		case <-c.aborted:
		}
		c.closeMailboxes()
		c.leaveDomain()
	})
	return err
}

// Abort ends the connection at once, without delivering what is in flight: that
// work fails with [ErrClosed]. If it included more than reads, the peer gets
// [io.ErrUnexpectedEOF], as the package's Endings describe.
//
// The connection must still be closed. Close then returns at once, also if it is
// already waiting.
func (c *Conn) Abort() {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	c.end(ErrClosed)
	select {
	case <-c.aborted:
	default:
		close(c.aborted)
	}
}

// discard closes a connection that the program never got. Its peer may have sent
// messages that nobody will read, so this is no clean end.
func (c *Conn) discard() {
	c.queue.mu.Lock()
	c.cutShort = true
	c.queue.mu.Unlock()
	_ = c.Close()
}

func (c *Conn) finishSending() error {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	wasUp := c.phase == established
	c.phase = closing
	c.waiters.Wake()

	target := c.sendsPosted()
	c.awaitSends()
	arrived := c.awaitDelivery()
	if wasUp && c.err == nil {
		q.mu.Unlock()
		c.qp.Shutdown()
		q.mu.Lock()
	}
	c.end(ErrClosed)
	if !arrived {
		return fmt.Errorf("close: what was sent may not have arrived: %w", c.err)
	}
	if lost := max(int(target)-int(c.sendsDone), c.unconfirmed); lost > 0 {
		cause := c.err
		if cause == io.EOF { //nolint:errorlint // providers return it bare
			cause = fmt.Errorf("the peer disconnected first (%w)", cause)
		}
		return fmt.Errorf("close: %d operations were not confirmed: %w", lost, cause)
	}
	return nil
}

func (c *Conn) awaitSends() {
	for c.sends.ops.Len() > 0 {
		if !c.awaitOldestSend() {
			c.end(fmt.Errorf("%w: %s took nothing more within %v", ErrTimeout, c.info.Remote, c.cfg.PeerTimeout))
		}
	}
}

// awaitDelivery is for standard iWARP, where sends and writes complete once TCP has them, and where
// closing may drop what TCP still holds. An empty read is answered only after all of that has landed.
//
// It returns false if the connection fails meanwhile. A peer that disconnects is taken to have what it wanted.
func (c *Conn) awaitDelivery() bool {
	if c.err != nil || c.info.Lacks&(provider.ConfirmsDelivery|provider.Reads) != provider.ConfirmsDelivery || c.latestRead == c.sendsPosted() {
		return true
	}
	if c.stageSend(&Op{Kind: OpRead}, ownedByCaller, false) == nil {
		c.submit()
		c.awaitSends()
	}
	return c.err == nil || c.err == io.EOF //nolint:errorlint // providers return it bare
}

// slowestDevice is the least that one connection is taken to get of a device, in bytes a second.
const slowestDevice = 1 << 20

// awaitOldestSend returns true once the oldest send is over, and false if the peer has
// stopped taking data. The provider itself fails a connection whose peer is silent, so this
// is about a peer that answers and posts no receive.
func (c *Conn) awaitOldestSend() bool {
	done, timeout := c.sendsDone, c.cfg.PeerTimeout
	// A device shows no progress within one operation, so a large one gets more time.
	onDevice := time.Duration(c.sends.ops.At(0).length) * time.Second / slowestDevice
	for wait := timeout; wait > 0; {
		ctx, cancel := context.WithTimeout(context.Background(), wait)
		err := c.queue.await(ctx, &c.waiters, func() bool { return c.sendsDone > done || c.err != nil })
		cancel()
		if err == nil {
			return true
		}
		if refused, known := c.qp.NotReadyFor(); !known {
			wait, onDevice = onDevice, 0
		} else if wait = timeout - refused; wait > 0 {
			wait = max(wait, timeout/16) // refusals come at intervals
		}
	}
	return false
}

// onFailure learns of an ending that no completion reports, as on an idle connection.
func (c *Conn) onFailure() {
	c.queue.mu.Lock()
	qp := c.qp
	c.queue.mu.Unlock()
	if qp == nil { // it failed while it was being made
		return
	}
	qp.Shutdown()
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	c.end(qp.Err())
}

// end stops the connection, if it has not stopped, and fails its outstanding
// work with cause. When it returns every buffer is the program's again.
func (c *Conn) end(cause error) {
	if c.err != nil {
		return
	}
	q := c.queue
	c.err = cause
	c.qp.Fail()
	q.collect() // what succeeded before the end still counts
	_ = c.qp.Close()
	cutShort := c.cutShort || cause != ErrClosed //nolint:errorlint // Close and Abort give it bare
	for i := range c.sends.ops.Len() {
		cutShort = cutShort || c.sends.ops.At(i).kind != OpRead
	}
	c.finishSends(c.sends.ops.Len(), cause)
	for c.recvs.ops.Len() > 0 {
		c.finishRecv(nil, cause)
	}
	q.leave(c)
	c.waiters.Wake()
	close(c.done)
	go func() {
		c.endpoint.Disconnect(cutShort)
		close(c.disconnecting)
		_ = c.endpoint.Close()
		close(c.disconnected)
	}()
	q.endFailed()
}

func (c *Conn) leaveDomain() {
	c.domain.leave()
	if c.cfg.Domain == nil {
		_ = c.domain.Close()
	}
}
