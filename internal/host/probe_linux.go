package host

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// ReceiveBuffer returns how many of the wanted bytes a UDP socket of this process
// gets, or 0 if that is unknown. It asks, since net.core.rmem_max does not bind a
// privileged process and is hidden in some containers.
func ReceiveBuffer(wanted int) int {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, wanted) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, wanted)
	}
	doubled, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return doubled / 2
}

// OffloadOff reports whether an interface is known to lack what trains of UDP
// packets need: checksums on the way out, and GRO on the way in.
func OffloadOff(name string) bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return featureOff(fd, name, unix.ETHTOOL_GTXCSUM) || featureOff(fd, name, unix.ETHTOOL_GGRO)
}

func featureOff(fd int, name string, command uint32) bool {
	type ethtoolValue struct{ command, data uint32 }
	request := struct { // struct ifreq
		name  [unix.IFNAMSIZ]byte
		value *ethtoolValue
		_     [24]byte
	}{value: &ethtoolValue{command: command}}
	copy(request.name[:unix.IFNAMSIZ-1], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno == 0 && request.value.data == 0
}
