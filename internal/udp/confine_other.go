//go:build !linux

package udp

import "net/netip"

// confine has nothing to do: these systems drop other machines' packets for loopback addresses.
func confine(descriptor, netip.Addr) {}
