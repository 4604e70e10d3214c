package udp

import (
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

func lookUpRoute(from Source, dst netip.Addr) (local netip.Addr, mtu int, err error) {
	fd, err := newDescriptor(dst.Is6())
	if err != nil {
		return local, 0, err
	}
	defer unix.Close(fd)

	var zones zoneCache
	var own, peer sockaddr
	if bindToInterface(fd, from.Interface); from.Addr.IsValid() {
		if err := own.set(from.AddrPort(), &zones); err != nil {
			return local, 0, err
		}
		if err := own.call(unix.SYS_BIND, fd); err != nil {
			return local, 0, os.NewSyscallError("bind", err)
		}
	}
	if err := peer.set(netip.AddrPortFrom(dst, discardPort), &zones); err != nil {
		return local, 0, err
	}
	if err := peer.call(unix.SYS_CONNECT, fd); err != nil {
		return local, 0, os.NewSyscallError("connect", err)
	}
	bound, err := boundAddr(fd, &zones)
	if err != nil {
		return local, 0, err
	}
	level, option := unix.IPPROTO_IP, unix.IP_MTU
	if dst.Is6() {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_MTU
	}
	mtu, err = unix.GetsockoptInt(fd, level, option)
	return bound.Addr(), mtu, os.NewSyscallError("getsockopt", err)
}
