//go:build darwin || freebsd

package udp

import (
	"os"

	"golang.org/x/sys/unix"
)

func forbidFragments(fd int, is6 bool) error {
	level, option := unix.IPPROTO_IP, unix.IP_DONTFRAG
	if is6 {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_DONTFRAG
	}
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, level, option, 1))
}
