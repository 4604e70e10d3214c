package udp

import (
	"fmt"
	"net"
	"net/netip"
)

// discardPort completes an address that is only connected to, never sent to.
const discardPort = 9

// A Path is how this machine reaches another.
type Path struct {
	Local, Remote netip.Addr // in the form that arrivals have
	MTU           int        // the largest IP packet, headers included
}

// Route asks the operating system how it would reach dst. It sends nothing.
// An unspecified dst means loopback, as it does in package net.
func Route(dst netip.Addr) (Path, error) { return Source{}.Route(dst) }

// Route is the function [Route], for packets from s.
func (s Source) Route(dst netip.Addr) (Path, error) {
	remote, err := destination(dst)
	if err != nil {
		return Path{}, fmt.Errorf("route to %v: %w", dst, err)
	}
	local, mtu, err := lookUpRoute(s, remote)
	if err != nil {
		return Path{}, fmt.Errorf("route to %v: %w", dst, explain(err))
	}
	return Path{Local: local, Remote: remote, MTU: mtu}, nil
}

func destination(dst netip.Addr) (netip.Addr, error) {
	dst, err := canonical(dst)
	switch dst {
	case netip.IPv4Unspecified():
		dst = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		dst = netip.IPv6Loopback()
	}
	return dst, err
}

const (
	ethernetMTU = 1500
	maxIPPacket = 65535
)

// routeByInterface takes the MTU from the interface that owns the source
// address, for systems that do not tell a route's own.
func routeByInterface(from Source, dst netip.Addr) (local netip.Addr, mtu int, err error) {
	conn, err := from.dial(netip.AddrPortFrom(dst, discardPort))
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
	return has(link, ip)
}
