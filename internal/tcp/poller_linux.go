package tcp

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxEvents is one batch. The kernel keeps the rest for the next.
const maxEvents = 128

// An epollPoller keeps its sockets out of Go's netpoller, where each arrival would wake a thread.
// They are in an epoll descriptor of its own, which is in a second one that the netpoller
// watches. That entry is armed only during Wait, at a cost that does not grow with the sockets.
type epollPoller struct {
	cfg     Config
	sockets int // the inner descriptor
	raw     [maxEvents]unix.EpollEvent
	events  [maxEvents]Event

	gate     *os.File // the outer one
	gateConn syscall.RawConn
	// Wait's own. The functions are bound once, because a method value allocates.
	armed  bool
	step   func(uintptr) bool
	disarm func(uintptr)
}

func newNativePoller(cfg Config) (_ Poller, err error) {
	p := &epollPoller{cfg: cfg}
	if p.sockets, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	gate, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		unix.Close(p.sockets)
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	// NewFile gives a descriptor that does not block to the netpoller.
	err = errors.Join(unix.SetNonblock(gate, true), p.setGate(uintptr(gate), unix.EPOLL_CTL_ADD, 0))
	p.gate = os.NewFile(uintptr(gate), "epoll")
	p.gateConn, _ = p.gate.SyscallConn()
	if err = errors.Join(err, p.gate.SetReadDeadline(time.Time{})); err != nil {
		p.Close()
		return nil, err
	}
	p.step = func(gate uintptr) (done bool) {
		// This runs before the goroutine parks, and after. An event that is left from an earlier
		// Wait raises no new edge, so it looks before parking.
		done, p.armed = p.armed, true
		var event [1]unix.EpollEvent
		return done || p.setGate(gate, unix.EPOLL_CTL_MOD, unix.EPOLLIN) != nil || takeEvents(gate, event[:]) > 0
	}
	p.disarm = func(gate uintptr) { _ = p.setGate(gate, unix.EPOLL_CTL_MOD, 0) }
	return p, nil
}

func (p *epollPoller) setGate(gate uintptr, op int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(int(gate), op, p.sockets, &unix.EpollEvent{Events: events}))
}

func (p *epollPoller) Wait() {
	// The only errors are the deadline and Close, and both just end the wait.
	if _ = p.gateConn.Read(p.step); p.armed {
		p.armed = false
		_ = p.gateConn.Control(p.disarm)
	}
}

func (p *epollPoller) SetDeadline(t time.Time) { _ = p.gate.SetReadDeadline(t) }

func (p *epollPoller) Close() {
	_ = p.gate.Close() // waits for a step that is running
	unix.Close(p.sockets)
}

func takeEvents(epoll uintptr, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func (p *epollPoller) Events() []Event {
	n := takeEvents(uintptr(p.sockets), p.raw[:])
	for i, e := range p.raw[:n] {
		hungUp := e.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0
		p.events[i] = Event{int(e.Fd), hungUp || e.Events&unix.EPOLLIN != 0, e.Events&unix.EPOLLOUT != 0, hungUp}
	}
	return p.events[:n]
}

func (p *epollPoller) Adopt(conn net.Conn, id int) (Socket, error) {
	s := &linuxSocket{poller: p, id: int32(id), unwatched: true, tuned: !p.cfg.NoTuning, is6: isIPv6(conn)}
	var dupErr error
	err := control(conn, func(fd uintptr) { s.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	_ = conn.Close() // which takes the socket out of the netpoller
	if err != nil || dupErr != nil {
		return nil, errors.Join(err, os.NewSyscallError("fcntl", dupErr))
	}
	if err := s.SetWatched(true); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}
