package conformance

import (
	"slices"

	"github.com/verbena-rdma/verbena"
)

// large is many windows, and still fits an 8 MiB limit on locked memory.
const large = 3<<20 + 1

// A span is part of a region.
type span struct{ offset, length int }

// edges lays out every interesting size at odd offsets, with gaps that show an
// overrun. It returns the size of the whole.
func (h *half) edges() (spans []span, size int) {
	const gap = 7
	mtu := h.control.Info().MTU
	h.tell(mtu)
	mtu = min(mtu, hear[int](h))
	size = gap
	for _, length := range []int{0, 1, 3, 64, 257, mtu - 1, mtu, mtu + 1, 2 * mtu, 5*mtu + 2, 1 << 16, large} {
		spans = append(spans, span{size, length})
		size += length + gap
	}
	return spans, size
}

// only returns data with all but spans zeroed.
func only(spans []span, data []byte) []byte {
	kept := make([]byte, len(data))
	for _, s := range spans {
		copy(kept[s.offset:], data[s.offset:][:s.length])
	}
	return kept
}

// each returns an operation for every span.
func each(kind verbena.Kind, spans []span, local *verbena.Region, remote verbena.Remote) []verbena.Op {
	ops := make([]verbena.Op, len(spans))
	for i, s := range spans {
		ops[i] = verbena.Op{Kind: kind, ID: uint64(i), Local: local.Slice(s.offset, s.length)}
		if remote.Len > 0 {
			ops[i].Remote = remote.Slice(s.offset, s.length)
		}
	}
	return ops
}

var writeSizes = halves{
	dialer: func(h *half) {
		spans, size := h.edges()
		c := h.connect()
		src := h.region(c, pattern(1, size), verbena.LocalOnly)
		ops := each(verbena.OpWrite, spans, src, h.offered())
		for _, op := range ops {
			h.must(c.Write(h.ctx, op.Local, op.Remote))
		}
		h.meetBehind(c)
		copy(src.Bytes(), pattern(2, size))
		h.meet()
		h.run(c, ops...)
		h.meetBehind(c)
	},
	listener: func(h *half) {
		spans, size := h.edges()
		c := h.connect()
		dst := h.offer(c, make([]byte, size), verbena.RemoteWrite)
		h.meetBehind(c)
		h.wantBytes(dst.Bytes(), only(spans, pattern(1, size)))
		h.meet()
		h.meetBehind(c)
		h.wantBytes(dst.Bytes(), only(spans, pattern(2, size)))
		h.wantNoCompletion(c)
	},
}

var readSizes = halves{
	dialer: func(h *half) {
		spans, size := h.edges()
		c := h.connect()
		dst, want := h.zeros(c, size), only(spans, pattern(1, size))
		ops := each(verbena.OpRead, spans, dst, h.offered())
		for _, op := range ops {
			h.must(c.Read(h.ctx, op.Local, op.Remote))
		}
		h.wantBytes(dst.Bytes(), want)
		clear(dst.Bytes())
		h.run(c, ops...)
		h.wantBytes(dst.Bytes(), want)
	},
	listener: func(h *half) {
		_, size := h.edges()
		h.offer(h.connect(), pattern(1, size), readOnly)
	},
}

var sendSizes = halves{
	dialer: func(h *half) {
		spans, size := h.edges()
		c := h.connect()
		h.run(c, each(verbena.OpSend, spans, h.region(c, pattern(1, size), verbena.ReadOnly), verbena.Remote{})...)
	},
	listener: func(h *half) {
		spans, size := h.edges()
		exact := func(r *verbena.Region) []verbena.Op { return each(verbena.OpRecv, spans, r, verbena.Remote{}) }
		c, dst := h.connectReceiving(size, exact)
		h.complete(c, exact(dst)...)
		h.wantBytes(dst.Bytes(), only(spans, pattern(1, size)))
		_, err := c.Recv(h.ctx, nil)
		h.wantErr(err, verbena.ErrInvalid)
	},
}

// Two ways to cut the same bytes, out of order and across packet boundaries.
var (
	gathered  = []span{{9000, 5001}, {100, 1}, {50, 0}, {200, 4998}}
	scattered = []span{{12_000, 3}, {1, 4096}, {5000, 5901}}
)

const scatterRegion, scatterBytes = 15_000, 10_000

func inPieces(op verbena.Op, r *verbena.Region, spans []span) verbena.Op {
	op.Local = r.Slice(spans[0].offset, spans[0].length)
	for _, s := range spans[1:] {
		op.More = append(op.More, r.Slice(s.offset, s.length))
	}
	return op
}

func gather(spans []span, region []byte) (data []byte) {
	for _, s := range spans {
		data = append(data, region[s.offset:][:s.length]...)
	}
	return data
}

func (h *half) wantScattered(r *verbena.Region) {
	h.wantBytes(gather(scattered, r.Bytes()), gather(gathered, pattern(1, scatterRegion)))
	h.wantBytes(r.Bytes(), only(scattered, r.Bytes()))
}

var scatterGather = halves{
	dialer: func(h *half) {
		c := h.connect()
		src, dst := h.region(c, pattern(1, scatterRegion), verbena.LocalOnly), h.zeros(c, scatterRegion)
		theirs, from := h.offered(), gathered
		reads := []verbena.Op{inPieces(verbena.Op{Kind: verbena.OpRead, ID: 2, Remote: theirs}, dst, scattered)}
		if info := c.Info(); info.Provider == verbena.ProviderVerbs && !info.ConfirmsDelivery {
			// An iWARP device may take only three slices, and reads into one.
			from, reads = slices.DeleteFunc(slices.Clone(from), func(s span) bool { return s.length == 0 }), nil
			offset := 0
			for _, s := range scattered {
				reads = append(reads, verbena.Op{Kind: verbena.OpRead, ID: 2, Local: dst.Slice(s.offset, s.length), Remote: theirs.Slice(offset, s.length)})
				offset += s.length
			}
		}
		h.run(c, slices.Concat([]verbena.Op{inPieces(verbena.Op{Kind: verbena.OpWrite, ID: 1, Remote: theirs}, src, from)},
			reads, []verbena.Op{inPieces(verbena.Op{Kind: verbena.OpSend, ID: 3}, src, from)})...)
		h.wantScattered(dst)
	},
	listener: func(h *half) {
		receive := func(r *verbena.Region) []verbena.Op {
			return []verbena.Op{inPieces(verbena.Op{Kind: verbena.OpRecv}, r, scattered)}
		}
		c, received := h.connectReceiving(scatterRegion, receive)
		written := h.offer(c, make([]byte, scatterBytes), readWrite)
		h.complete(c, receive(received)...)
		h.wantScattered(received)
		h.wantBytes(written.Bytes(), gather(gathered, pattern(1, scatterRegion)))
	},
}

// registeredMemory uses the program's own slices, which start and end anywhere.
var registeredMemory = halves{
	dialer: func(h *half) {
		c := h.connect()
		src, err := c.Register(pattern(1, 9000)[3:8003], verbena.LocalOnly)
		h.must(err)
		h.must(c.Write(h.ctx, whole(src), h.offered()))
		h.meetBehind(c)
	},
	listener: func(h *half) {
		c := h.connect()
		buf := make([]byte, 9000)
		dst, err := c.Register(buf[3:8003], verbena.RemoteWrite)
		h.must(err)
		h.tellRemote(c, dst)
		h.meetBehind(c)
		h.wantBytes(buf, only([]span{{3, 8000}}, pattern(1, 9000)))
	},
}

var bothWays = both(func(h *half) {
	const size, pieces = 512 << 10, 16
	c := h.connect()
	h.exchange(c)
	seeds := map[bool]int{true: 1, false: 2}
	ours, theirs := pattern(seeds[h.role == dialing], size), pattern(seeds[h.role != dialing], size)
	src, written := h.offer(c, ours, verbena.RemoteRead), h.offer(c, make([]byte, size), verbena.RemoteWrite)
	readFrom, writeTo, read := h.offered(), h.offered(), h.zeros(c, size)
	var ops []verbena.Op
	for i := range pieces {
		piece := []span{{i * size / pieces, size / pieces}}
		ops = slices.Concat(ops, each(verbena.OpWrite, piece, src, writeTo), each(verbena.OpRead, piece, read, readFrom))
	}
	h.run(c, ops...)
	h.meet()
	h.wantBytes(read.Bytes(), theirs)
	h.wantBytes(written.Bytes(), theirs)
})
