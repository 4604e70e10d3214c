package netdev

import (
	"net"
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestChoice(t *testing.T) {
	lo, routed := up(1, "lo", 65536, "127.0.0.1"), up(1, "lo", 65536, "127.0.0.1 192.0.2.7")
	eth0, eth1 := up(2, "eth0", 1500, "192.0.2.2"), up(3, "eth1", 1500, "192.0.2.3")
	for _, c := range []struct {
		choice     string
		interfaces []Interface
		want       string
	}{
		{"", []Interface{lo, eth0, eth1}, "[verbena_eth0 verbena_eth1]"},
		{"", []Interface{lo}, "[verbena_lo]"},
		{"", []Interface{routed}, "[verbena_lo_global]"},
		{"lo,eth1,lo,gone", []Interface{lo, eth0, eth1}, "[verbena_lo verbena_eth1]"},
		{"lo", []Interface{routed, eth0}, "[verbena_lo_global verbena_lo]"},
		{"*,verbena_lo", []Interface{lo, eth0}, "[verbena_eth0 verbena_lo]"},
	} {
		var names []string
		for _, d := range ParseChoice(c.choice).Among(new(Set).Update(c.interfaces)) {
			names = append(names, d.Name)
		}
		wantPrinted(t, "choice "+c.choice, names, c.want)
	}
}

func TestCheckSaysWhyAnInterfaceGivesNoDevice(t *testing.T) {
	unplugged := up(3, "unplugged", 1500, "192.0.2.3")
	unplugged.Flags &^= net.FlagRunning
	interfaces := []Interface{up(2, "eth0", 1500, "192.0.2.2"), unplugged, up(4, "bare", 1500, ""), up(5, "narrow", 300, "192.0.2.5")}
	expect.OK(t, Choice{"eth0", "verbena_eth0"}.Check(interfaces))
	for name, cause := range map[string]string{
		"unplugged": "is down", "verbena_bare": "bare has no IP address", "narrow": "300, is too small", "eth9": "no network interface", "": "no network interface",
	} {
		expect.ErrText(t, Choice{"eth0", name}.Check(interfaces), cause, "choose from eth0")
	}
	expect.ErrText(t, Choice{"unplugged"}.Check([]Interface{unplugged}), "ip link set")
}

func TestADeviceCarriesLoopbackOnlyOnceAsked(t *testing.T) {
	d := new(Set).Update([]Interface{up(2, "eth0", 1500, "192.0.2.2 fe80::2")})[0]
	gid, near, far := netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("192.0.2.9")
	wantPrinted(t, "at first", []any{d.Addrs(), d.Source(gid, near)}, "[[fe80::2%eth0 192.0.2.2] 192.0.2.2]")
	wantPrinted(t, "index", d.CarryLoopback(near), "1")
	wantPrinted(t, "addresses", d.Addrs(), "[fe80::2%eth0 192.0.2.2 127.0.0.1]")
	wantPrinted(t, "sources", []any{d.Source(gid, near), d.Source(gid, far)}, "[127.0.0.1 192.0.2.2]")
	wantPrinted(t, "GIDs", d.Port().GIDs, "[fe80::2 192.0.2.2]")
}
