// Package udp provides batched UDP sockets. Every operating system's quirks
// live here, and nothing here knows about RDMA.
package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/dma"
)

// MaxTrainBytes is the most that one train may hold: the largest IPv4 UDP payload.
const MaxTrainBytes = 65507

// Errors that Send wraps, for the failures that a caller can act on.
var (
	ErrTooBig = errors.New("datagram is larger than the link's MTU")
	ErrNoGSO  = errors.New("the route cannot segment UDP trains")
)

// ErrFull is what Send returns, unwrapped, when the send buffer has no room. Nothing is
// lost: the caller sends that train again after [Poller.Wait].
var ErrFull = errors.New("the socket's send buffer is full")

// Config switches off the fast paths of a socket. The zero value uses them all.
type Config struct {
	NoGSO    bool
	NoGRO    bool
	NoECN    bool // for a path that drops what is marked as ECN-capable
	Portable bool // use package net only, as on systems other than Linux
	Buffer   int  // bytes to ask for in each direction; 0 asks for a default
	Refusals bool // ask for arrivals that are Refused, which only the fast path on Linux gives
}

// Caps is what a socket can do.
type Caps struct {
	// MaxSegments is the most datagrams in one train: 1 without GSO.
	MaxSegments int
	// KnownHeader is set when the sender can predict its IP header. On IPv4 that
	// means DF set and ID i on datagram i of a train; on IPv6 it always holds.
	KnownHeader bool
	// ReceiveBuffer is the granted size, counted as the kernel charges it.
	ReceiveBuffer int
	// BufferLimited is set when net.core.rmem_max made that less than was asked for.
	BufferLimited bool
	// SeesTOS is set when arrivals have their TOS.
	SeesTOS bool
	// NoECN is the Config's, for the socket's user to heed.
	NoECN bool
}

// A Train is back-to-back datagrams for one destination. With more than one, it is
// a batch for UDP segmentation offload (GSO).
type Train struct {
	Parts  [][]byte   // joined, they are the datagrams; none is empty
	Stride int        // bytes in each datagram; the last may be shorter
	Src    netip.Addr // the source to use on a wildcard socket
	Dst    netip.AddrPort
	TOS    byte // DSCP and ECN together
	// Interface is as in a [Source], and needs Src. Only the fast path on Linux heeds it.
	Interface int
}

// An Arrival is one or more back-to-back datagrams from one sender, as GRO joins them.
type Arrival struct {
	Data   []byte // never empty; the caller may write to it
	Stride int    // bytes in each datagram; the last may be shorter
	Src    netip.AddrPort
	Dst    netip.Addr
	TOS    byte // of all the datagrams, if [Caps.SeesTOS]
	// Refused makes this an ICMP "port unreachable" about Src. Data is then the start of the
	// datagram that it says we sent there, and Dst is not set.
	Refused bool
}

// A Socket is an unconnected UDP socket of one address family.
//
// Send, Receive and Close must not run at the same time as each other. Any
// goroutine may call the other methods, and a [Poller] may wait meanwhile.
type Socket interface {
	Addr() netip.AddrPort
	Caps() Caps

	// Send transmits trains in order without blocking, and returns how many left.
	// If that is not all, err says why trains[n] did not; the socket stays usable.
	Send(trains []Train) (n int, err error)
	// Receive returns what has arrived, up to a batch, without blocking. The
	// result is valid until the next call.
	Receive() []Arrival

	// ReceiveQueue returns how much of the receive buffer is in use, and counts the datagrams or
	// trains that it had no room for. Only Linux knows either.
	ReceiveQueue() (queued int, drops uint64)
	Close() error
}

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

// A dropCount widens the kernel's 32-bit count, and outlives its socket.
type dropCount uint64

// update also returns the bytes that are queued.
func (d *dropCount) update(fd descriptor) int {
	queued, n, ok := kernelQueue(fd)
	if ok {
		*d += dropCount(n - uint32(*d))
	}
	return queued
}

// ErrInUse is wrapped by Open when another socket holds the port.
var ErrInUse = errors.New("the UDP port is taken")

// Errors that Knock wraps, besides ErrTooBig. Route wraps ErrUnreachable too.
var (
	ErrRefused     = errors.New("nothing listens on that UDP port")
	ErrUnreachable = errors.New("the host is unreachable")
	ErrBlocked     = errors.New("a firewall on this machine drops the packets")
	// ErrProhibited comes together with ErrUnreachable, on Linux only.
	ErrProhibited = errors.New("a firewall rejects the packets")
)

var (
	errNoAddress = errors.New("no IP address given")
	errNoZone    = errors.New("a link-local address needs its interface, as in fe80::1%eth0")
	errFamily    = errors.New("the address is not of the socket's family")
)

// explain adds this package's name for a system error, if it has one.
func explain(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		if meaning := errnoMeaning(errno); meaning != nil {
			return fmt.Errorf("%w (%w)", meaning, errno)
		}
	}
	return err
}

func sendError(dst netip.AddrPort, err error) error {
	return fmt.Errorf("send to %v: %w", dst, err)
}
