package host_test

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

func onlyDevice(t *testing.T, tree *hosttest.Tree) host.Device {
	t.Helper()
	devices, err := tree.Machine().Devices()
	if err != nil || len(devices) != 1 {
		t.Fatalf("got %d devices and error %v, want one device", len(devices), err)
	}
	return devices[0]
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		gotText, _ := json.Marshal(got) // unlike %v, it follows pointers
		wantText, _ := json.Marshal(want)
		t.Errorf("\n got %s\nwant %s", gotText, wantText)
	}
}

func address(prefix, iface string) host.Address {
	return host.Address{Prefix: netip.MustParsePrefix(prefix), Interface: iface}
}

func gid(index int, addr string, version int, iface string) host.GID {
	return host.GID{Index: index, Addr: netip.MustParseAddr(addr), RoCEVersion: version, Interface: iface}
}

func TestInfiniBandWithoutIPoIB(t *testing.T) {
	link := host.PCIeLink{Generation: 3, Width: 16}
	wantEqual(t, onlyDevice(t, hosttest.New(hosttest.InfiniBand)), host.Device{
		Name: "mlx5_0", Driver: "mlx5_core", Model: "MT4119", Board: "MT_0000000010",
		Firmware: "16.35.2000", NodeGUID: "0c42:a103:0065:1b2c",
		PCI: &host.PCI{Address: "0000:3b:00.0", NUMANode: new(0), Link: link, MaxLink: link},
		Ports: []host.Port{{
			Number: 1, State: host.StateActive, PhysicalState: host.PhysicalLinkUp,
			LinkLayer: host.LinkInfiniBand, Protocol: host.ProtocolInfiniBand,
			Gbps: 100, Lanes: "4X EDR", LID: new(26), SMLID: new(1),
			GIDs: []host.GID{gid(0, "fe80::c42:a103:65:1b2c", 0, "")},
		}},
	})
}

func TestIPoIB(t *testing.T) {
	tree := hosttest.New(hosttest.InfiniBand, hosttest.IPoIB)
	port := onlyDevice(t, tree).Ports[0]
	wantEqual(t, port.Interface, "ib0")
	wantEqual(t, port.Addresses, []host.Address{address("192.0.2.1/24", "ib0"), address("203.0.113.1/24", "ceph")})
	wantEqual(t, port.MTU, 0) // IPoIB's is that of its broadcast group, not the port's

	tree.Remove(hosttest.Interfaces + "ib0")
	wantEqual(t, onlyDevice(t, tree).Ports[0].Interface, "ceph")

	wantEqual(t, onlyDevice(t, hosttest.New(hosttest.Unplugged, hosttest.IPoIB)).Ports[0].Interface, "")
}

func TestRoCEWithVLAN(t *testing.T) {
	const iface, linkLocal = "enp175s0f0np0", "fe80::bace:f6ff:fe12:3456"
	device := onlyDevice(t, hosttest.New(hosttest.RoCE))
	wantEqual(t, device.PCI.Degraded(), true)
	wantEqual(t, device.Ports, []host.Port{{
		Number: 1, State: host.StateActive, PhysicalState: host.PhysicalLinkUp,
		LinkLayer: host.LinkEthernet, Protocol: host.ProtocolRoCE, Gbps: 100, MTU: 4096, Interface: iface,
		Addresses: []host.Address{
			address("198.51.100.1/24", iface), address(linkLocal+"/64", iface), address("2001:db8:100::1/64", "vlan100"),
		},
		GIDs: []host.GID{
			gid(0, linkLocal, 1, iface), gid(1, linkLocal, 2, iface),
			gid(2, "::ffff:198.51.100.1", 1, iface), gid(3, "::ffff:198.51.100.1", 2, iface),
			gid(200, "2001:db8:100::1", 1, "vlan100"), gid(201, "2001:db8:100::1", 2, "vlan100"),
		},
	}})
}

func TestIWARP(t *testing.T) {
	device := onlyDevice(t, hosttest.New(hosttest.IWARP))
	wantEqual(t, device.PCI.NUMANode, nil)
	wantEqual(t, device.Ports, []host.Port{{
		Number: 1, State: host.StateActive, PhysicalState: host.PhysicalLinkUp,
		LinkLayer: host.LinkEthernet, Protocol: host.ProtocolIWARP, Gbps: 25, MTU: 4096, Interface: "ens2f4",
		Addresses: []host.Address{address("198.51.100.130/25", "ens2f4")},
		GIDs:      []host.GID{gid(0, "7:4304:5a10::", 0, "ens2f4")},
	}, {
		Number: 2, State: host.StateDown, PhysicalState: host.PhysicalDisabled,
		LinkLayer: host.LinkEthernet, Protocol: host.ProtocolIWARP, MTU: 1024, Interface: "ens2f4d1",
	}})
}

func TestDownPortHasNoRate(t *testing.T) {
	device := onlyDevice(t, hosttest.New(hosttest.Unplugged))
	wantEqual(t, device.PCI.Link, host.PCIeLink{Generation: 3, Width: 8})
	wantEqual(t, device.Ports, []host.Port{{
		Number: 1, State: host.StateDown, PhysicalState: host.PhysicalPolling,
		LinkLayer: host.LinkInfiniBand, Protocol: host.ProtocolInfiniBand, LID: new(0), SMLID: new(0),
		GIDs: []host.GID{gid(0, "fe80::2:c903:a1:b2c1", 0, "")},
	}})
}

func TestRxeHasItsInterfacesRate(t *testing.T) {
	tree := hosttest.New(hosttest.Rxe)
	device := onlyDevice(t, tree)
	wantEqual(t, device.Driver, "rdma_rxe")
	wantEqual(t, device.PCI, nil)
	wantEqual(t, device.Ports[0].Gbps, 0)

	tree.Write(hosttest.Interfaces+"eth0", hosttest.Files{"speed": "1000"})
	wantEqual(t, onlyDevice(t, tree).Ports[0].Gbps, 1)
}

func TestMTULeavesRoomForHeaders(t *testing.T) {
	for _, c := range []struct {
		interfaceMTU string
		roce, rxe    int
	}{
		{"68", 0, 0},
		{"1500", 1024, 1024},
		{"4175", 2048, 2048},
		{"4176", 2048, 4096},
		{"4191", 2048, 4096},
		{"4192", 4096, 4096},
		{"65536", 4096, 4096},
		{"jumbo", 0, 0},
	} {
		roce, rxe := hosttest.New(hosttest.RoCE), hosttest.New(hosttest.Rxe)
		roce.Write(hosttest.Interfaces+"enp175s0f0np0", hosttest.Files{"mtu": c.interfaceMTU})
		rxe.Write(hosttest.Interfaces+"eth0", hosttest.Files{"mtu": c.interfaceMTU})
		if a, b := onlyDevice(t, roce).Ports[0].MTU, onlyDevice(t, rxe).Ports[0].MTU; a != c.roce || b != c.rxe {
			t.Errorf("interface MTU %s: RoCE %d and rxe %d, want %d and %d", c.interfaceMTU, a, b, c.roce, c.rxe)
		}
	}
}

func TestContainersOwnEth0IsNotThePorts(t *testing.T) {
	tree := hosttest.New(hosttest.Rxe)
	tree.AddInterface("eth0", hosttest.Files{"address": "02:42:ac:11:00:02", "mtu": "1450"}, "203.0.113.2/24")
	if port := onlyDevice(t, tree).Ports[0]; port.Interface != "" || port.MTU != 0 || port.Addresses != nil {
		t.Errorf("got %+v, want no interface, MTU or addresses", port)
	}
}

func TestVirtualFunctionHasItsCardsLink(t *testing.T) {
	tree := hosttest.New(hosttest.InfiniBand)
	const function = hosttest.Devices + "mlx5_0/device"
	tree.Write(function, hosttest.Files{"current_link_speed": "Unknown", "current_link_width": "0"})
	wantEqual(t, onlyDevice(t, tree).PCI.Degraded(), false)

	tree.Write("sys/card", hosttest.Files{"current_link_speed": "32.0 GT/s PCIe", "current_link_width": "16"})
	tree.Link(function+"/physfn", "../../../../card")
	wantEqual(t, onlyDevice(t, tree).PCI.Link, host.PCIeLink{Generation: 5, Width: 16})
}

func TestDevicesAreLinksInNumericOrder(t *testing.T) {
	tree := hosttest.New()
	tree.Write("sys/devices/card", hosttest.Files{"ports/1/state": "4: ACTIVE"})
	want := []string{"mlx4_3", "mlx5_2", "mlx5_10"}
	for _, name := range want {
		tree.Link(hosttest.Devices+name, "../../devices/card")
	}
	tree.Link(hosttest.Devices+"removed", "../../devices/removed")
	tree.Write(hosttest.Devices, hosttest.Files{"stray": "a file"})
	devices, err := tree.Machine().Devices()
	if err != nil || !slices.EqualFunc(devices, want, func(d host.Device, name string) bool {
		return d.Name == name && d.Ports[0].State == host.StateActive
	}) {
		t.Errorf("got %v, %v; want %v", devices, err, want)
	}
}

func TestNoRDMAIsNoError(t *testing.T) {
	for _, machine := range []host.Machine{{}, hosttest.New().Machine()} {
		if devices, err := machine.Devices(); devices != nil || err != nil {
			t.Errorf("got %v, %v", devices, err)
		}
	}
}

func TestSavedTreeGetsNoLiveAddresses(t *testing.T) {
	tree := hosttest.New(hosttest.Rxe)
	tree.Write(hosttest.RxePort, hosttest.Files{"gid_attrs/ndevs/0": "lo"})
	devices, _ := host.Machine{Files: tree.Files}.Devices()
	wantEqual(t, devices[0].Ports[0].Addresses, nil)
}
