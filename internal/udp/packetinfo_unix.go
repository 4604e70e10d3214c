//go:build unix

package udp

import (
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

func enablePacketInfo(conn *net.UDPConn, is6 bool) error {
	if is6 {
		return ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst|ipv6.FlagInterface, true)
	}
	return ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
}

// sourceControl is empty on the BSDs for IPv4, so there the route picks the source.
func sourceControl(src netip.Addr, index uint32) []byte {
	if src.Is6() {
		return (&ipv6.ControlMessage{Src: src.AsSlice(), IfIndex: int(index)}).Marshal()
	}
	return (&ipv4.ControlMessage{Src: src.AsSlice()}).Marshal()
}

// parseDestination returns the zero Addr if control names none.
func parseDestination(control []byte, is6 bool) (dst netip.Addr, index uint32) {
	if is6 {
		var m ipv6.ControlMessage
		if m.Parse(control) == nil {
			dst, _ = netip.AddrFromSlice(m.Dst)
		}
		return dst, uint32(m.IfIndex)
	}
	var m ipv4.ControlMessage
	if m.Parse(control) == nil {
		dst, _ = netip.AddrFromSlice(m.Dst.To4())
	}
	return dst, 0
}
