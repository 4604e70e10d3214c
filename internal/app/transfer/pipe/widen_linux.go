package pipe

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// widePipe is the most that Linux gives without privileges. Its default, 64 KiB,
// holds a quarter of a record.
const widePipe = 1 << 20

// Widen enlarges the kernel's buffer if file is a pipe, and if that is allowed.
func Widen(file any) {
	if f, ok := file.(syscall.Conn); ok {
		if raw, err := f.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) })
		}
	}
}
