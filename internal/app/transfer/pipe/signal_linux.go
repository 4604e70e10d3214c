package pipe

import (
	"context"
	"math"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are from asm-generic/signal-defs.h and signal.h.
const (
	sigDefault   = 0          // SIG_DFL
	resetHandler = 0x80000000 // SA_RESETHAND
	sigsetSize   = 8
)

// An action is the kernel's struct sigaction, whose last fields vary with the architecture.
type action struct {
	handler, flags uintptr
	_              [2]uint64
}

// sigaction sets the action unless it is nil, and returns the one before. Package unix lacks it.
func sigaction(sig syscall.Signal, set *action) (old action, ok bool) {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(&old)), sigsetSize, 0, 0)
	return old, errno == 0
}

// recordSignals has the kernel reset a signal's handler when it delivers the signal.
// It does both under one lock (get_signal in kernel/signal.c), so a signal that has
// been sent is always either pending or has lost its handler, however late that runs.
func recordSignals() {
	for _, sig := range endingSignals {
		if a, ok := sigaction(sig, nil); ok {
			a.flags |= resetHandler
			sigaction(sig, &a)
		}
	}
}

// Signalled reports whether an ending signal has been sent to this process, or is being
// sent to its group.
func Signalled(ctx context.Context) bool {
	// Linux signals a group's members one by one, holding tasklist_lock for reading, and
	// the producer may be gone before our turn. setpgid takes that lock for writing
	// before it finds that there is no such process (kernel/sys.c), so it waits for the rest.
	_ = unix.Setpgid(math.MaxInt32, math.MaxInt32)

	pending := pendingSignals() // first, as a signal moves from there to its handler
	return ctx.Err() != nil || slices.ContainsFunc(endingSignals, func(sig syscall.Signal) bool {
		a, ok := sigaction(sig, nil)
		return pending.Val[0]&(1<<(sig-1)) != 0 || ok && a.handler == sigDefault
	})
}

// pendingSignals blocks the ending signals meanwhile, as sigpending shows no others.
func pendingSignals() (pending unix.Sigset_t) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var ending, before unix.Sigset_t
	for _, sig := range endingSignals {
		ending.Val[0] |= 1 << (sig - 1)
	}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &ending, &before)
	_, _, _ = unix.RawSyscall(unix.SYS_RT_SIGPENDING, uintptr(unsafe.Pointer(&pending)), sigsetSize, 0)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	return pending
}
