package udp

import (
	"encoding/binary"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A sockaddr is a sockaddr_in or a sockaddr_in6.
type sockaddr [unix.SizeofSockaddrInet6]byte

const (
	sockaddrPort  = unsafe.Offsetof(unix.RawSockaddrInet4{}.Port)
	sockaddrIPv4  = unsafe.Offsetof(unix.RawSockaddrInet4{}.Addr)
	sockaddrIPv6  = unsafe.Offsetof(unix.RawSockaddrInet6{}.Addr)
	sockaddrScope = unsafe.Offsetof(unix.RawSockaddrInet6{}.Scope_id)
)

func (sa *sockaddr) is6() bool { return binary.NativeEndian.Uint16(sa[:]) == unix.AF_INET6 }

func (sa *sockaddr) size() uint32 {
	if sa.is6() {
		return unix.SizeofSockaddrInet6
	}
	return unix.SizeofSockaddrInet4
}

func (sa *sockaddr) set(addr netip.AddrPort, zones *zoneCache) error {
	ip := addr.Addr()
	binary.BigEndian.PutUint16(sa[sockaddrPort:], addr.Port())
	if ip.Is4() {
		binary.NativeEndian.PutUint16(sa[:], unix.AF_INET)
		*(*[4]byte)(sa[sockaddrIPv4:]) = ip.As4()
		return nil
	}
	index, err := zones.indexOf(ip)
	binary.NativeEndian.PutUint16(sa[:], unix.AF_INET6)
	*(*[16]byte)(sa[sockaddrIPv6:]) = ip.As16()
	binary.NativeEndian.PutUint32(sa[sockaddrScope:], index)
	return err
}

func (sa *sockaddr) addrPort(zones *zoneCache) netip.AddrPort {
	port := binary.BigEndian.Uint16(sa[sockaddrPort:])
	if !sa.is6() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sa[sockaddrIPv4:])), port)
	}
	ip := netip.AddrFrom16([16]byte(sa[sockaddrIPv6:]))
	return netip.AddrPortFrom(zones.attach(ip, binary.NativeEndian.Uint32(sa[sockaddrScope:])), port)
}

// call binds or connects fd to sa.
func (sa *sockaddr) call(trap uintptr, fd int) error {
	if _, _, errno := unix.Syscall(trap, uintptr(fd), uintptr(unsafe.Pointer(sa)), uintptr(sa.size())); errno != 0 {
		return errno
	}
	return nil
}

func boundAddr(fd int, zones *zoneCache) (netip.AddrPort, error) {
	var sa sockaddr
	size := uint32(len(sa))
	_, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size)))
	if errno != 0 {
		return netip.AddrPort{}, os.NewSyscallError("getsockname", errno)
	}
	return sa.addrPort(zones), nil
}
