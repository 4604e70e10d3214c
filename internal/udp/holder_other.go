//go:build !linux

package udp

import "net/netip"

func findHolder(netip.AddrPort) string { return unknownHolder }
