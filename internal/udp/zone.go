package udp

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

func needsZone(ip netip.Addr) bool { return ip.Is6() && ip.IsLinkLocalUnicast() }

// canonical returns the one form of ip that this package reports, so that
// callers can compare with ==: unmapped, and zoned by name only if link-local.
func canonical(ip netip.Addr) (netip.Addr, error) {
	if !ip.IsValid() {
		return ip, errNoAddress
	}
	if ip = ip.Unmap(); !needsZone(ip) {
		return ip.WithZone(""), nil
	}
	var z zoneCache
	index, err := z.indexOf(ip)
	if err != nil {
		return ip, err
	}
	return z.attach(ip, index), nil
}

// A zoneCache maps between interface names and indexes. Each socket has its
// own, so it needs no lock. The zero value is empty and ready.
type zoneCache struct {
	indexes map[string]uint32
	names   map[uint32]string
}

// indexOf returns the interface index of a link-local ip, and 0 for any other.
func (z *zoneCache) indexOf(ip netip.Addr) (uint32, error) {
	if !needsZone(ip) {
		return 0, nil
	}
	zone := ip.Zone()
	if index, ok := z.indexes[zone]; ok {
		return index, nil
	}
	index, err := lookUpZone(zone)
	if err != nil {
		return 0, err
	}
	if z.indexes == nil {
		z.indexes = make(map[string]uint32)
	}
	z.indexes[zone] = index
	return index, nil
}

// attach gives a link-local ip the name of interface index as its zone.
func (z *zoneCache) attach(ip netip.Addr, index uint32) netip.Addr {
	if index == 0 || !needsZone(ip) {
		return ip
	}
	name, ok := z.names[index]
	if !ok {
		name = strconv.FormatUint(uint64(index), 10)
		if link, err := net.InterfaceByIndex(int(index)); err == nil {
			name = link.Name
		}
		if z.names == nil {
			z.names = make(map[uint32]string)
		}
		z.names[index] = name
	}
	return ip.WithZone(name)
}

func lookUpZone(zone string) (uint32, error) {
	if zone == "" {
		return 0, errNoZone
	}
	if link, err := net.InterfaceByName(zone); err == nil {
		return uint32(link.Index), nil
	}
	if index, err := strconv.ParseUint(zone, 10, 31); err == nil && index != 0 {
		return uint32(index), nil
	}
	return 0, fmt.Errorf("no network interface is named %q", zone)
}
