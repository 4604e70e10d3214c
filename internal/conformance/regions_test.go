package conformance

import (
	"slices"

	"github.com/verbena-rdma/verbena"
)

var closeBusyRegion = halves{
	dialer: func(h *half) {
		c := h.connect()
		h.meet()
		h.send(c, pattern(1, 100))
	},
	listener: func(h *half) {
		c, r := h.connectReceiving(100, receives(1, 100))
		h.wantErr(r.Close(), verbena.ErrBusy)
		h.meet()
		ops := receives(1, 100)(r)
		h.complete(c, ops...) // the refused Close did no harm
		h.must(r.Close())
		h.must(r.Close())
		h.wantBytes(r.Bytes(), pattern(1, 100))
		_, err := c.Post(ops)
		h.wantErr(err, verbena.ErrInvalid)
		h.wantNoCompletion(c)
	},
}

var closeRegionUnderWrites = halves{
	dialer: func(h *half) {
		c := h.connect()
		src, dst := h.zeros(c, orderBytes), h.offered()
		h.must(c.Write(h.ctx, whole(src), dst))
		h.tell(true)
		var err error
		for round := 0; err == nil; round++ {
			copy(src.Bytes(), pattern(round, orderBytes))
			err = c.Write(h.ctx, whole(src), dst)
		}
		h.wantErr(err, verbena.ErrAccess)
		h.must(src.Close())
	},
	listener: func(h *half) {
		c := h.connect()
		r := h.offer(c, make([]byte, orderBytes), verbena.RemoteWrite)
		hear[bool](h)
		h.must(r.Close())
		atClose := slices.Clone(r.Bytes())
		_ = h.ending(c)
		h.wantBytes(r.Bytes(), atClose)
	},
}
