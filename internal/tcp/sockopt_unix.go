//go:build unix

package tcp

import (
	"errors"

	"golang.org/x/sys/unix"
)

// setTrafficClass leaves the ECN bits to TCP.
func setTrafficClass(fd uintptr, is6 bool, class uint8) {
	level, option := unix.IPPROTO_IP, unix.IP_TOS
	if is6 {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_TCLASS
	}
	_ = unix.SetsockoptInt(int(fd), level, option, int(class&^3))
}

// IsRefused reports whether a dial failed because nothing listens at the port.
func IsRefused(err error) bool { return errors.Is(err, unix.ECONNREFUSED) }

// IsInUse reports whether listening failed because the port is taken.
func IsInUse(err error) bool { return errors.Is(err, unix.EADDRINUSE) }

// IsTimeout reports whether the kernel has given up on reaching the peer.
func IsTimeout(err error) bool {
	return errors.Is(err, unix.ETIMEDOUT) || errors.Is(err, unix.EHOSTUNREACH) || errors.Is(err, unix.ENETUNREACH)
}
