package udp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// With IP_RECVERR Linux queues each ICMP error with the datagram that it quotes. It also fails
// the socket's next call with that error, whichever peer the call is for (udp_err in
// net/ipv4/udp.c), and reports a datagram that a full queue dropped.

const (
	// errorsPerReceive keeps a flood of ICMP from starving the datagrams.
	errorsPerReceive = 8
	// quoteSize is more than an ICMP message of 576 bytes has room for (RFC 1812 4.3.2.3).
	quoteSize = 576
	// sendTries is how often in a row a send must fail before the error counts as its own.
	sendTries = 4
)

var (
	cmsgError4 = cmsgKind{unix.IPPROTO_IP, unix.IP_RECVERR}
	cmsgError6 = cmsgKind{unix.IPPROTO_IPV6, unix.IPV6_RECVERR}
)

// appendRefusals reads some of the error queue, and adds each "port unreachable" to arrivals.
func (s *tunedSocket) appendRefusals(arrivals []Arrival) []Arrival {
	s.errorsQueued.Store(false)
	for range errorsPerReceive {
		var dst sockaddr
		var control [2 * controlSize]byte
		quote := make([]byte, quoteSize)
		vector := vectorOf(quote)
		h := unix.Msghdr{Name: &dst[0], Namelen: uint32(len(dst)), Iov: &vector, Iovlen: 1, Control: &control[0]}
		h.SetControllen(len(control))
		n, _, errno := syscall.RawSyscall(unix.SYS_RECVMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&h)), unix.MSG_ERRQUEUE)
		if errno != 0 {
			return arrivals
		}
		if icmp, ok := queuedError(control[:h.Controllen]); ok && n > 0 && icmp.Errno == uint32(unix.ECONNREFUSED) {
			arrivals = append(arrivals, Arrival{Data: quote[:n], Stride: int(n), Src: dst.addrPort(&s.zones), Refused: true})
		}
	}
	s.errorsQueued.Store(true)
	return arrivals
}

// queuedError finds the error among the control messages of a read with MSG_ERRQUEUE.
func queuedError(control []byte) (*unix.SockExtendedErr, bool) {
	for {
		kind, data, rest, ok := cutCmsg(control)
		if !ok {
			return nil, false
		}
		if (kind == cmsgError4 || kind == cmsgError6) && len(data) >= int(unsafe.Sizeof(unix.SockExtendedErr{})) {
			return (*unix.SockExtendedErr)(unsafe.Pointer(&data[0])), true
		}
		control = rest
	}
}

// transmitPastErrors is transmit, but for the failures that only IP_RECVERR causes.
func (s *tunedSocket) transmitPastErrors(n int) (sent int, errno unix.Errno) {
	for range sendTries {
		switch sent, errno = s.transmit(n); errno {
		case 0, unix.EAGAIN:
			return sent, errno
		case unix.ENOBUFS: // lost, as in any other queue on the way
			return 1, 0
		}
		s.errorsQueued.Store(true)
	}
	return 0, errno
}
