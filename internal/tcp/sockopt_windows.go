package tcp

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// sioTCPInfo is SIO_TCP_INFO, and tcpInfo TCP_INFO_v0, of mstcpip.h.
const sioTCPInfo = windows.IOC_INOUT | windows.IOC_VENDOR | 39

type tcpInfo struct {
	_, mss       uint32
	_            uint64
	_            uint8
	rttUS        uint32
	_            [6]uint32
	_            [2]uint64
	_            uint32
	bytesRetrans uint32
	_            [3]uint32
	_            uint8
}

func infoOf(fd uintptr) Info {
	var version, size uint32
	var info tcpInfo
	err := windows.WSAIoctl(windows.Handle(fd), sioTCPInfo, (*byte)(unsafe.Pointer(&version)), uint32(unsafe.Sizeof(version)),
		(*byte)(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)), &size, nil, 0)
	if err != nil || info.mss == 0 {
		return Info{}
	}
	return Info{RoundTrip: microseconds(info.rttUS), Retransmits: uint64((info.bytesRetrans + info.mss - 1) / info.mss), SegmentSize: int(info.mss)}
}

// setTrafficClass does nothing, as Windows leaves the DSCP to its QoS policies.
func setTrafficClass(uintptr, bool, uint8) {}

// IsRefused reports whether a dial failed because nothing listens at the port.
func IsRefused(err error) bool {
	return errors.Is(err, windows.WSAECONNREFUSED) || errors.Is(err, windows.ERROR_CONNECTION_REFUSED)
}

// IsInUse reports whether listening failed because the port is taken, or reserved.
func IsInUse(err error) bool {
	return errors.Is(err, windows.WSAEADDRINUSE) || errors.Is(err, windows.WSAEACCES) || errors.Is(err, syscall.EADDRINUSE)
}

// IsTimeout reports whether the kernel has given up on reaching the peer.
func IsTimeout(err error) bool {
	return errors.Is(err, windows.WSAETIMEDOUT) || errors.Is(err, windows.WSAEHOSTUNREACH) || errors.Is(err, windows.WSAENETUNREACH)
}
