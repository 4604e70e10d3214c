package verbena

import (
	"bytes"
	"errors"
	"net"
	"strconv"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/secure"
)

// Causes, for [errors.Is]. What a device or this build cannot do is
// [errors.ErrUnsupported].
var (
	// ErrRefused means that the host answered and nothing listens on the port.
	ErrRefused = provider.ErrRefused
	// ErrTimeout means that the peer never answered, stopped answering, or is
	// known to have exited or restarted.
	ErrTimeout = provider.ErrTimeout
	// ErrAddrInUse means that another program holds a port that is needed.
	ErrAddrInUse = provider.ErrAddrInUse
	// ErrAuth means that one end did not accept the other's key or certificate, or that the
	// listener has none. A dialer that has none gets a [RejectedError].
	ErrAuth = secure.ErrAuth
	// ErrAccess means that a one-sided operation had a wrong key, range or right.
	// Both ends get it.
	ErrAccess = provider.ErrAccess
	// ErrTooLarge means that a message does not fit the limit or buffer it met.
	ErrTooLarge = provider.ErrTooLarge
	// ErrProtocol means that one end found the other's request or reply invalid.
	ErrProtocol = provider.ErrProtocol
	// ErrQueueFull means that Post has no room until completions are collected.
	ErrQueueFull = provider.ErrQueueFull
	// ErrInvalid means that a call was wrong in itself. It did nothing.
	ErrInvalid = errors.New("invalid argument")
	// ErrBusy means that something cannot be closed while it is in use.
	ErrBusy = errors.New("still in use")
	// ErrClosed means that this end closed the connection, listener or domain. Using
	// a closed region is ErrInvalid, as its connection goes on.
	ErrClosed = net.ErrClosed
)

// A RejectedError is a listener's refusal of a connection. A [Config.Setup]
// hook returns one to tell the dialer why, and Dial returns it at the other end.
type RejectedError struct {
	// Reason is cut to 148 bytes on the way. From a peer it is untrusted text,
	// which Error escapes.
	Reason string
}

func (e *RejectedError) Error() string {
	if e.Reason == "" {
		return "the peer rejected the connection and gave no reason"
	}
	quoted := strconv.Quote(e.Reason)
	return "the peer rejected the connection: " + quoted[1:len(quoted)-1]
}

// publicError replaces a provider's rejection with the exported type.
func publicError(err error) error {
	if rejected, ok := errors.AsType[*provider.RejectedError](err); ok {
		return &RejectedError{Reason: string(bytes.TrimRight(rejected.PrivateData, "\x00"))}
	}
	return err
}
