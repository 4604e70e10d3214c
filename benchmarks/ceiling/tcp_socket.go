//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A tcpSocket's calls spin, and bypass Go's scheduler and poller. The kernel sizes its buffers.
type tcpSocket int

// acceptTCP returns the first connection that comes to address.
func acceptTCP(address string) tcpSocket {
	listener := openTCP()
	check("bind", unix.Bind(listener, sockaddr(address)))
	check("listen", unix.Listen(listener, 1))
	fmt.Println("listening on", address)
	fd, _, err := unix.Accept(listener)
	check("accept", err)
	return spinOn(fd)
}

func dialTCP(address string) tcpSocket {
	fd := openTCP()
	check("connect", unix.Connect(fd, sockaddr(address)))
	return spinOn(fd)
}

func openTCP() int {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	check("open a socket", err)
	return fd
}

func sockaddr(address string) unix.Sockaddr {
	parsed, err := netip.ParseAddrPort(address)
	if err == nil && !parsed.Addr().Is4() {
		err = unix.EAFNOSUPPORT
	}
	check("parse "+address, err)
	return &unix.SockaddrInet4{Addr: parsed.Addr().As4(), Port: int(parsed.Port())}
}

func spinOn(fd int) tcpSocket {
	check("turn Nagle's algorithm off", unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	check("make the socket non-blocking", unix.SetNonblock(fd, true))
	return tcpSocket(fd)
}

// write sends all of pieces, which it changes.
func (s tcpSocket) write(pieces ...unix.Iovec) {
	if !s.transferAll(unix.SYS_WRITEV, pieces) {
		check("write", unix.EPIPE)
	}
}

// readFull fills pieces, which it changes. It reports false if the stream ends first.
func (s tcpSocket) readFull(pieces ...unix.Iovec) bool { return s.transferAll(unix.SYS_READV, pieces) }

// read returns as soon as there are bytes, or 0 at the end of the stream.
func (s tcpSocket) read(buf []byte) int { return s.transfer(unix.SYS_READV, []unix.Iovec{piece(buf)}) }

func (s tcpSocket) transferAll(call uintptr, pieces []unix.Iovec) bool {
	for len(pieces) > 0 {
		n := s.transfer(call, pieces)
		if n == 0 {
			return false
		}
		for len(pieces) > 0 && n >= int(pieces[0].Len) {
			n, pieces = n-int(pieces[0].Len), pieces[1:]
		}
		if n > 0 {
			pieces[0] = piece(unsafe.Slice(pieces[0].Base, pieces[0].Len)[n:])
		}
	}
	return true
}

// transfer uses sendto and recvfrom for one piece, as they cost less than writev and readv.
func (s tcpSocket) transfer(call uintptr, pieces []unix.Iovec) int {
	data, count := unsafe.Pointer(&pieces[0]), uintptr(len(pieces))
	if len(pieces) == 1 {
		data, count = unsafe.Pointer(pieces[0].Base), uintptr(pieces[0].Len)
		if call == unix.SYS_READV {
			call = unix.SYS_RECVFROM
		} else {
			call = unix.SYS_SENDTO
		}
	}
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(s), uintptr(data), count, 0, 0, 0)
		if errno == 0 {
			return int(n)
		}
		if errno != unix.EAGAIN && errno != unix.EINTR {
			check("use the connection", errno)
		}
	}
}
