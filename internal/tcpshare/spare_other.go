//go:build !linux

package tcpshare

import (
	"net"
	"net/netip"
)

// listenOnFreeInterfaces is for siw, which only Linux has.
func listenOnFreeInterfaces(netip.AddrPort) []net.Listener { return nil }
