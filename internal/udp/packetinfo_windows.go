package udp

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/sys/windows"
)

// In both families, packet info is an address and then an interface index.
const indexSize = 4

func packetInfoKind(is6 bool) cmsgKind {
	if is6 {
		return cmsgKind{windows.IPPROTO_IPV6, windows.IPV6_PKTINFO}
	}
	return cmsgKind{windows.IPPROTO_IP, windows.IP_PKTINFO}
}

func enablePacketInfo(conn *net.UDPConn, is6 bool) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	kind := packetInfoKind(is6)
	return withDescriptor(raw, func(fd windows.Handle) error {
		return windows.SetsockoptInt(fd, int(kind.level), int(kind.typ), 1)
	})
}

func sourceControl(src netip.Addr, index uint32) []byte {
	ip := src.AsSlice()
	control, data := addCmsg(make([]byte, 0, controlSize), packetInfoKind(src.Is6()), len(ip)+indexSize)
	copy(data, ip)
	binary.NativeEndian.PutUint32(data[len(ip):], index)
	return control
}

// parseDestination returns the zero Addr if control names none.
func parseDestination(control []byte, is6 bool) (dst netip.Addr, index uint32) {
	size := net.IPv4len
	if is6 {
		size = net.IPv6len
	}
	for {
		kind, data, rest, ok := cutCmsg(control)
		if !ok {
			return dst, 0
		}
		if kind == packetInfoKind(is6) && len(data) >= size+indexSize {
			dst, _ = netip.AddrFromSlice(data[:size])
			return dst, binary.NativeEndian.Uint32(data[size:])
		}
		control = rest
	}
}
