package udp

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A waiter parks a goroutine until a socket is ready. Go's netpoller
// watches a private epoll descriptor, in which the socket is armed only
// during Wait; at other times an arrival wakes nobody.
type waiter struct {
	socket int
	epoll  *os.File
	raw    syscall.RawConn
	events uint32 // that end the current wait
	armed  bool
	// errorsQueued says that the socket's error queue may hold something. Until that
	// is read, the socket stays ready.
	errorsQueued atomic.Bool

	// Bound once, because a method value allocates.
	stepFunc   func(epoll uintptr) bool
	disarmFunc func(epoll uintptr)
}

func newWaiter(socket int) (*waiter, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
	if err == nil {
		err = unix.SetNonblock(fd, true) // which makes NewFile use the netpoller
	}
	if err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	w := &waiter{socket: socket, epoll: os.NewFile(uintptr(fd), "epoll")}
	w.stepFunc, w.disarmFunc = w.step, w.disarm
	if w.raw, err = w.epoll.SyscallConn(); err == nil {
		err = w.epoll.SetReadDeadline(time.Time{}) // fails if the netpoller refused the file
	}
	if err != nil {
		w.stopWaiting()
		return nil, err
	}
	return w, nil
}

func (w *waiter) Wait()       { w.waitFor(unix.EPOLLIN) }
func (w *waiter) WaitToSend() { w.waitFor(unix.EPOLLIN | unix.EPOLLOUT) }

func (w *waiter) waitFor(events uint32) {
	w.events = events
	// The only errors are the deadline and Close, and both just end the wait.
	_ = w.raw.Read(w.stepFunc)
	if w.armed {
		w.armed = false
		_ = w.raw.Control(w.disarmFunc)
	}
}

func (w *waiter) SetDeadline(t time.Time) { _ = w.epoll.SetReadDeadline(t) }

// step runs once before parking and once after, and reports whether to stop.
func (w *waiter) step(epoll uintptr) bool {
	woken := w.armed
	if !woken && w.watch(epoll, w.events) != nil {
		return true
	}
	// Taking the event is what spends the one shot. An event left from an
	// earlier wait would raise no new edge, so look before parking too.
	var event unix.EpollEvent
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&event)), 1, 0, 0, 0)
	if event.Events&unix.EPOLLERR != 0 {
		w.errorsQueued.Store(true)
	}
	w.armed = errno != 0 || n == 0
	return woken || n != 0
}

func (w *waiter) disarm(epoll uintptr) { _ = w.watch(epoll, 0) }

func (w *waiter) watch(epoll uintptr, events uint32) error {
	return unix.EpollCtl(int(epoll), unix.EPOLL_CTL_MOD, w.socket, &unix.EpollEvent{Events: events | unix.EPOLLONESHOT})
}

// stopWaiting wakes Wait. It returns only once no step is running or can start,
// so the socket's descriptor may then be released.
func (w *waiter) stopWaiting() { _ = w.epoll.Close() }
