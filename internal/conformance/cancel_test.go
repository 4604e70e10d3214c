package conformance

import (
	"context"
	"errors"
	"time"

	"github.com/verbena-rdma/verbena"
)

var cancelWait = halves{
	dialer: func(h *half) {
		c := h.connect()
		h.meet()
		h.send(c, pattern(1, 100))
	},
	listener: func(h *half) {
		c, r := h.connectReceiving(100, receives(1, 100))
		_, err := c.Wait(h.soon(), make([]verbena.Completion, 1))
		h.wantErr(err, context.DeadlineExceeded)
		h.meet()
		h.complete(c, receives(1, 100)(r)...)
		h.wantBytes(r.Bytes(), pattern(1, 100))
	},
}

// However a cancelled call ends, its buffer is the caller's when it returns.
var cancelTransfers = halves{
	dialer: func(h *half) {
		c := h.connect()
		theirs, want := h.offered(), pattern(1, orderBytes)
		for round := 0; round < 16 && c.Err() == nil; round++ {
			local, try := h.zeros(c, orderBytes), c.Read
			if round%2 == 1 {
				try = c.Write
				copy(local.Bytes(), want)
			}
			ctx, cancel := context.WithTimeout(h.ctx, time.Duration(round/2)*30*time.Microsecond)
			err := try(ctx, whole(local), theirs)
			cancel()
			h.want(err == nil || errors.Is(err, context.DeadlineExceeded), "a cancelled transfer gave %v", err)
			if err == nil {
				h.wantBytes(local.Bytes(), want)
			}
			clear(local.Bytes()) // a write that was still running would now spoil the peer's memory
			h.must(local.Close())
		}
		h.meet()
	},
	listener: func(h *half) {
		r := h.offer(h.connect(), pattern(1, orderBytes), readWrite)
		h.meet()
		h.must(r.Close())
		h.wantBytes(r.Bytes(), pattern(1, orderBytes))
	},
}

var cancelStalledWrite = halves{
	dialer: func(h *half) {
		c, src, dst, ops := h.stall()
		var err error
		for c.Err() == nil { // a context that has already ended starts nothing
			err = c.Write(h.soon(), whole(src), dst)
			h.wantErr(err, context.DeadlineExceeded)
		}
		h.wantErr(c.Err(), context.DeadlineExceeded)
		h.must(src.Close())
		h.wantFlushed(c, ops, 0)
	},
	listener: func(h *half) {
		c, dst := h.refuseToReceive()
		_ = h.ending(c)
		h.wantBytes(dst.Bytes(), make([]byte, dst.Len()))
	},
}
