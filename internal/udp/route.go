package udp

import (
	"fmt"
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
func Route(dst netip.Addr) (Path, error) {
	remote, err := destination(dst)
	if err != nil {
		return Path{}, fmt.Errorf("route to %v: %w", dst, err)
	}
	local, mtu, err := lookUpRoute(remote)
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
