package tcp

import (
	"errors"
	"net"
	"syscall"
	"time"
)

// ErrNotDirect is Read's error if it cannot use its first buffer, which may not be mapped.
// Nothing was read.
var ErrNotDirect = errors.New("cannot read straight into the buffer")

// control runs f on conn's descriptor, if it has one.
func control(conn net.Conn, f func(fd uintptr)) error {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(f)
}

func isIPv6(conn net.Conn) bool {
	addr, ok := conn.RemoteAddr().(*net.TCPAddr)
	return ok && addr.IP.To4() == nil
}

// InfoOf is [Socket.Info] for a connection that no Poller has adopted.
func InfoOf(conn net.Conn) (info Info) {
	_ = control(conn, func(fd uintptr) { info = infoOf(fd) })
	return info
}

func microseconds(n uint32) time.Duration { return time.Duration(n) * time.Microsecond }
