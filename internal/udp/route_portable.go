package udp

import (
	"net"
	"net/netip"
)

const (
	ethernetMTU = 1500
	maxIPPacket = 65535
)

// routeByInterface takes the MTU from the interface that owns the source
// address, for systems that do not tell a route's own.
func routeByInterface(dst netip.Addr) (local netip.Addr, mtu int, err error) {
	conn, err := net.DialUDP(network(dst), nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(dst, discardPort)))
	if err != nil {
		return local, 0, err
	}
	defer conn.Close()
	if local, err = canonical(localAddr(conn).Addr()); err != nil {
		return local, 0, err
	}
	links, err := net.Interfaces()
	if err != nil {
		return local, 0, err
	}
	for _, link := range links {
		if !owns(link, local) {
			continue
		}
		if link.MTU <= 0 { // Windows gives -1 for loopback
			return local, maxIPPacket, nil
		}
		return local, min(link.MTU, maxIPPacket), nil
	}
	return local, ethernetMTU, nil
}

func owns(link net.Interface, ip netip.Addr) bool {
	switch {
	case ip.Zone() != "":
		return link.Name == ip.Zone()
	case ip.IsLoopback():
		return link.Flags&net.FlagLoopback != 0
	}
	addrs, _ := link.Addrs() // an interface that just vanished owns nothing
	for _, addr := range addrs {
		if prefix, ok := addr.(*net.IPNet); ok && prefix.IP.Equal(ip.AsSlice()) {
			return true
		}
	}
	return false
}
