package udp

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

type descriptor = windows.Handle

const predictsIPv4Header = false

// From ws2ipdef.h and winsock2.h; x/sys lacks them.
const (
	optionDontFragment  = 14 // IP_DONTFRAGMENT and IPV6_DONTFRAG alike
	optionExclusiveAddr = ^windows.SO_REUSEADDR
)

// prepare sets what every data socket needs before it is bound, and returns
// the granted receive buffer.
func prepare(fd windows.Handle, is6 bool, buffer int) (granted int, err error) {
	if err := forbidFragments(fd, is6); err != nil {
		return 0, err
	}
	// Otherwise a bind to one address takes traffic from a wildcard socket.
	if err := windows.SetsockoptInt(fd, windows.SOL_SOCKET, optionExclusiveAddr, 1); err != nil {
		return 0, os.NewSyscallError("setsockopt", err)
	}
	if err := setNonblocking(fd); err != nil {
		return 0, err
	}
	// A refusal leaves the default size, which is then what we report.
	_ = windows.SetsockoptInt(fd, windows.SOL_SOCKET, windows.SO_SNDBUF, buffer)
	_ = windows.SetsockoptInt(fd, windows.SOL_SOCKET, windows.SO_RCVBUF, buffer)
	granted, err = windows.GetsockoptInt(fd, windows.SOL_SOCKET, windows.SO_RCVBUF)
	return granted, os.NewSyscallError("getsockopt", err)
}

func ipLevel(is6 bool) int {
	if is6 {
		return windows.IPPROTO_IPV6
	}
	return windows.IPPROTO_IP
}

func forbidFragments(fd windows.Handle, is6 bool) error {
	return os.NewSyscallError("setsockopt", windows.SetsockoptInt(fd, ipLevel(is6), optionDontFragment, 1))
}

// reportICMP undoes package net, which turns these reports off on every UDP socket.
func reportICMP(fd windows.Handle, _ bool) error {
	var returned uint32
	on := uint32(1)
	for _, code := range []uint32{windows.SIO_UDP_CONNRESET, windows.SIO_UDP_NETRESET} {
		// Wine lacks them; a knock then merely times out.
		_ = windows.WSAIoctl(fd, code, (*byte)(unsafe.Pointer(&on)), uint32(unsafe.Sizeof(on)), nil, 0, &returned, nil, 0)
	}
	return nil
}

func kernelDrops(windows.Handle) (n uint32, ok bool) { return 0, false }
