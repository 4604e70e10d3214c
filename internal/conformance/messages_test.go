package conformance

import (
	"context"
	"errors"
	"io"

	"github.com/verbena-rdma/verbena"
)

func messageSizes(maxMessage int) halves {
	connect := func(h *half) (*verbena.Conn, []int) {
		h.cfg.MaxMessage = maxMessage
		c := h.connect()
		limit := c.Info().MaxMessage
		return c, []int{0, 1, 255, 256, 257, 1023, 1024, 1025, limit - 1, limit}
	}
	return halves{
		dialer: func(h *half) {
			c, sizes := connect(h)
			h.wantErr(c.Send(h.ctx, make([]byte, c.Info().MaxMessage+1)), verbena.ErrTooLarge)
			for _, size := range sizes {
				msg := pattern(size, size)
				h.send(c, msg)
				clear(msg) // it is the caller's again
				h.wantBytes(h.recv(c), pattern(size, size))
			}
		},
		listener: func(h *half) {
			c, sizes := connect(h)
			for range sizes {
				h.send(c, h.recv(c))
			}
		},
	}
}

// fill sends numbered messages until the receiver's pool and the sender's queue
// are full, and returns how many. A slow link may make it stop sooner.
func (h *half) fill(c *verbena.Conn) int {
	for n := 0; ; n++ {
		h.want(n < 1000, "Send took %d messages that nobody has received", n)
		err := c.Send(h.soon(), pattern(n, 100))
		if errors.Is(err, context.DeadlineExceeded) {
			return n
		}
		h.must(err)
	}
}

func (h *half) wantNumbered(c *verbena.Conn, n int) {
	for i := range n {
		h.wantBytes(h.recv(c), pattern(i, 100))
	}
}

var slowReceiver = halves{
	dialer: func(h *half) {
		c := h.connect()
		sent := h.fill(c)
		total := sent + 100
		h.tell(total)
		for ; sent < total; sent++ {
			h.send(c, pattern(sent, 100))
		}
	},
	listener: func(h *half) {
		c := h.connect()
		h.wantNumbered(c, hear[int](h))
		_, err := c.Recv(h.soon(), nil)
		h.wantErr(err, context.DeadlineExceeded)
	},
}

var recvLosesNothing = halves{
	dialer: func(h *half) {
		c := h.connect()
		h.meet()
		h.send(c, pattern(1, 1000))
		h.send(c, pattern(2, 10))
	},
	listener: func(h *half) {
		c := h.connect()
		_, err := c.Recv(h.soon(), make([]byte, 1000))
		h.wantErr(err, context.DeadlineExceeded)
		h.meet()
		for _, short := range []int{0, 999} {
			n, err := c.Recv(h.ctx, make([]byte, short))
			h.wantErr(err, io.ErrShortBuffer)
			h.want(n == 1000, "Recv says that it needs %d bytes, want 1000", n)
		}
		h.wantBytes(h.recv(c), pattern(1, 1000))
		h.wantBytes(h.recv(c), pattern(2, 10))
	},
}

// Devices differ in the errors that they give for this, so any will do.
var receiveTooSmall = halves{
	dialer: func(h *half) {
		c := h.connect()
		src := h.region(c, pattern(1, 101), verbena.LocalOnly)
		h.meet()
		h.post(c, verbena.Op{Kind: verbena.OpSend, Local: whole(src)})
		_ = h.ending(c)
	},
	listener: func(h *half) {
		c, r := h.connectReceiving(200, receives(1, 100))
		h.meet()
		h.want(h.collect(c, 1)[0].Err != nil, "a receive of 100 bytes took a message of 101")
		_ = h.ending(c)
		h.wantBytes(r.Bytes()[100:], make([]byte, 100))
	},
}
