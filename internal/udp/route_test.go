package udp

import (
	"net/netip"
	"testing"
)

func TestRouteToLoopback(t *testing.T) {
	const minMTU = 1280
	eachFamily(t, func(t *testing.T, ip netip.Addr) {
		for _, dst := range []netip.Addr{ip, netip.AddrFrom16(ip.As16()), ip.WithZone("stray"), Wildcard(ip)} {
			if path, err := Route(dst); err != nil || path.Local != ip || path.Remote != ip || path.MTU < minMTU {
				t.Errorf("Route(%v) = %+v, %v", dst, path, err)
			}
		}
		if local, mtu, err := routeByInterface(Source{}, ip); err != nil || local != ip || mtu < minMTU {
			t.Errorf("routeByInterface = %v, %d, %v", local, mtu, err)
		}
	})
}
