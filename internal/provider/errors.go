package provider

import (
	"errors"
	"fmt"
	"io"

	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// The causes that providers wrap. The public package documents them.
var (
	ErrRefused     = errors.New("nothing is listening")
	ErrTimeout     = errors.New("the peer does not answer")
	ErrAddrInUse   = errors.New("address in use")
	ErrAccess      = errors.New("remote access denied")
	ErrTooLarge    = errors.New("message too large")
	ErrQueueFull   = errors.New("queue is full")
	ErrProtocol    = errors.New("RDMA protocol error")
	ErrUnsupported = errors.ErrUnsupported
)

// A TransientError is the failure of a dial that another try, with a new queue pair, may not meet.
type TransientError struct{ Cause error }

func (e TransientError) Error() string { return e.Cause.Error() }
func (e TransientError) Unwrap() error { return e.Cause }

// What every provider says of the same events.
var (
	ErrWithdrawn      = fmt.Errorf("%w: the peer withdrew during the handshake; it may be shutting down", ErrRefused)
	ErrDialerWithdrew = fmt.Errorf("%w: the dialer withdrew its request", ErrRefused)
	ErrUnconfirmed    = fmt.Errorf("%w: the dialer never confirmed the connection", ErrTimeout)
	ErrCutShort       = fmt.Errorf("%w: the peer gave up the connection, so some of what it sent may be missing",
		io.ErrUnexpectedEOF)
	ErrFailedHere = errors.New("the queue pair was moved to the error state")
)

// Refusal is the error for a port at which nothing listens.
func Refusal(port uint16) error {
	return fmt.Errorf("%w on port %d; start 'verbena serve' or your server there, or check the port", ErrRefused, port)
}

// ExplainREJ turns a connection manager's rejection of a request for port into its cause.
func ExplainREJ(reason wire.Reason, privateData []byte, port uint16) error {
	switch reason {
	case wire.ReasonProgram, wire.ReasonVendorOption:
		return &RejectedError{PrivateData: privateData}
	case wire.ReasonNoService:
		return Refusal(port)
	case wire.ReasonNoResources, wire.ReasonTimeout:
		return fmt.Errorf("%w: the peer dropped the request; it may be shutting down", ErrRefused)
	case wire.ReasonStale: // the peer's manager drops the old connection on seeing this request
		return TransientError{fmt.Errorf("%w: the peer still has an old connection with this queue pair's number; try again", ErrProtocol)}
	case wire.ReasonInvalidMTU:
		return fmt.Errorf("%w: the peer accepts no MTU that this end can use", ErrProtocol)
	default:
		return fmt.Errorf("%w: the peer's connection manager rejected the request with reason %d", ErrProtocol, reason)
	}
}

// A RejectedError is a peer program's refusal of a connection.
type RejectedError struct {
	PrivateData []byte
}

func (*RejectedError) Error() string { return "the peer rejected the connection" }

// Explain turns the status that ended a queue pair into its cause and its fix.
func Explain(status work.Status, info ConnInfo) error {
	switch status {
	case work.RetryExceeded:
		return fmt.Errorf("%w: %s stopped acknowledging %s; it may have died, or the path may be down, "+
			"filtered, or unable to carry packets of RDMA MTU %d", ErrTimeout, info.Remote, info.Local.Addr(), info.MTU)
	case work.RNRRetryExceeded:
		return fmt.Errorf("%w: %s has no receive posted; it must post one before each send", ErrTimeout, info.Remote)
	case work.RemoteAccess:
		return fmt.Errorf("%w by %s: the key, range or rights are wrong, or the region was closed or unmapped; "+
			"use what the peer's Conn.Remote returned, on that connection", ErrAccess, info.Remote)
	case work.LocalAccess:
		return fmt.Errorf("%w to %s: it used a wrong key, range or right, and no memory was touched; "+
			"or the region's memory is no longer mapped", ErrAccess, info.Remote)
	case work.LocalProtection:
		return fmt.Errorf("%w: %s on the connection to %s: an operation's own memory was unmapped, protected or "+
			"truncated; keep a mapping as it is until its region is closed", ErrProtocol, status, info.Remote)
	case work.LocalLength:
		return fmt.Errorf("%w: %s sent more than the posted receive holds; "+
			"post larger receives, or use one MaxMessage at both ends", ErrTooLarge, info.Remote)
	case work.RemoteInvalidRequest:
		return fmt.Errorf("%w: %s refused a request as invalid; most often a message is larger than "+
			"its receive buffer, or an atomic is not 8-byte aligned", ErrProtocol, info.Remote)
	case work.RemoteOperation:
		return fmt.Errorf("%w: %s could not carry out a request; its own log has the cause", ErrProtocol, info.Remote)
	case work.BadResponse:
		return fmt.Errorf("%w: %s sent a packet that breaks the protocol; check that both ends use one MTU",
			ErrProtocol, info.Remote)
	default:
		return fmt.Errorf("%w: the device reported %q on the connection to %s", ErrProtocol, status, info.Remote)
	}
}
