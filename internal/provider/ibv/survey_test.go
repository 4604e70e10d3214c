package ibv

import (
	"net/netip"
	"reflect"
	"testing"
	"testing/fstest"
)

func TestReadPorts(t *testing.T) {
	class := make(fstest.MapFS)
	for name, text := range map[string]string{
		"mlx4_0/ports/1/state":             "2: INIT",
		"mlx4_0/ports/2/state":             "4: ACTIVE",
		"mlx4_0/device/net/ib1/dev_port":   "1",
		"mlx5_0/ports/1/state":             "4: ACTIVE",
		"mlx5_0/ports/1/gid_attrs/ndevs/0": "eth1",
		"mlx5_0/device/vendor":             "0x15b3",
		"rxe0/ports/1/state":               "1: DOWN",
		"rxe0/ports/1/gid_attrs/ndevs/0":   "eth0",
		"rxe0/parent":                      "eth0",
		"rxe0/device/vendor":               "0x8086",
	} {
		class[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	addrs := map[string][]netip.Addr{
		"eth0": {netip.MustParseAddr("192.0.2.1")},
		"eth1": {netip.MustParseAddr("198.51.100.1")},
		"ib1":  {netip.MustParseAddr("203.0.113.1")},
	}
	want := []Port{
		{Device: "mlx4_0", Number: 1, Hardware: true},
		{Device: "mlx4_0", Number: 2, Hardware: true, Active: true, Addrs: addrs["ib1"]},
		{Device: "mlx5_0", Number: 1, Hardware: true, Active: true, Addrs: addrs["eth1"]},
		{Device: "rxe0", Number: 1, Addrs: addrs["eth0"]},
	}
	if got := readPorts(class, func(name string) []netip.Addr { return addrs[name] }); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}
