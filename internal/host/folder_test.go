package host_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/host/hosttest"
)

// guardedFS lets a test watch or refuse each Open.
type guardedFS struct {
	fstest.MapFS
	guard func(name string) error
}

func (g guardedFS) Open(name string) (fs.File, error) {
	if err := g.guard(name); err != nil {
		return nil, err
	}
	return g.MapFS.Open(name)
}

func TestOddFilesAreUnknown(t *testing.T) {
	for name, odd := range map[string]fstest.MapFile{
		"empty":  {},
		"huge":   {Data: []byte("1" + strings.Repeat(" ", 1<<20))},
		"folder": {Mode: fs.ModeDir},
		"pipe":   {Mode: fs.ModeNamedPipe, Data: []byte("1")},
	} {
		t.Run(name, func(t *testing.T) {
			tree := hosttest.New(hosttest.InfiniBand, hosttest.IPoIB)
			for file := range tree.Files {
				tree.Files[file] = &odd
			}
			wantEqual(t, onlyDevice(t, tree), host.Device{Name: "mlx5_0", Ports: []host.Port{{Number: 1}}})
		})
	}
}

func TestOddValuesAreUnknown(t *testing.T) {
	tree := hosttest.New(hosttest.InfiniBand)
	tree.Write(hosttest.InfiniBandPort, hosttest.Files{
		"state": "9: UNKNOWN", "phys_state": "4: ACTIVE", "rate": "NaN Gb/sec (4X EDR)", "lid": "26", "sm_lid": "0x-1",
		"gids/0": "192.0.2.1", "gids/1": "fe80::1%eth0", "gids/02": "fe80::2", "../one/state": "4: ACTIVE",
	})
	tree.Write(hosttest.Devices+"mlx5_0", hosttest.Files{
		"node_guid": "0c42", "device/current_link_width": "255", "device/max_link_speed": "Unknown", "device/numa_node": "-1",
	})
	device := onlyDevice(t, tree)
	wantEqual(t, device.NodeGUID, "")
	wantEqual(t, device.PCI, &host.PCI{Address: "0000:3b:00.0"})
	wantEqual(t, device.Ports, []host.Port{{Number: 1, LinkLayer: host.LinkInfiniBand, Protocol: host.ProtocolInfiniBand}})
}

func TestInterfaceNameIsNotAPath(t *testing.T) {
	tree := hosttest.New(hosttest.Rxe)
	tree.Write(hosttest.RxePort, hosttest.Files{"gid_attrs/ndevs/0": "../net/eth0", "../../parent": ".."})
	wantEqual(t, onlyDevice(t, tree).Ports[0].Interface, "")
}

func TestUnreadableFiles(t *testing.T) {
	refusing := func(part string) host.Machine {
		return host.Machine{Files: guardedFS{hosttest.New(hosttest.Rxe).Files, func(name string) error {
			if strings.Contains(name, part) {
				return fs.ErrPermission
			}
			return nil
		}}}
	}
	if _, err := refusing("infiniband").Devices(); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("an unreadable list gave %v, so it would pass for an empty one", err)
	}
	devices, err := refusing("gid_attrs").Devices()
	wantEqual(t, err, nil)
	wantEqual(t, devices[0].Ports[0].GIDs[1], gid(1, "::ffff:192.0.2.9", 0, ""))
	wantEqual(t, devices[0].Ports[0].Interface, "eth0")
}

func TestEmptyGIDSlotCostsOneFile(t *testing.T) {
	opened := 0
	machine := host.Machine{Files: guardedFS{hosttest.New(hosttest.RoCE).Files, func(string) error { opened++; return nil }}}
	if _, err := machine.Devices(); err != nil || opened > 255+50 {
		t.Errorf("opened %d files for a table of 255, with error %v", opened, err)
	}
}
