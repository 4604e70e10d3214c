package host

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestInterfaceGbps(t *testing.T) {
	files := fstest.MapFS{}
	for path, text := range map[string]string{
		"eth0/speed": "2500\n", "eth0/ifindex": "2", "eth0/device/vendor": "",
		"virtio/speed": "-1\n", "virtio/ifindex": "2", "virtio/device/vendor": "",
		"vlan/speed": "1000\n", "vlan/ifindex": "2", "vlan/uevent": "DEVTYPE=vlan\n",
		"veth/speed": "10000\n", "veth/ifindex": "2",
		"namesake/speed": "1000\n", "namesake/ifindex": "9", "namesake/device/vendor": "",
	} {
		files["sys/class/net/"+path] = &fstest.MapFile{Data: []byte(text)}
	}
	for name, want := range map[string]float64{"eth0": 2.5, "vlan": 1, "virtio": 0, "veth": 0, "namesake": 0, "absent": 0} {
		if got := (Machine{Files: files}).InterfaceGbps(name, 2); got != want {
			t.Errorf("%s: %v Gb/s, want %v", name, got, want)
		}
	}
}

func TestDataGbps(t *testing.T) {
	for lanes, rates := range map[string][2]float64{"4X QDR": {40, 32}, "4X FDR": {56, 54.55}, "4X EDR": {100, 100}, "": {25, 25}} {
		if got := (Port{Lanes: lanes, Gbps: rates[0]}).DataGbps(); math.Abs(got-rates[1]) > 0.01 {
			t.Errorf("%q: %v Gb/s, want %v", lanes, got, rates[1])
		}
	}
}
