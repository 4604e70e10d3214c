package host_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

// FuzzFiles puts the input in every file of one name, so it reaches each parser.
func FuzzFiles(f *testing.F) {
	files := []string{
		"state", "phys_state", "link_layer", "rate", "lid", "node_type", "node_guid", "parent", "uevent", "numa_node",
		"current_link_speed", "current_link_width", "gids/0", "types/0", "ndevs/0", "address", "mtu", "speed",
		"dev_port", "port_xmit_data", "symbol_error",
	}
	newTree := func() *hosttest.Tree {
		return hosttest.New(hosttest.InfiniBand, hosttest.IPoIB, hosttest.IWARP, hosttest.Rxe)
	}
	for path, file := range newTree().Files {
		if i := slices.IndexFunc(files, func(name string) bool { return strings.HasSuffix(path, "/"+name) }); i >= 0 {
			f.Add(uint8(i), file.Data)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		tree := newTree()
		for path := range tree.Files {
			if strings.HasSuffix(path, "/"+files[int(which)%len(files)]) {
				tree.Files[path] = &fstest.MapFile{Data: data}
			}
		}
		devices, err := tree.Machine().Devices()
		if _, counterErr := tree.Machine().Counters(); err != nil || counterErr != nil || len(devices) != 3 {
			t.Fatalf("got %d devices of 3, with errors %v and %v", len(devices), err, counterErr)
		}
		for _, device := range devices {
			for _, port := range device.Ports {
				if !plausible(port) {
					t.Errorf("%s: %+v", device.Name, port)
				}
			}
		}
	})
}

func plausible(port host.Port) bool {
	return port.Gbps >= 0 && !math.IsInf(port.Gbps, 0) &&
		slices.Contains([]int{0, 256, 512, 1024, 2048, 4096}, port.MTU) &&
		!strings.Contains(port.Interface, "/") &&
		!slices.ContainsFunc(port.GIDs, func(gid host.GID) bool { return !gid.Addr.Is6() || gid.Addr.IsUnspecified() })
}
