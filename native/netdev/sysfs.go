package netdev

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Where a device's folders are found. The roots in front/sysfs/view.c must cover these.
const (
	DeviceClass = "/sys/class/infiniband/"
	VerbsClass  = "/sys/class/infiniband_verbs/"
	nodeFolder  = "/dev/infiniband/"
	parents     = "/sys/devices/virtual/verbena/"
)

// Sysfs returns the files that Linux would have for the devices, one a line: a path, a tab,
// a kind, and text. The kind is d for a folder, f for a file that holds the text and a
// newline, and l for a link to the text. No interface's name has white space.
func Sysfs(devices []*Device, machine fs.FS) string {
	t := tree{folders: map[string]bool{"/dev": true, "/sys/class": true, "/sys/devices/virtual": true}}
	for _, root := range []string{DeviceClass, VerbsClass, nodeFolder, parents} {
		t.folder(path.Clean(root))
	}
	for _, d := range devices {
		t.device(d, machine)
	}
	return t.lines.String()
}

type tree struct {
	lines   strings.Builder
	folders map[string]bool
}

func (t *tree) add(name string, kind byte, text string) {
	t.folder(path.Dir(name))
	fmt.Fprintf(&t.lines, "%s\t%c%s\n", name, kind, text)
}

func (t *tree) folder(name string) {
	if !t.folders[name] {
		t.folders[name] = true
		t.add(name, 'd', "")
	}
}

func (t *tree) file(name, text string)   { t.add(name, 'f', text) }
func (t *tree) link(name, target string) { t.add(name, 'l', target) }

// device follows Linux's drivers/infiniband/core/sysfs.c.
//
// Like a card, it lies two folders below its parent, where NCCL and Mooncake look for its
// NUMA node. The parent is not the NIC, as UCX would take its PCI IDs for an RDMA card's.
func (t *tree) device(d *Device, machine fs.FS) {
	parent := parents + d.Name
	t.file(parent+"/numa_node", cmp.Or(d.interfaceAttribute(machine, "device/numa_node"), "-1"))
	for _, name := range []string{"local_cpus", "local_cpulist"} {
		if cpus := d.interfaceAttribute(machine, "device/"+name); cpus != "" {
			t.file(parent+"/"+name, cpus)
		}
	}

	own, verbs := parent+"/infiniband/"+d.Name, parent+"/infiniband_verbs/"+d.Name
	for _, folder := range [][2]string{{DeviceClass, own}, {VerbsClass, verbs}} {
		t.link(folder[0]+d.Name, "../.."+strings.TrimPrefix(folder[1], "/sys"))
		t.link(folder[1]+"/device", "../../../"+d.Name)
	}
	t.file(verbs+"/ibdev", d.Name)
	// UCX and Mooncake skip a device without a character device that they may read and write.
	t.link(nodeFolder+d.Name, "/dev/null")

	t.file(own+"/node_type", "1: CA")
	t.file(own+"/node_desc", "Verbena on "+d.Interface)
	t.file(own+"/node_guid", inGroups(d.GUID[:]))
	t.file(own+"/sys_image_guid", inGroups(d.GUID[:]))
	t.file(own+"/fw_ver", FirmwareVersion)
	t.file(own+"/hca_type", "Verbena")
	t.file(own+"/parent", d.Interface) // as on rxe, and on no card
	t.port(own+"/ports/1/", d, d.Rate(machine))
}

func (t *tree) port(folder string, d *Device, rate Rate) {
	port, state, physical := d.Port(), "1: DOWN", "3: Disabled"
	if port.Active {
		state, physical = "4: ACTIVE", "5: LinkUp"
	}
	t.file(folder+"state", state)
	t.file(folder+"phys_state", physical)
	t.file(folder+"rate", rate.String())
	t.file(folder+"link_layer", "Ethernet")
	t.file(folder+"cap_mask", fmt.Sprintf("0x%08x", PortCapabilities))
	t.file(folder+"lid", "0x0")
	t.file(folder+"lid_mask_count", "0")
	t.file(folder+"sm_lid", "0x0")
	t.file(folder+"sm_sl", "0")
	t.file(folder+"pkeys/0", "0xffff")
	for index, gid := range port.Table() {
		raw := gid.As16() // an empty entry reads as zeros, and has no attributes to read
		t.file(fmt.Sprint(folder, "gids/", index), inGroups(raw[:]))
		if gid.IsValid() {
			t.file(fmt.Sprint(folder, "gid_attrs/types/", index), "RoCE v2")
			t.file(fmt.Sprint(folder, "gid_attrs/ndevs/", index), d.Interface)
		}
	}
}

// inGroups prints a GID or a GUID, with a colon after every two bytes.
func inGroups(raw []byte) string {
	groups := make([]string, len(raw)/2)
	for i := range groups {
		groups[i] = hex.EncodeToString(raw[2*i : 2*i+2])
	}
	return strings.Join(groups, ":")
}
