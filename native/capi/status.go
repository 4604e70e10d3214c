//go:build native

package main

// #include "process.h"
//
// static void fail(int code, _GoString_ message) { capi_fail(code, _GoStringPtr(message), _GoStringLen(message)); }
import "C"

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/gpu"
)

var errHandle = errors.New("bad handle")

// codes gives the first that matches.
var codes = []struct {
	cause error
	code  C.int
}{
	{errHandle, C.VERBENA_ERR_HANDLE},
	{errAborted, C.VERBENA_ERR_ABORTED},
	{bulk.ErrRestarted, C.VERBENA_ERR_RESTARTED},
	{verbena.ErrBusy, C.VERBENA_ERR_BUSY},
	{verbena.ErrClosed, C.VERBENA_ERR_CLOSED},
	{gpu.ErrNoGPU, C.VERBENA_ERR_NO_GPU},
	{verbena.ErrInvalid, C.VERBENA_ERR_INVALID},
	{verbena.ErrTooLarge, C.VERBENA_ERR_TOO_LARGE},
	{io.ErrShortBuffer, C.VERBENA_ERR_TOO_LARGE},
	{io.EOF, C.VERBENA_ERR_END},
	{io.ErrUnexpectedEOF, C.VERBENA_ERR_PEER_LOST},
	{verbena.ErrAuth, C.VERBENA_ERR_AUTH},
	{verbena.ErrRefused, C.VERBENA_ERR_REFUSED},
	{verbena.ErrTimeout, C.VERBENA_ERR_PEER_LOST},
	// Wrapped, these mean that an operation outlasted its wait and took the connection with it.
	{context.DeadlineExceeded, C.VERBENA_ERR_PEER_LOST},
	{context.Canceled, C.VERBENA_ERR_PEER_LOST},
	{verbena.ErrAddrInUse, C.VERBENA_ERR_ADDR_IN_USE},
	{verbena.ErrAccess, C.VERBENA_ERR_ACCESS},
	{verbena.ErrProtocol, C.VERBENA_ERR_PROTOCOL},
	{syscall.ENOMEM, C.VERBENA_ERR_NO_MEMORY},
	{errors.ErrUnsupported, C.VERBENA_ERR_UNSUPPORTED},
}

// status returns the code for err, and makes it this thread's message.
func status(err error) C.int {
	if err == nil {
		return C.VERBENA_OK
	}
	return failure(err)
}

// failure is apart so that status is inlined.
func failure(err error) C.int {
	code, message := explain(err)
	C.fail(code, message)
	return code
}

func explain(err error) (C.int, string) {
	switch err { //nolint:errorlint // bare, they are the ordinary ends of a wait
	case context.DeadlineExceeded:
		return C.VERBENA_ERR_TIMEOUT, "the wait timed out"
	case context.Canceled:
		return C.VERBENA_ERR_CANCELED, "the wait was cancelled"
	case io.EOF:
		return C.VERBENA_ERR_END, "the peer has ended the connection"
	}
	if _, ok := errors.AsType[*verbena.RejectedError](err); ok {
		return C.VERBENA_ERR_REJECTED, err.Error()
	}
	for _, c := range codes {
		if errors.Is(err, c.cause) {
			return c.code, err.Error()
		}
	}
	return C.VERBENA_ERR_OTHER, err.Error()
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", verbena.ErrInvalid, fmt.Sprintf(format, args...))
}
