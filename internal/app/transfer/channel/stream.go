package channel

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena"
)

// A frame is the lengths of a message and of a record, in 2 and 4 bytes, and then the
// record and the message. One with neither only shows that the sender is there.
const (
	frameHeaderSize = 2 + 4
	// closeMark in place of a message's length says that no frame follows.
	closeMark = 0xffff
)

type frame struct{ record, message []byte }

// A streamCarrier is a pair of byte streams, such as the standard input and output of ssh.
// Nothing interrupts a call on those, so each has a goroutine that nobody waits for.
type streamCarrier struct {
	out, in []byte
	written chan<- struct{}

	outbox  chan frame
	inbox   chan []byte
	closing chan struct{}
	sent    chan struct{} // closed when the writer has stopped
	heard   atomic.Bool   // since the last look

	ctx  context.Context // its cause is why the carrier ended
	fail context.CancelCauseFunc
}

// DialStream is [Dial] without RDMA, on the streams of a program such as ssh. It fails when the
// peer is silent for timeout. It goes on reading r after the channel, until r ends.
func DialStream(ctx context.Context, r io.Reader, w io.Writer, timeout time.Duration, opts Options) (*Channel, error) {
	c := newChannel(newStreamCarrier(r, w, timeout))
	if err := c.greet(ctx, opts); err != nil {
		c.drop()
		return nil, err
	}
	return c, nil
}

// AcceptStream is the other end of [DialStream].
func AcceptStream(ctx context.Context, r io.Reader, w io.Writer, timeout time.Duration, opts Options) (*Channel, error) {
	c := newChannel(newStreamCarrier(r, w, timeout))
	err := c.awaitGreeting(ctx, opts)
	if err == nil {
		err = c.awaitRing(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c.admit(ctx)
}

// OnStream reports whether the channel is from [DialStream] or [AcceptStream].
func (c *Channel) OnStream() bool {
	_, ok := c.carrier.(*streamCarrier)
	return ok
}

func newStreamCarrier(r io.Reader, w io.Writer, timeout time.Duration) *streamCarrier {
	k := &streamCarrier{
		out: make([]byte, ringSize), in: make([]byte, ringSize),
		outbox: make(chan frame, maxMessages), inbox: make(chan []byte, maxMessages),
		closing: make(chan struct{}), sent: make(chan struct{}),
	}
	k.ctx, k.fail = context.WithCancelCause(context.Background())
	go func() {
		err := k.readFrames(heardReader{r, &k.heard})
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = io.EOF
		}
		k.fail(err)
		_, _ = io.Copy(io.Discard, r) // or the peer's last frames could block it
	}()
	go func() {
		defer close(k.sent)
		k.writeFrames(w, timeout/4)
	}()
	go k.watch(timeout)
	return k
}

// A heardReader notes every read, as a whole record can take long on a slow link.
type heardReader struct {
	io.Reader
	heard *atomic.Bool
}

func (r heardReader) Read(p []byte) (int, error) {
	defer r.heard.Store(true)
	return r.Reader.Read(p)
}

// watch counts its own ticks, so a pause of this process is not taken for the peer's silence.
func (k *streamCarrier) watch(timeout time.Duration) {
	const looks = 8
	for silent := 0; silent < looks; silent++ {
		select {
		case <-time.After(timeout / looks):
		case <-k.ctx.Done():
			return
		}
		if k.heard.Swap(false) {
			silent = -1
		}
	}
	k.fail(fmt.Errorf("%w: nothing has come through ssh for %v", verbena.ErrTimeout, timeout))
}

func (k *streamCarrier) readFrames(r io.Reader) error {
	r = bufio.NewReader(r)
	for slot := 0; ; {
		var header [frameHeaderSize]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		messageLen, recordLen := binary.BigEndian.Uint16(header[:]), binary.BigEndian.Uint32(header[2:])
		switch {
		case messageLen == closeMark:
			return io.EOF
		case messageLen > messageSize || recordLen > RecordSize+tagSize:
			return ErrForged
		case recordLen > 0:
			if _, err := io.ReadFull(r, k.in[slot*slotSize:][:recordLen]); err != nil {
				return err
			}
			slot = (slot + 1) % slots
		case messageLen == 0:
			continue
		}
		message := make([]byte, messageLen)
		if _, err := io.ReadFull(r, message); err != nil {
			return err
		}
		select {
		case k.inbox <- message:
		case <-k.ctx.Done():
			return nil
		}
	}
}

// writeFrames leaves a failure for the reader to find, after the peer's last message.
func (k *streamCarrier) writeFrames(to io.Writer, interval time.Duration) {
	w, keepalive := bufio.NewWriter(to), time.NewTicker(interval)
	defer keepalive.Stop()
	write := func(messageLen int, f frame) {
		header := binary.BigEndian.AppendUint16(w.AvailableBuffer(), uint16(messageLen))
		for _, part := range [...][]byte{binary.BigEndian.AppendUint32(header, uint32(len(f.record))), f.record, f.message} {
			_, _ = w.Write(part)
		}
	}
	for w.Flush() == nil {
		select {
		case f := <-k.outbox:
			if write(len(f.message), f); f.record != nil {
				k.written <- struct{}{}
			}
		case <-keepalive.C:
			write(0, frame{})
		case <-k.closing:
			if len(k.outbox) == 0 {
				write(closeMark, frame{})
				_ = w.Flush()
				return
			}
		case <-k.ctx.Done():
			return
		}
	}
}

func (k *streamCarrier) openRings(written chan<- struct{}) (out, in, address []byte, err error) {
	k.written = written
	return k.out, k.in, nil, nil
}

func (*streamCarrier) aim([]byte) error { return nil }

func (k *streamCarrier) sendRecord(ctx context.Context, offset, size int, message []byte) error {
	return k.queue(ctx, frame{k.out[offset:][:size], message})
}

func (k *streamCarrier) send(ctx context.Context, message []byte) error {
	return k.queue(ctx, frame{message: message})
}

func (k *streamCarrier) queue(ctx context.Context, f frame) error {
	select {
	case k.outbox <- f:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (k *streamCarrier) receive(ctx context.Context) ([]byte, error) {
	select {
	case message := <-k.inbox:
		return message, nil
	case <-k.ctx.Done():
		if len(k.inbox) > 0 {
			return <-k.inbox, nil
		}
		return nil, context.Cause(k.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (k *streamCarrier) close() {
	close(k.closing)
	select {
	case <-k.sent:
	case <-k.ctx.Done():
	}
	k.abort()
}

func (k *streamCarrier) ended() bool      { return k.ctx.Err() != nil }
func (k *streamCarrier) abort()           { k.fail(verbena.ErrClosed) }
func (*streamCarrier) info() verbena.Info { return verbena.Info{} }
