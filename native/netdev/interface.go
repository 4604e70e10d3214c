// Package netdev presents network interfaces as RDMA devices: their names, ports
// and GID tables. It needs no cgo, so that plain go test covers it.
package netdev

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// An Interface is a network interface and its addresses.
type Interface struct {
	net.Interface
	Addrs []netip.Addr

	global bool // it stands for the addresses on loopback that other machines can reach
}

// Interfaces returns the machine's.
func Interfaces() ([]Interface, error) {
	system, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	list := make([]Interface, len(system))
	for i := range system {
		list[i].Interface = system[i]
		if !list[i].isUp() {
			continue
		}
		addrs, err := system[i].Addrs()
		if err != nil {
			return nil, fmt.Errorf("list the addresses of %s: %w", system[i].Name, err)
		}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				list[i].Addrs = append(list[i].Addrs, prefix.Addr())
			}
		}
	}
	return list, nil
}

// splitLoopback puts routable addresses on a loopback interface, as hosts in a routed
// fabric have, ahead of it in one of their own. The rest then hears only this machine.
func splitLoopback(interfaces []Interface) (split []Interface) {
	for _, i := range interfaces {
		if i.Flags&net.FlagLoopback != 0 {
			global := Interface{Interface: i.Interface, global: true}
			for _, addr := range i.Addrs {
				if !addr.IsLoopback() && !needsZone(addr) {
					global.Addrs = append(global.Addrs, addr)
				}
			}
			i.Addrs = slices.DeleteFunc(slices.Clone(i.Addrs), func(addr netip.Addr) bool { return slices.Contains(global.Addrs, addr) })
			split = append(split, global)
		}
		split = append(split, i)
	}
	return split
}

func (i *Interface) isUp() bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagRunning != 0 }

// rdmaMTU is the largest payload that fits the interface, or 0 if none does.
func (i *Interface) rdmaMTU() int {
	const headers = 96 // what Linux allows for on a RoCE port, in iboe_get_mtu
	for mtu := 4096; mtu >= 256; mtu /= 2 {
		if mtu+headers <= i.MTU {
			return mtu
		}
	}
	return 0
}

// guid is the MAC address as a modified EUI-64, as rxe's is. Without one it is made of the index.
func (i *Interface) guid() [8]byte {
	if mac := i.HardwareAddr; len(mac) == 6 {
		return [8]byte{mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}
	}
	return [8]byte{2, 0, 0, 0xff, 0xfe, byte(i.Index >> 16), byte(i.Index >> 8), byte(i.Index)}
}
