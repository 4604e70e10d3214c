package netdev

import (
	"path"
	"strings"
	"testing"
	"testing/fstest"
)

func eth0With(index, file, text string) fstest.MapFS {
	return fstest.MapFS{"eth0/ifindex": {Data: []byte(index + "\n")}, "eth0/" + file: {Data: []byte(text + "\n")}}
}

func TestRate(t *testing.T) {
	d := new(Set).Update([]Interface{up(2, "eth0", 1500, "192.0.2.1")})[0]
	for speed, want := range map[string]string{
		"1000": "2.5 Gb/sec (1X SDR)", "25000": "25 Gb/sec (1X EDR)", "30000": "40 Gb/sec (4X QDR)",
		"1600000": "800 Gb/sec (8X NDR)", "-1": "10 Gb/sec (1X QDR)", "": "10 Gb/sec (1X QDR)",
	} {
		wantPrinted(t, "speed "+speed, d.Rate(eth0With("2", "speed", speed)), want)
	}
	wantPrinted(t, "a namesake's speed", d.Rate(eth0With("7", "speed", "25000")), "10 Gb/sec (1X QDR)")

	// The codes, as ibv_devinfo reads them.
	lanes := map[uint8]int{1: 1, 2: 4, 4: 8, 16: 2}
	laneMbps := map[uint8]int{1: 2500, 2: 5000, 4: 10_000, 32: 25_000, 64: 50_000, 128: 100_000}
	for _, r := range rates {
		if got := lanes[r.Width] * laneMbps[r.Speed]; got != r.mbps {
			t.Errorf("the codes of %v give %d Mb/s", r, got)
		}
	}
}

func TestSysfs(t *testing.T) {
	var set Set
	set.Update([]Interface{up(2, "eth0", 1500, "192.0.2.1 fe80::1")})
	devices := set.Update([]Interface{up(2, "eth0", 1500, "192.0.2.1")})
	files := map[string]string{"/dev": "d", "/sys/class": "d", "/sys/devices/virtual": "d"}
	for line := range strings.Lines(Sysfs(devices, eth0With("2", "device/numa_node", "1"))) {
		name, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if files[name] != "" || files[path.Dir(name)] != "d" {
			t.Errorf("%s comes twice, or is in no folder", name)
		}
		files[name] = text
	}
	follow := func(link string) string { return path.Join(path.Dir(link), strings.TrimPrefix(files[link], "l")) }
	own := follow(DeviceClass + "verbena_eth0")
	for name, want := range map[string]string{
		own + "/ports/1/gids/1":                      "f0000:0000:0000:0000:0000:ffff:c000:0201",
		own + "/ports/1/gid_attrs/types/1":           "fRoCE v2",
		own + "/ports/1/gid_attrs/ndevs/1":           "feth0",
		own + "/ports/1/gids/0":                      "f0000:0000:0000:0000:0000:0000:0000:0000",
		own + "/ports/1/gid_attrs/types/0":           "",
		follow(own+"/device") + "/numa_node":         "f1",
		path.Join(own, "../../numa_node"):            "f1",
		follow(VerbsClass+"verbena_eth0") + "/ibdev": "fverbena_eth0",
	} {
		wantPrinted(t, name, files[name], want)
	}
}
