//go:build unix && !linux

package udp

import (
	"os"

	"golang.org/x/sys/unix"
)

type descriptor = int

const predictsIPv4Header = false

// prepare sets what every data socket needs before it is bound, and returns
// the granted receive buffer.
func prepare(fd int, is6 bool, buffer int) (granted int, err error) {
	if err := forbidFragments(fd, is6); err != nil {
		return 0, err
	}
	// macOS cannot send a datagram that nearly fills its send buffer.
	sizeBuffer(fd, unix.SO_SNDBUF, max(buffer, 2*maxIPPacket))
	sizeBuffer(fd, unix.SO_RCVBUF, buffer)
	granted, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return granted, os.NewSyscallError("getsockopt", err)
}

// sizeBuffer asks for less and less, since the BSDs refuse rather than clamp.
func sizeBuffer(fd, option, size int) {
	for size > 0 && unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, size) != nil {
		size /= 2
	}
}

// A connected socket already gets the ICMP errors that these systems pass on.
func reportICMP(int, bool) error { return nil }

func kernelQueue(int) (queued int, drops uint32, ok bool) { return 0, 0, false }
