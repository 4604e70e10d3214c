package udp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// A Source is where packets leave from. The zero value lets the routing table choose.
type Source struct {
	Addr netip.Addr
	// Interface, unless zero, is the index of the one to leave by. Linux routes by destination alone,
	// so of several NICs in one subnet it takes the first, whichever has Addr. Other systems ignore it.
	Interface int
}

// FindSource returns the source for packets from local to dst, or why local cannot be one.
// It names an interface only if dst is on its link and the routing table prefers another:
// a route through a gateway is the administrator's to choose.
func FindSource(local, dst netip.Addr) (Source, error) {
	local, err := canonical(local)
	if err != nil {
		return Source{}, err
	}
	if dst, err = destination(dst); err != nil {
		return Source{}, err
	}
	switch {
	case local.Is4() != dst.Is4():
		return Source{}, fmt.Errorf("it cannot reach %v, as one is IPv4 and the other IPv6", dst)
	case local.IsLoopback() && dst.IsLoopback():
		return Source{Addr: local}, nil
	}
	links, err := net.Interfaces()
	if err != nil {
		return Source{}, err
	}
	ownerOf := func(ip netip.Addr) int {
		return slices.IndexFunc(links, func(link net.Interface) bool { return owns(link, ip) })
	}
	switch owner := ownerOf(local); {
	case owner < 0 || needsZone(local) && !has(links[owner], local):
		return Source{}, errors.New("no interface of this machine has that address")
	case ownerOf(dst) >= 0 && !needsZone(dst): // it stays in this machine
	case local.IsLoopback():
		return Source{}, fmt.Errorf("a loopback address cannot reach %v", dst)
	case needsZone(dst) || !onLink(links[owner], dst): // a zone names the interface already
	default:
		if usual, err := Route(dst); err != nil || !owns(links[owner], usual.Local) {
			return Source{Addr: local, Interface: links[owner].Index}, nil
		}
	}
	return Source{Addr: local}, nil
}

func has(link net.Interface, ip netip.Addr) bool {
	return anySubnet(link, func(subnet *net.IPNet) bool { return subnet.IP.Equal(ip.AsSlice()) })
}

func onLink(link net.Interface, ip netip.Addr) bool {
	return anySubnet(link, func(subnet *net.IPNet) bool { return subnet.Contains(ip.AsSlice()) })
}

func anySubnet(link net.Interface, matches func(*net.IPNet) bool) bool {
	addrs, _ := link.Addrs() // an interface that just vanished has none
	return slices.ContainsFunc(addrs, func(addr net.Addr) bool {
		subnet, ok := addr.(*net.IPNet)
		return ok && matches(subnet)
	})
}

// AddrPort returns the source with any port, or the zero value.
func (s Source) AddrPort() netip.AddrPort { return netip.AddrPortFrom(s.Addr, 0) }

// Control is for a [net.Dialer]. It binds the socket to the source's interface, so that it
// also takes nothing that arrives on another.
func (s Source) Control(_, _ string, raw syscall.RawConn) error {
	return withDescriptor(raw, func(fd descriptor) error {
		bindToInterface(fd, s.Interface)
		return nil
	})
}

func (s Source) dial(dst netip.AddrPort) (*net.UDPConn, error) {
	dialer := net.Dialer{Control: s.Control}
	return dialer.DialUDP(context.Background(), network(dst.Addr()), s.AddrPort(), dst)
}
