//go:build unix

package udp

import "syscall"

const errNoBuffers, errWouldBlock = syscall.ENOBUFS, syscall.EAGAIN

func isPortTaken(errno syscall.Errno) bool { return errno == syscall.EADDRINUSE }

// errnoMeaning interprets an error from connecting, sending or receiving.
func errnoMeaning(errno syscall.Errno) error {
	switch errno {
	case syscall.EMSGSIZE:
		return ErrTooBig
	case syscall.ECONNREFUSED:
		return ErrRefused
	case syscall.EPERM:
		return ErrBlocked
	case syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.ENETDOWN,
		syscall.EACCES,      // a prohibit route, or ICMPv6 "administratively prohibited"
		syscall.ENOPROTOOPT: // ICMP "protocol unreachable"
		return ErrUnreachable
	}
	return nil
}
