package verbena

import (
	"net/netip"
	"reflect"
	"testing"

	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

func TestDevicesListsPortsAndThenSoft(t *testing.T) {
	got, err := devicesOf(hosttest.New(hosttest.InfiniBand, hosttest.RoCE, hosttest.IWARP).Machine())
	ip := netip.MustParseAddr
	want := []Device{
		{ProviderVerbs, "cxgb4_0", 1, "Ethernet", true, []netip.Addr{ip("198.51.100.130")}},
		{ProviderVerbs, "cxgb4_0", 2, "Ethernet", false, nil},
		{ProviderVerbs, "mlx5_0", 1, "InfiniBand", true, nil},
		{ProviderVerbs, "mlx5_1", 1, "Ethernet", true, []netip.Addr{
			ip("198.51.100.1"), ip("fe80::bace:f6ff:fe12:3456%enp175s0f0np0"), ip("2001:db8:100::1"),
		}},
		{ProviderSoft, "soft", 1, "Ethernet", true, nil},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("error %v\n got %v\nwant %v", err, got, want)
	}
}

func TestDevicesAlwaysHasSoft(t *testing.T) {
	broken := hosttest.New()
	broken.Write("sys/class", hosttest.Files{"infiniband": "not a folder"})
	if devices, err := devicesOf(broken.Machine()); err == nil || len(devices) != 1 {
		t.Errorf("got %v, %v; want the soft device and an error", devices, err)
	}
	if devices, _ := Devices(); devices[len(devices)-1].Name != "soft" {
		t.Errorf("this machine has %v", devices)
	}
}
