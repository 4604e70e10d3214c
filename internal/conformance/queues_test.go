package conformance

import (
	"slices"

	"github.com/verbena-rdma/verbena"
)

const depth = 4

func (h *half) wantFullAfter(c *verbena.Conn, room int, ops []verbena.Op) {
	n, err := c.Post(ops)
	h.wantErr(err, verbena.ErrQueueFull)
	h.want(n == room, "Post started %d operations, want %d", n, room)
}

// writes returns n writes of src to dst, with IDs from 0.
func writes(n int, src verbena.Slice, dst verbena.Remote) []verbena.Op {
	ops := make([]verbena.Op, n)
	for i := range ops {
		ops[i] = verbena.Op{Kind: verbena.OpWrite, ID: uint64(i), Local: src, Remote: dst}
	}
	return ops
}

var queueFull = halves{
	dialer: func(h *half) {
		h.cfg.SendDepth = depth
		c := h.connect()
		src, dst := whole(h.zeros(c, 8)), h.offered()
		ops := writes(depth+2, src, dst)
		h.wantFullAfter(c, depth, ops)
		// Blocking calls have room of their own. This one also shows that the rest have finished.
		h.must(c.Write(h.ctx, src, dst))
		h.wantFullAfter(c, 0, ops[depth:])
		h.complete(c, ops[0])
		h.wantFullAfter(c, 1, ops[depth:])
		h.complete(c, ops[1:depth+1]...)
		h.wantNoCompletion(c)
		h.send(c, make([]byte, 8))
	},
	listener: func(h *half) {
		h.cfg.RecvDepth = depth
		c, r := h.connectReceiving(8*depth, receives(depth, 8))
		ops := receives(depth, 8)(r)
		h.wantFullAfter(c, 0, ops)
		h.offer(c, make([]byte, 8), verbena.RemoteWrite)
		h.complete(c, ops[0])
		h.wantFullAfter(c, 1, ops)
	},
}

const sharers, postsEach = 3, 20

var sharedQueue = halves{
	dialer: func(h *half) {
		q := new(verbena.Queue)
		h.cfg.Queue = q
		next := make(map[*verbena.Conn]uint64)
		var conns []*verbena.Conn
		for range sharers { // each joins while the others have work in flight
			c := h.connect()
			h.post(c, writes(postsEach, whole(h.zeros(c, 5000)), h.offered())...)
			conns = append(conns, c)
		}
		_, err := conns[0].Poll(nil)
		h.wantErr(err, verbena.ErrInvalid)
		h.exchange(conns[0]) // blocking calls take nothing from the queue
		for _, got := range h.collect(q, sharers*postsEach) {
			h.wantCompletion(got, verbena.Completion{Kind: verbena.OpWrite, ID: next[got.Conn], Len: 5000, Conn: got.Conn})
			next[got.Conn]++
		}
		h.meet()
		for _, c := range conns {
			h.want(next[c] == postsEach, "a connection had %d completions, want %d", next[c], postsEach)
			h.exchange(c) // it outlives those before it
			h.meet()
			h.must(c.Close())
			h.wantErr(h.wantEnded(q, c), verbena.ErrClosed)
		}
		h.want(q.Poll(make([]verbena.Completion, 1)) == 0, "a completion came after the last Ended")
	},
	listener: func(h *half) {
		q := new(verbena.Queue)
		h.cfg.Queue = q
		for range sharers {
			h.offer(h.connect(), make([]byte, 5000), verbena.RemoteWrite)
		}
		conns := slices.Clone(h.conns)
		h.exchange(conns[0])
		h.meet()
		for _, c := range conns {
			h.exchange(c)
			h.meet()
			h.wantEOF(h.wantEnded(q, c))
		}
	},
}

// wantEnded returns the error of c's Ended. It passes over those of connections
// that never came up.
func (h *half) wantEnded(q *verbena.Queue, c *verbena.Conn) error {
	for {
		got := h.collect(q, 1)[0]
		h.want(got.Kind == verbena.Ended && (got.Conn == c || !slices.Contains(h.conns, got.Conn)),
			"got %+v, want the end of connection %p", got, c)
		if got.Conn == c {
			return got.Err
		}
	}
}

// More callers than a connection has room for at once, so that some must queue.
const callers, callsEach, callBytes = 12, 15, 1500

var manyGoroutines = halves{
	dialer: func(h *half) {
		c := h.connect()
		theirs := h.offered()
		h.parallel(callers+2, func(i int) {
			src, dst, own := h.zeros(c, callBytes), h.zeros(c, callBytes), theirs.Slice(i*callBytes, callBytes)
			for round := range callsEach {
				want := pattern(i*callsEach+round, callBytes)
				copy(src.Bytes(), want)
				switch i {
				case callers:
					h.run(c, append(writes(5, whole(src), own),
						verbena.Op{Kind: verbena.OpRead, ID: 5, Local: whole(dst), Remote: own})...)
				case callers + 1:
					h.send(c, want)
					copy(dst.Bytes(), h.recv(c))
				default:
					h.must(c.Write(h.ctx, whole(src), own))
					h.must(c.Read(h.ctx, whole(dst), own))
				}
				h.wantBytes(dst.Bytes(), want)
			}
		})
		h.wantNoCompletion(c)
	},
	listener: func(h *half) {
		c := h.connect()
		h.offer(c, make([]byte, (callers+2)*callBytes), readWrite)
		h.parallel(3, func(int) {
			for range callsEach / 3 {
				h.send(c, h.recv(c))
			}
		})
	},
}
