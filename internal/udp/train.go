package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/dma"
)

var errLongTrain = errors.New("the train has too many datagrams or bytes")

func (t *Train) size() (n int) {
	for _, p := range t.Parts {
		n += len(p)
	}
	return n
}

// segmented reports whether t, of size bytes, is more than one datagram.
func (t *Train) segmented(size int) bool { return t.Stride > 0 && size > t.Stride }

// check refuses a train that a socket bound to local cannot send. The errno
// would be mistaken for a fault of the path.
func (t *Train) check(local netip.Addr, size, maxSegments int) error {
	switch bits := local.BitLen(); {
	case t.Dst.Addr().BitLen() != bits, t.Src.IsValid() && t.Src.BitLen() != bits:
		return errFamily
	case !t.segmented(size):
		return nil
	case maxSegments == 1:
		return ErrNoGSO
	case size > MaxTrainBytes || size > t.Stride*maxSegments:
		return fmt.Errorf("%w: %d bytes at stride %d", errLongTrain, size, t.Stride)
	}
	return nil
}

// joined returns t's bytes in one piece, copied to scratch if there are several. Like
// the kernel, it gives EFAULT for a part that is no longer mapped.
func (t *Train) joined(scratch *[]byte) ([]byte, error) {
	if len(t.Parts) == 1 {
		return t.Parts[0], nil
	}
	b, ok := dma.Append((*scratch)[:0], t.Parts...)
	if !ok {
		return nil, syscall.EFAULT
	}
	*scratch = b
	return b, nil
}
