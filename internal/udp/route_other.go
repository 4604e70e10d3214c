//go:build !linux

package udp

import "net/netip"

func lookUpRoute(dst netip.Addr) (netip.Addr, int, error) { return routeByInterface(dst) }
