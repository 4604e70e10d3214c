package udp

import (
	"syscall"

	"golang.org/x/sys/windows"
)

const errNoBuffers, errWouldBlock = windows.WSAENOBUFS, windows.WSAEWOULDBLOCK

// An exclusive holder, or a range that Hyper-V reserved, shows as WSAEACCES.
func isPortTaken(errno syscall.Errno) bool {
	return errno == windows.WSAEADDRINUSE || errno == windows.WSAEACCES
}

// errnoMeaning interprets an error from connecting, sending or receiving.
// Overlapped calls may give the Win32 code in place of the Winsock one.
func errnoMeaning(errno syscall.Errno) error {
	switch errno {
	case windows.WSAEMSGSIZE, windows.ERROR_MORE_DATA:
		return ErrTooBig
	case windows.WSAECONNRESET, windows.WSAECONNREFUSED, windows.ERROR_PORT_UNREACHABLE:
		return ErrRefused
	case windows.WSAEACCES:
		return ErrBlocked
	case windows.WSAEHOSTUNREACH, windows.WSAENETUNREACH, windows.WSAEHOSTDOWN, windows.WSAENETDOWN,
		windows.WSAENETRESET, windows.ERROR_HOST_UNREACHABLE, windows.ERROR_NETWORK_UNREACHABLE:
		return ErrUnreachable
	}
	return nil
}
