package udp

import (
	"net"
	"net/netip"
	"syscall"
)

func network(ip netip.Addr) string {
	if ip.Is6() {
		return "udp6"
	}
	return "udp4"
}

func localAddr(conn *net.UDPConn) netip.AddrPort {
	addr := conn.LocalAddr().(*net.UDPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

// withDescriptor runs f on raw's descriptor, which cannot be closed meanwhile.
func withDescriptor(raw syscall.RawConn, f func(fd descriptor) error) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = f(descriptor(fd)) }); closed != nil {
		return closed
	}
	return err
}
