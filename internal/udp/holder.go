package udp

import "net/netip"

const unknownHolder = "another process"

// Holder names who holds the UDP port at addr, in words for an error message,
// such as "verbena (pid 123)". It is a best effort, and safe to print.
func Holder(addr netip.AddrPort) string {
	return findHolder(netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port()))
}
