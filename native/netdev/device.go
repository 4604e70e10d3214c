package netdev

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
)

const (
	// NamePrefix and an interface's name make a device's.
	NamePrefix = "verbena_"
	// VendorID is rxe's, which is no maker's. Programs then try no maker's extensions.
	VendorID = 0xffffff
	// FirmwareVersion is rxe's too.
	FirmwareVersion = "0.0.0"
	// PortCapabilities are IBV_PORT_CM_SUP and IBV_PORT_IP_BASED_GIDS.
	PortCapabilities = 1<<16 | 1<<26
)

// A Device is an interface as an adapter with one port.
type Device struct {
	Name      string
	Interface string
	Index     int // the interface's
	GUID      [8]byte

	isLoopback bool // it hears only this machine
	port       atomic.Pointer[Port]
	// loopback4 and loopback6 are set by [Device.CarryLoopback].
	loopback4, loopback6 atomic.Bool
}

// A Port is a device's state at the last update.
type Port struct {
	Active bool
	MTU    int
	// GIDs are IP addresses; IPv4 ones are not mapped. An address keeps its index
	// while it lasts, and leaves the zero value.
	GIDs []netip.Addr
}

// Table returns GIDs and then empty entries, at least one. A card's table has room too, so a
// program that has kept its length finds an address that comes later.
func (p *Port) Table() []netip.Addr {
	const step = 16
	return slices.Concat(p.GIDs, make([]netip.Addr, step-len(p.GIDs)%step))
}

// A Set is the devices that a process has seen. The zero value is empty.
type Set struct {
	devices map[deviceKey]*Device
}

type deviceKey struct {
	index  int
	global bool
}

// Update brings the devices up to date, and returns those that can carry traffic.
// Loopback comes last, because programs take the first unless told otherwise.
func (s *Set) Update(interfaces []Interface) []*Device {
	if s.devices == nil {
		s.devices = make(map[deviceKey]*Device)
	}
	var usable, loopback []*Device
	active := make(map[*Device]bool)
	for _, i := range splitLoopback(interfaces) {
		if !i.isUp() || len(i.Addrs) == 0 || i.rdmaMTU() == 0 {
			continue
		}
		key := deviceKey{i.Index, i.global}
		d := s.devices[key]
		if d == nil {
			d = &Device{Name: NamePrefix + i.Name, Interface: i.Name, Index: i.Index, GUID: i.guid()}
			d.isLoopback = i.Flags&net.FlagLoopback != 0 && !i.global
			if i.global {
				d.Name, d.GUID[1] = d.Name+"_global", d.GUID[1]^1
			}
			d.port.Store(&Port{GIDs: firstGIDs(i.Addrs)})
			s.devices[key] = d
		}
		d.port.Store(&Port{Active: true, MTU: i.rdmaMTU(), GIDs: updateGIDs(d.Port().GIDs, i.Addrs)})
		active[d] = true
		if i.Flags&net.FlagLoopback != 0 {
			loopback = append(loopback, d)
		} else {
			usable = append(usable, d)
		}
	}
	for _, d := range s.devices {
		if !active[d] {
			d.port.Store(&Port{MTU: d.Port().MTU, GIDs: d.Port().GIDs})
		}
	}
	return append(usable, loopback...)
}

// firstGIDs starts a table as rxe's starts, since scripts have its indexes written
// in: the link-local address, then the IPv4 ones. Where there is no link-local
// address rxe makes one up, which carries nothing; here index 0 repeats index 1.
func firstGIDs(addrs []netip.Addr) []netip.Addr {
	ipv4 := slices.DeleteFunc(slices.Clone(addrs), netip.Addr.Is6)
	first := addrs[0]
	if i := slices.IndexFunc(addrs, needsZone); i >= 0 {
		first = addrs[i]
	} else if len(ipv4) > 0 {
		first = ipv4[0]
	}
	return append([]netip.Addr{first}, ipv4...)
}

func updateGIDs(before, addrs []netip.Addr) []netip.Addr {
	gids := slices.Clone(before)
	for i, gid := range gids {
		if !slices.Contains(addrs, gid) {
			gids[i] = netip.Addr{}
		}
	}
	for _, addr := range addrs {
		if slices.Contains(gids, addr) {
			continue
		}
		if free := slices.Index(gids, netip.Addr{}); free >= 0 {
			gids[free] = addr
		} else {
			gids = append(gids, addr)
		}
	}
	return gids
}

func needsZone(addr netip.Addr) bool { return addr.Is6() && addr.IsLinkLocalUnicast() }

// Port returns the state of the device's port, which must not be changed.
func (d *Device) Port() *Port { return d.port.Load() }

// GID returns an entry of the table, ready to bind to, or the zero value for an empty one.
func (d *Device) GID(index int) (netip.Addr, error) {
	gids := d.Port().Table()
	if index < 0 || index >= len(gids) {
		return netip.Addr{}, fmt.Errorf("GID index %d: %s has 0 to %d; ibv_devinfo -v lists those in use", index, d.Name, len(gids)-1)
	}
	return d.Scoped(gids[index]), nil
}

// IndexOf returns an index at which the table has addr.
func (d *Device) IndexOf(addr netip.Addr) (index int, ok bool) {
	index = slices.Index(d.Port().GIDs, addr.Unmap().WithZone(""))
	return index, index >= 0 && addr.IsValid()
}

// Scoped returns a GID as the address of a socket: unmapped, and if link-local, on the device's link.
func (d *Device) Scoped(gid netip.Addr) netip.Addr {
	if gid = gid.Unmap(); needsZone(gid) {
		return gid.WithZone(d.Interface)
	}
	return gid
}

// Addrs returns the table's addresses and the loopback ones that d carries, each once and ready to bind to.
func (d *Device) Addrs() (addrs []netip.Addr) {
	for _, gid := range slices.Concat(d.Port().GIDs, d.carried()) {
		if gid = d.Scoped(gid); gid.IsValid() && !slices.Contains(addrs, gid) {
			addrs = append(addrs, gid)
		}
	}
	return addrs
}
