package ibv

import (
	"io/fs"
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
		"mlx4_0/ports/1/link_layer":        "InfiniBand",
		"mlx4_0/ports/2/gid_attrs/types/0": "IB/RoCE v1",
		"mlx4_0/ports/2/gid_attrs/types/1": "IB/RoCE v1",
		"mlx5_0/node_type":                 "1: CA",
		"mlx5_0/ports/1/gid_attrs/types/0": "IB/RoCE v1",
		"mlx5_0/ports/1/gid_attrs/types/1": "RoCE v2",
		"rdmap0/node_type":                 "7: unspecified",
		"rdmap0/ports/1/state":             "4: ACTIVE",
		"rdmap0/device/vendor":             "0x1d0f",
		"siw0/node_type":                   "4: RNIC",
		"siw0/ports/1/state":               "4: ACTIVE",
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
		{Device: "mlx4_0", Number: 1, Hardware: true, Transport: InfiniBand},
		{Device: "mlx4_0", Number: 2, Hardware: true, Active: true, Addrs: addrs["ib1"], Transport: RoCEv1},
		{Device: "mlx5_0", Number: 1, Hardware: true, Active: true, Addrs: addrs["eth1"]},
		{Device: "rdmap0", Number: 1, Hardware: true, Active: true, Transport: unreliable},
		{Device: "rxe0", Number: 1, Addrs: addrs["eth0"]},
		{Device: "siw0", Number: 1, Active: true, Transport: IWARP},
	}
	if got := readPorts(class, func(name string) []netip.Addr { return addrs[name] }); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}

	defer func(class fs.FS) { deviceClass = class }(deviceClass)
	deviceClass = class
	if got := (Provider{}).Ports(); len(got) != len(want)-1 {
		t.Errorf("got %v, want all but the EFA device, which no advice should name", got)
	}
}
