package verbena

import (
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/host"
)

// A Device is one port of an RDMA adapter, or the soft device.
type Device struct {
	Provider  Provider
	Name      string // such as "mlx5_0", or "soft"
	Port      int    // from 1
	LinkLayer string // "Ethernet" or "InfiniBand"; empty if it is neither, or unknown
	Active    bool   // whether the port can carry traffic now

	// Addrs are the IP addresses of the port's network interfaces, of which an
	// InfiniBand port may have none. The soft device lists none, and works on all.
	Addrs []netip.Addr
}

// Devices lists the ports of this machine's RDMA devices in order of name, and
// then the soft device. It needs neither root nor libibverbs, so a device may be
// listed that this process cannot open. Only on Linux is there more than the
// soft device.
//
// With an error, the list holds what could be found.
func Devices() ([]Device, error) { return devicesOf(host.Live()) }

func devicesOf(machine host.Machine) ([]Device, error) {
	adapters, err := machine.Devices()
	var devices []Device
	for _, adapter := range adapters {
		for _, port := range adapter.Ports {
			device := Device{
				Provider: ProviderVerbs, Name: adapter.Name, Port: port.Number,
				LinkLayer: string(port.LinkLayer), Active: port.State == host.StateActive,
			}
			for _, address := range port.Addresses {
				device.Addrs = append(device.Addrs, zonedIfLinkLocal(address))
			}
			devices = append(devices, device)
		}
	}
	return append(devices, Device{Provider: ProviderSoft, Name: "soft", Port: 1, LinkLayer: "Ethernet", Active: true}), err
}

// zonedIfLinkLocal returns an address that can be listened on.
func zonedIfLinkLocal(address host.Address) netip.Addr {
	addr := address.Prefix.Addr()
	if addr.IsLinkLocalUnicast() {
		return addr.WithZone(address.Interface)
	}
	return addr
}
