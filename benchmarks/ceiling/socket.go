//go:build linux

package main

import (
	"encoding/binary"
	"log"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	bufferSize   = 4 << 20 // holds a whole window, so nothing is lost
	silenceLimit = 5 * time.Second
)

// A socket stays unconnected, since only then is the IPv4 ID, which the ICRC covers, predictable.
// Its calls bypass Go's scheduler and poller.
type socket struct {
	fd   int
	peer unix.RawSockaddrInet4
}

func socketPair() (a, b *socket) {
	a, b = new(socket), new(socket)
	b.peer, a.peer = a.open(), b.open()
	return a, b
}

func (s *socket) open() unix.RawSockaddrInet4 {
	address := unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: [4]byte{127, 0, 0, 1}}
	var err error
	s.fd, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	check("open a socket", err)
	s.set("force the send buffer", unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferSize)
	s.set("force the receive buffer", unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize)
	s.set("forbid fragments", unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO)
	check("bind", unix.Bind(s.fd, &unix.SockaddrInet4{Addr: address.Addr}))
	bound, err := unix.Getsockname(s.fd)
	check("find the port", err)
	port := binary.BigEndian.AppendUint16(nil, uint16(bound.(*unix.SockaddrInet4).Port))
	address.Port = binary.NativeEndian.Uint16(port)
	return address
}

func (s *socket) set(doing string, level, option, value int) {
	check(doing, unix.SetsockoptInt(s.fd, level, option, value))
}

func piece(b []byte) unix.Iovec {
	v := unix.Iovec{Base: &b[0]}
	v.SetLen(len(b))
	return v
}

func (s *socket) send(pieces ...unix.Iovec) {
	message := unix.Msghdr{Name: (*byte)(unsafe.Pointer(&s.peer)), Namelen: unix.SizeofSockaddrInet4, Iov: &pieces[0]}
	message.SetIovlen(len(pieces))
	if _, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), 0); errno != 0 {
		log.Fatalf("send: %v", errno)
	}
}

// receive spins until a datagram or a train arrives, and returns the part of buf that it fills.
func (s *socket) receive(buf []byte) []byte {
	const triesPerClockRead = 1 << 16
	var silentSince time.Time
	for tries := 1; ; tries++ {
		n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd),
			uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), unix.MSG_DONTWAIT, 0, 0)
		switch {
		case errno == 0:
			return buf[:n]
		case errno != unix.EAGAIN:
			log.Fatalf("receive: %v", errno)
		case tries == triesPerClockRead:
			silentSince = time.Now()
		case tries%triesPerClockRead == 0 && time.Since(silentSince) > silenceLimit:
			log.Fatal("a packet was lost")
		}
	}
}
