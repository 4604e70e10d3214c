package tcp

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A linuxSocket makes raw system calls. None blocks, so Go's scheduler need not know of them.
type linuxSocket struct {
	fd          int
	id          int32
	poller      *epollPoller
	is6         bool
	unwatched   bool
	watchesRoom bool

	tuned      bool
	congestion congestionTuner
}

func (s *linuxSocket) watch(op int, more uint32) error {
	return unix.EpollCtl(s.poller.sockets, op, s.fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET | more, Fd: s.id})
}

// SetWatched takes the socket out of the epoll descriptor. An entry with no events would still be called on each arrival.
func (s *linuxSocket) SetWatched(on bool) error {
	if s.unwatched != on {
		return nil
	}
	op := unix.EPOLL_CTL_DEL
	if s.unwatched, s.watchesRoom = !on, false; on {
		op = unix.EPOLL_CTL_ADD
	}
	return os.NewSyscallError("epoll_ctl", s.watch(op, 0))
}

func (s *linuxSocket) Read(first, second []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	if len(first) == 0 {
		n, _, errno = syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd),
			uintptr(unsafe.Pointer(&second[0])), uintptr(len(second)), unix.MSG_DONTWAIT, 0, 0)
	} else {
		vectors := [2]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
		vectors[0].SetLen(len(first))
		vectors[1].SetLen(len(second))
		n, _, errno = syscall.RawSyscall(unix.SYS_READV, uintptr(s.fd), uintptr(unsafe.Pointer(&vectors)), uintptr(len(vectors)))
	}
	switch {
	case errno == unix.EAGAIN:
		return 0, nil
	case errno == unix.EFAULT && len(first) > 0:
		return 0, ErrNotDirect
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

func (s *linuxSocket) Write(p []byte) (int, error) {
	// Without MSG_NOSIGNAL, a closed connection would kill a C program that links us.
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd),
		uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	if errno == unix.EAGAIN {
		n = 0
	} else if errno != 0 {
		return 0, errno
	}
	if s.congestion.unchecked += int(n); s.congestion.unchecked >= checkInterval && s.tuned {
		s.congestion.check(s.fd)
	}
	// Room is watched only once it has run out, since a new socket would report it at once.
	if int(n) < len(p) && !s.watchesRoom {
		op := unix.EPOLL_CTL_MOD
		if s.unwatched {
			op = unix.EPOLL_CTL_ADD
		}
		s.unwatched, s.watchesRoom = false, true
		return int(n), os.NewSyscallError("epoll_ctl", s.watch(op, unix.EPOLLOUT))
	}
	return int(n), nil
}

func (s *linuxSocket) CloseWrite() { _ = unix.Shutdown(s.fd, unix.SHUT_WR) }

func (s *linuxSocket) DiscardOnClose() {
	_ = unix.SetsockoptLinger(s.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

func (s *linuxSocket) Close() {
	// A child between fork and exec shares the socket, which would then stay in the poller.
	_ = s.SetWatched(false)
	_ = unix.Close(s.fd)
}

func (s *linuxSocket) Info() Info { return infoOf(uintptr(s.fd)) }

func infoOf(fd uintptr) Info {
	info := tcpInfo(int(fd))
	return Info{RoundTrip: microseconds(info.Rtt), Retransmits: uint64(info.Total_retrans), SegmentSize: int(info.Snd_mss)}
}

// tcpInfo is zero if the kernel refuses. Package unix's function would allocate.
func tcpInfo(fd int) (info unix.TCPInfo) {
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = syscall.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info
}

func (s *linuxSocket) SetTrafficClass(class uint8) { setTrafficClass(uintptr(s.fd), s.is6, class) }
