//go:build !linux

package udp

import "net/netip"

func openNative(addr netip.AddrPort, cfg Config) (Socket, error) { return openPortable(addr, cfg) }
