package conformance

import "github.com/verbena-rdma/verbena"

const orderRounds, orderBytes = 8, 128 << 10

// RDMA itself lets a write overtake a read. Verbena promises that it does not.
var readThenWrite = halves{
	dialer: func(h *half) {
		const tail = 1000 // short, so that it would land before a long read got there
		c := h.connect()
		theirs := h.offered()
		var ops []verbena.Op
		for round := range orderRounds {
			ops = append(ops,
				verbena.Op{Kind: verbena.OpRead, Local: whole(h.zeros(c, orderBytes)), Remote: theirs},
				verbena.Op{
					Kind: verbena.OpWrite, Local: whole(h.region(c, pattern(round+1, tail), verbena.LocalOnly)),
					Remote: theirs.Slice(orderBytes-tail, tail),
				})
		}
		h.run(c, ops...)
		want := pattern(0, orderBytes)
		for round := range orderRounds {
			h.wantBytes(ops[2*round].Local.Bytes(), want)
			copy(want[orderBytes-tail:], pattern(round+1, tail))
		}
	},
	listener: func(h *half) { h.offer(h.connect(), pattern(0, orderBytes), readWrite) },
}

var writeThenSend = halves{
	dialer: func(h *half) {
		c := h.connect()
		src, dst := h.zeros(c, orderBytes), h.offered()
		for round := range orderRounds {
			copy(src.Bytes(), pattern(round, orderBytes))
			write := verbena.Op{Kind: verbena.OpWrite, Lazy: round%2 == 0, Local: whole(src), Remote: dst}
			h.post(c, write)
			h.exchange(c)
			h.complete(c, write)
		}
		// Nothing follows this one to hurry its acknowledgement along.
		h.run(c, verbena.Op{Kind: verbena.OpWrite, Lazy: true, Local: src.Slice(0, 1), Remote: dst})
	},
	listener: func(h *half) {
		c := h.connect()
		dst := h.offer(c, make([]byte, orderBytes), verbena.RemoteWrite)
		for round := range orderRounds {
			h.recv(c)
			h.wantBytes(dst.Bytes(), pattern(round, orderBytes))
			h.send(c, []byte("pong"))
		}
	},
}
