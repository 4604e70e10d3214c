package netdev

import (
	"net/netip"
	"slices"
)

var ipv4Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// CarryLoopback lets the queue pairs that d gets from now on connect to loopback addresses of
// addr's IP version. That changes no GID, so it returns the index of one to name in their paths.
func (d *Device) CarryLoopback(addr netip.Addr) (index int) {
	if addr.Is4() {
		d.loopback4.Store(true)
	} else {
		d.loopback6.Store(true)
	}
	gids := d.Port().GIDs
	if index = slices.IndexFunc(gids, func(gid netip.Addr) bool { return gid.BitLen() == addr.BitLen() }); index < 0 {
		index = slices.IndexFunc(gids, netip.Addr.IsValid)
	}
	return max(index, 0)
}

func (d *Device) carried() (addrs []netip.Addr) {
	if d.loopback4.Load() {
		addrs = append(addrs, ipv4Loopback)
	}
	if d.loopback6.Load() {
		addrs = append(addrs, netip.IPv6Loopback())
	}
	return addrs
}

// Source returns the address from which a path that names gid sends to remote.
func (d *Device) Source(gid, remote netip.Addr) netip.Addr {
	if remote.IsLoopback() {
		for _, addr := range d.carried() {
			if addr.Is4() == remote.Is4() {
				return addr
			}
		}
	}
	return gid
}
