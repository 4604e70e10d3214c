package channel

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
)

const (
	// RecordSize is the most that Buffer and Next return.
	RecordSize = 256 << 10

	// The two rings lock a little over 6 MiB, and Linux allows 8 MiB by default.
	slots    = 12
	slotSize = RecordSize + 64 // the tag, and up to the next cache line
	ringSize = slots * slotSize

	// farewell is how long the last messages may take to reach the peer.
	farewell = time.Second
)

// ErrCut means that the other end went away before the stream was complete.
var ErrCut = errors.New("the other end disconnected before the transfer was complete")

// An AbortError is the reason that the other end gave to Abort.
type AbortError struct{ Reason string }

func (e *AbortError) Error() string { return "the other end failed: " + termtext.Escape(e.Reason) }

// A Channel is a stream in each direction. One goroutine may write while another
// reads, and any may call Abort.
type Channel struct {
	carrier carrier
	ctx     context.Context // its cause is why the channel ended
	fail    context.CancelCauseFunc
	workers sync.WaitGroup
	closing sync.Once
	closed  chan struct{} // by this end
	out     outbound
	in      inbound
}

func newChannel(k carrier) *Channel {
	c := &Channel{carrier: k, closed: make(chan struct{})}
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	c.out.init()
	c.in.init()
	return c
}

func (c *Channel) start() {
	c.workers.Go(c.pump)
	c.workers.Go(func() {
		c.in.ending = c.openRecords()
		close(c.in.opened)
	})
}

// Info describes the connection, or the first of several links, with the channel's own encryption.
func (c *Channel) Info() verbena.Info {
	info := c.carrier.info()
	info.Encrypted = c.out.sealer != nil && c.Encrypted()
	return info
}

// Encrypted reports whether the data is encrypted as well as authenticated.
func (c *Channel) Encrypted() bool { return c.out.encrypt }

// Done is closed when the channel has ended, for any reason.
func (c *Channel) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns why the channel ended, or nil while it has not.
func (c *Channel) Err() error { return context.Cause(c.ctx) }

// Close ends the channel. To a peer that awaits more, that is ErrCut.
func (c *Channel) Close() { c.close(verbena.ErrClosed, false) }

// Abort ends the channel, within about a second. Calls at this end then fail with
// reason, and those at the other with an [AbortError].
func (c *Channel) Abort(reason error) { c.close(reason, true) }

func (c *Channel) close(reason error, tell bool) {
	c.closing.Do(func() {
		c.fail(reason)
		close(c.closed)
		ctx, cancel := context.WithTimeout(context.Background(), farewell)
		defer cancel()
		if tell {
			text := reason.Error()
			_ = c.carrier.send(ctx, c.out.sealControl(kindAbort, 0, []byte(text[:min(len(text), maxReason)])))
			defer context.AfterFunc(ctx, c.carrier.abort)()
		}
		c.carrier.close()
		c.workers.Wait()
	})
}

// drop ends a channel that never came up.
func (c *Channel) drop() {
	c.fail(verbena.ErrClosed)
	c.carrier.abort()
	c.carrier.close()
}

// settle explains a failed operation. Any ends the carrier, and the pump may
// yet find the peer's reason among the last messages.
func (c *Channel) settle(err error) error {
	if err == nil {
		return nil
	}
	if !c.carrier.ended() {
		c.fail(err)
	}
	<-c.Done()
	return c.Err()
}

// take waits for a value from the pump. One that came before the end still counts.
func take[T any](c *Channel, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
	case <-c.Done():
		select {
		case value = <-from:
		default:
			err = c.Err()
		}
	}
	return value, err
}

// cutIfEOF keeps a disconnection from passing for the end of the stream.
func cutIfEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return ErrCut
	}
	return err
}
