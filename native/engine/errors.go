//go:build native

package main

import "C"

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/provider"
)

var debugging = os.Getenv("VERBENA_DEBUG") != "" && os.Getenv("VERBENA_DEBUG") != "0"

// debugf writes a line under VERBENA_DEBUG.
func debugf(format string, args ...any) {
	if debugging {
		fmt.Fprintf(os.Stderr, "verbena: %s\n", fmt.Sprintf(format, args...))
	}
}

// fail returns the errno for err, and says under VERBENA_DEBUG what an errno cannot.
func fail(verb string, err error) C.int {
	if err == nil {
		return 0
	}
	if debugging {
		debugf("%s: %v", verb, err)
	}
	errno := errnoOf(err)
	if errno == syscall.EOPNOTSUPP {
		noteLacking(verb, err)
	}
	return C.int(errno)
}

func errnoOf(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	switch {
	case errors.Is(err, provider.ErrUnsupported):
		return syscall.EOPNOTSUPP
	case errors.Is(err, provider.ErrQueueFull):
		return syscall.ENOMEM
	case errors.Is(err, provider.ErrAddrInUse):
		return syscall.EADDRINUSE
	}
	return syscall.EINVAL
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%s%.0w", fmt.Sprintf(format, args...), syscall.EINVAL)
}

// unsupported is the error for a feature that the device does not have.
func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s: not supported%.0w", fmt.Sprintf(format, args...), syscall.EOPNOTSUPP)
}

// inUse is the error for destroying an object that others depend on.
func inUse(users string) error {
	return fmt.Errorf("%w: destroy its %s first", syscall.EBUSY, users)
}
