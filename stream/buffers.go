package stream

import (
	"sync"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/memlimit"
)

// keptResident is how much of a spare buffer stays in memory. Short connections use no more.
const keptResident = 64 << 10

// buffers is a stream's memory. Go takes a millisecond to zero a new pair, far longer than a
// connection takes, so those of the usual size are used again.
type buffers struct{ in, out []byte }

var spares sync.Pool // of *buffers

// register makes the regions of a stream's two rings.
func (b *buffers) register(rdma *verbena.Conn, size int) (in, out *verbena.Region, err error) {
	if size == softBuffer {
		if spare, ok := spares.Get().(*buffers); ok {
			*b = *spare
		}
	}
	region := func(buf []byte, access verbena.Access) (*verbena.Region, error) {
		if buf == nil {
			return rdma.Alloc(size, access)
		}
		return rdma.Register(buf, access)
	}
	if in, err = region(b.in, verbena.RemoteWrite); err != nil {
		return nil, nil, err
	}
	if out, err = region(b.out, verbena.LocalOnly); err != nil {
		return nil, nil, err
	}
	b.in, b.out = in.Bytes(), out.Bytes()
	return in, out, nil
}

// recycle follows the end of a connection on soft, on which so many bytes have arrived and left.
// It wipes what arrived, since the next peer could claim to have written it.
func (b buffers) recycle(arrived, sent uint64) {
	if len(b.in) != softBuffer {
		return
	}
	clear(b.in[:min(arrived, softBuffer)])
	if max(arrived, sent) > keptResident {
		memlimit.DropZeroPages(b.in[keptResident:])
		memlimit.DropZeroPages(b.out[keptResident:]) // nobody reads what it held
	}
	spares.Put(&b)
}
