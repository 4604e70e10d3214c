package conformance

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/verbena-rdma/verbena"
)

// stall returns a connection whose posted operations cannot finish, because the
// first is a send and the other half called refuseToReceive.
func (h *half) stall() (c *verbena.Conn, src *verbena.Region, dst verbena.Remote, stalled []verbena.Op) {
	c = h.connect()
	src, dst = h.region(c, pattern(1, 100), verbena.LocalOnly), h.offered()
	send := verbena.Op{Kind: verbena.OpSend, Local: whole(src)}
	h.run(c, send)
	stalled = writes(10, whole(src), dst)
	stalled[0] = send
	h.post(c, stalled...)
	h.wantErr(src.Close(), verbena.ErrBusy)
	h.tell(c.Info().Provider)
	return c, src, dst, stalled
}

func (h *half) refuseToReceive() (*verbena.Conn, *verbena.Region) {
	c, r := h.connectReceiving(100, receives(1, 100))
	dst := h.offer(c, make([]byte, 100), verbena.RemoteWrite)
	h.complete(c, receives(1, 100)(r)...)
	return c, dst
}

// wantFlushed checks that an ended connection completes each of ops once, in
// order: that many with success, and the rest with the error that ended it.
func (h *half) wantFlushed(c *verbena.Conn, ops []verbena.Op, succeeded int) {
	cause := h.ending(c)
	h.complete(c, ops[:succeeded]...)
	for i, got := range h.collect(c, len(ops)-succeeded) {
		op := ops[succeeded+i]
		h.wantCompletion(got, verbena.Completion{Kind: op.Kind, ID: op.ID, Conn: c, Err: cause})
	}
	n, err := c.Wait(h.ctx, make([]verbena.Completion, 1))
	h.want(n == 0, "an operation completed twice")
	h.wantErr(err, cause)
}

var closeDelivers = halves{
	dialer: func(h *half) {
		c := h.connect()
		src := h.region(c, pattern(1, 256<<10), verbena.LocalOnly)
		ops := writes(4, whole(src), h.offered())
		h.post(c, ops...)
		for i := range 5 {
			h.send(c, pattern(i, 100))
		}
		h.must(c.Close())
		h.wantFlushed(c, ops, len(ops))
		h.wantErr(c.Send(h.ctx, nil), verbena.ErrClosed)
		h.must(c.Close())
	},
	listener: func(h *half) {
		c := h.connect()
		dst := h.offer(c, make([]byte, 256<<10), verbena.RemoteWrite)
		h.wantEOF(h.ending(c)) // with no call in progress to notice
		h.wantNumbered(c, 5)
		_, err := c.Recv(h.ctx, nil)
		h.wantEOF(err)
		h.wantEOF(c.Send(h.ctx, nil))
		h.must(c.Close())
		h.wantBytes(dst.Bytes(), pattern(1, 256<<10))
	},
}

var closeWaitsForReceiver = halves{
	dialer: func(h *half) {
		c := h.connect()
		h.tell(h.fill(c))
		h.must(c.Close())
	},
	listener: func(h *half) {
		c := h.connect()
		sent := hear[int](h)
		time.Sleep(moment)
		h.wantNumbered(c, sent)
		_, err := c.Recv(h.ctx, nil)
		h.wantEOF(err)
	},
}

var closeOutlastsTimeout = halves{
	dialer: func(h *half) {
		h.cfg.PeerTimeout = h.brief
		c := h.connect()
		h.tell(h.fill(c))
		h.must(c.Close())
	},
	listener: func(h *half) {
		c := h.connect()
		for i := range hear[int](h) {
			if i < 6 { // fewer than wait at the sender
				time.Sleep(h.brief / 4)
			}
			h.wantBytes(h.recv(c), pattern(i, 100))
		}
		_, err := c.Recv(h.ctx, nil)
		h.wantEOF(err)
	},
}

// wantCutShort checks the ending of a connection whose peer, in stall, gave up on its work.
// rdma_disconnect has no way to say so.
func (h *half) wantCutShort(c *verbena.Conn) {
	bothSoft := hear[verbena.Provider](h) == verbena.ProviderSoft && c.Info().Provider == verbena.ProviderSoft
	if cause := h.ending(c); bothSoft || cause != io.EOF { //nolint:errorlint // it is bare
		h.wantErr(cause, io.ErrUnexpectedEOF)
	}
}

var closeGivesUp = halves{
	dialer: func(h *half) {
		h.cfg.PeerTimeout = h.brief
		c, _, _, ops := h.stall()
		h.wantErr(c.Close(), verbena.ErrTimeout)
		h.wantFlushed(c, ops, 0)
	},
	listener: func(h *half) {
		c, _ := h.refuseToReceive()
		h.wantCutShort(c)
	},
}

var abortDropsWork = halves{
	dialer: func(h *half) {
		c, src, _, ops := h.stall()
		c.Abort()
		h.wantErr(c.Err(), verbena.ErrClosed)
		h.must(src.Close())
		h.wantFlushed(c, ops, 0)
		c.Abort()
		h.must(c.Close())
	},
	listener: func(h *half) {
		c, dst := h.refuseToReceive()
		h.wantCutShort(c)
		h.wantBytes(dst.Bytes(), make([]byte, 100))
	},
}

var abortDuringClose = halves{
	dialer: func(h *half) {
		c, _, _, ops := h.stall()
		time.AfterFunc(moment, c.Abort)
		h.wantErr(c.Close(), verbena.ErrClosed) // left alone, it would time out
		h.wantFlushed(c, ops, 0)
	},
	listener: abortDropsWork.listener,
}

var closeWakesCallers = halves{
	dialer: func(h *half) {
		c := h.connect()
		h.meet()
		h.parallel(3, func(i int) {
			switch i {
			case 0:
				_, err := c.Recv(h.ctx, nil)
				h.wantErr(err, verbena.ErrClosed)
			case 1:
				_, err := c.Wait(h.ctx, make([]verbena.Completion, 1))
				h.wantErr(err, verbena.ErrClosed)
			default:
				h.send(c, nil)
				time.Sleep(moment)
				h.must(c.Close())
			}
		})
	},
	listener: func(h *half) {
		c, r := h.connectReceiving(50, receives(5, 10))
		h.meet()
		h.wantCompletion(h.collect(c, 1)[0], verbena.Completion{Kind: verbena.OpRecv, Conn: c})
		h.wantEOF(h.ending(c))
		h.wantFlushed(c, receives(5, 10)(r)[1:], 0)
		h.must(r.Close())
	},
}

var peerClosesUnderWork = halves{
	dialer: func(h *half) {
		c := h.connect()
		ops := writes(32, whole(h.zeros(c, orderBytes)), h.offered())
		h.run(c, ops[0])
		h.post(c, ops...)
		h.tell(true)
		cause := h.ending(c)
		// A write may reach the peer after its memory is gone, and before its goodbye is here.
		// siw reports the peer's reset as a fault of the request that meets it (siw_qp_sq_process).
		reset := strings.HasPrefix(c.Info().Device, "siw") && errors.Is(cause, verbena.ErrProtocol)
		h.want(errors.Is(cause, io.EOF) || errors.Is(cause, verbena.ErrAccess) || reset, "the connection ended with %v", cause)
		var want error
		for i, got := range h.collect(c, len(ops)) {
			if got.Err != nil {
				want = cause
			}
			h.want(got.ID == uint64(i) && errors.Is(got.Err, want), "completion %d is %+v, want error %v", i, got, want)
		}
		h.wantFlushed(c, nil, 0)
	},
	listener: func(h *half) {
		c := h.connect()
		h.offer(c, make([]byte, orderBytes), verbena.RemoteWrite)
		hear[bool](h)
		h.must(c.Close())
	},
}

var failureFlushes = halves{
	dialer: func(h *half) {
		c := h.connect()
		src, dst := h.region(c, pattern(1, 10), verbena.LocalOnly), h.offered()
		ops := writes(10, src.Slice(0, 1), dst)
		for i := range ops {
			ops[i].Local, ops[i].Remote = src.Slice(i, 1), dst.Slice(i, 1)
		}
		wrongKey(&ops[4].Remote)
		h.post(c, ops...)
		h.wantErr(h.ending(c), verbena.ErrAccess)
		h.wantFlushed(c, ops, 4)
		h.must(src.Close())
	},
	listener: func(h *half) {
		c := h.connect()
		dst := h.offer(c, make([]byte, 10), verbena.RemoteWrite)
		_ = h.ending(c)
		h.wantBytes(dst.Bytes(), only([]span{{0, 4}}, pattern(1, 10)))
	},
}

var idleOutlivesTimeout = both(func(h *half) {
	h.cfg.PeerTimeout = h.brief
	c := h.connect()
	h.exchange(c)
	time.Sleep(h.brief * 3 / 2)
	h.wantNoCompletion(c) // the probes are not the program's business
	h.exchange(c)
})

// On iWARP, Close posts an empty read, in a place of the send queue that has been used before.
var closeAfterMany = halves{
	dialer: func(h *half) {
		c := h.connect()
		src, dst := h.zeros(c, 5000), h.offered()
		for range 300 {
			h.must(c.Write(h.ctx, whole(src), dst))
		}
		h.must(c.Close())
		h.wantErr(c.Err(), verbena.ErrClosed)
	},
	listener: func(h *half) {
		c := h.connect()
		h.offer(c, make([]byte, 5000), verbena.RemoteWrite)
		h.wantEOF(h.ending(c))
	},
}
