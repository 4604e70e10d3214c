package pipe

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// widePipe is the most that Linux gives without privileges. Its default, 64 KiB,
// holds a quarter of a record.
const widePipe = 1 << 20

// Widen enlarges the kernel's buffer if file is a pipe, and if that is allowed.
func Widen(file any) {
	withDescriptor(file, func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) })
}

// gatherDelay is what the end of a burst may lose.
const gatherDelay = 500 * time.Microsecond

// hasMoreSoon waits up to gatherDelay for file to be readable.
func hasMoreSoon(file any) bool {
	var ready int
	withDescriptor(file, func(fd uintptr) {
		delay := unix.NsecToTimespec(gatherDelay.Nanoseconds())
		ready, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, &delay, nil)
	})
	return ready > 0
}

func withDescriptor(file any, use func(fd uintptr)) {
	if f, ok := file.(syscall.Conn); ok {
		if raw, err := f.SyscallConn(); err == nil {
			_ = raw.Control(use)
		}
	}
}
