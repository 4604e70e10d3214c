package conformance

import "github.com/verbena-rdma/verbena"

// immediates are sent in this order, and complete like this at the receiver.
var immediates = []verbena.Completion{
	{Kind: verbena.Written, Imm: 0x01020304, Len: 9001},
	{Kind: verbena.Written, Imm: 0, Len: 0},
	{Kind: verbena.OpRecv, Imm: 0xffffffff, Len: 4096},
	{Kind: verbena.OpRecv, Imm: 4, Len: 0},
	{Kind: verbena.Written, Imm: 5, Len: 1},
}

const immediateBytes = 9001

func sendImmediates(rounds int) func(*half) {
	return func(h *half) {
		c := h.connect()
		src, dst := h.region(c, pattern(1, immediateBytes), verbena.LocalOnly), h.offered()
		var ops []verbena.Op
		for i, want := range immediates {
			op := verbena.Op{Kind: verbena.OpSend, ID: uint64(i), HasImm: true, Imm: want.Imm, Local: src.Slice(0, want.Len)}
			if want.Kind == verbena.Written {
				op.Kind, op.Remote = verbena.OpWrite, dst
			}
			ops = append(ops, op)
		}
		for range rounds {
			h.run(c, ops...)
			h.meet()
		}
	}
}

// poolRounds use every buffer of the pool more than once.
const poolRounds = 8

var immediatesInPool = halves{
	dialer: sendImmediates(poolRounds),
	listener: func(h *half) {
		c := h.connect()
		dst := h.offer(c, make([]byte, immediateBytes), verbena.RemoteWrite)
		for range poolRounds {
			for i, got := range h.collect(c, len(immediates)) {
				want := immediates[i]
				want.HasImm, want.Conn = true, c
				h.wantCompletion(got, want)
				if want.Kind == verbena.OpRecv {
					h.wantBytes(h.recv(c), pattern(1, want.Len))
				}
			}
			h.wantBytes(dst.Bytes(), pattern(1, immediateBytes))
			clear(dst.Bytes())
			h.meet()
		}
	},
}

var immediatesInOwnReceives = halves{
	dialer: sendImmediates(1),
	listener: func(h *half) {
		const size = 5000
		c, buffers := h.connectReceiving(len(immediates)*size, receives(len(immediates), size))
		dst := h.offer(c, make([]byte, immediateBytes), verbena.RemoteWrite)
		contents := make([]byte, buffers.Len()) // a write leaves its receive's buffer alone
		for i, got := range h.collect(c, len(immediates)) {
			want := immediates[i]
			want.HasImm, want.Conn, want.ID = true, c, uint64(i)
			h.wantCompletion(got, want)
			if want.Kind == verbena.OpRecv {
				copy(contents[i*size:], pattern(1, want.Len))
			}
		}
		h.wantBytes(buffers.Bytes(), contents)
		h.wantBytes(dst.Bytes(), pattern(1, immediateBytes))
		h.meet()
	},
}
