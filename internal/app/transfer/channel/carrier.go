package channel

import (
	"context"

	"github.com/verbena-rdma/verbena"
)

// A carrier moves sealed records and messages, all in the order in which it got them.
// It has no keys, and nothing that it delivers is trusted.
type carrier interface {
	// openRings allocates this end's rings, and returns the address that the peer needs.
	// A token goes to written whenever the oldest record in out is no longer needed.
	openRings(written chan<- struct{}) (out, in, address []byte, err error)
	// aim takes the address of the peer's ring.
	aim(address []byte) error

	// sendRecord copies part of out to the same place in the peer's ring, and then sends message.
	sendRecord(ctx context.Context, offset, size int, message []byte) error
	// send takes over message, and does not wait for it to arrive.
	send(ctx context.Context, message []byte) error
	// receive returns the next message, which is valid until the next call.
	// It returns [io.EOF] if the peer has closed.
	receive(ctx context.Context) ([]byte, error)

	// ended reports whether receive will fail once it has given what has arrived.
	ended() bool
	// close delivers what was sent, unless abort is called or the peer stays silent.
	close()
	abort()

	info() verbena.Info
}
