// Package hosttest builds machines for tests. The trees are model-written, after
// the formats in Linux 6.12's source; none was copied from a real card.
package hosttest

import (
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"path"
	"strings"
	"testing/fstest"

	"github.com/verbena-rdma/verbena/internal/host"
)

// Where sysfs keeps devices and interfaces.
const (
	Devices    = "sys/class/infiniband/"
	Interfaces = "sys/class/net/"
)

// Files are contents by path, without the final newline.
type Files map[string]string

// A Tree is a machine under construction.
type Tree struct {
	Files fstest.MapFS
	addrs map[string][]netip.Prefix
}

// New returns a machine with the given parts, such as [InfiniBand].
func New(parts ...func(*Tree)) *Tree {
	t := &Tree{Files: fstest.MapFS{}, addrs: make(map[string][]netip.Prefix)}
	for _, add := range parts {
		add(t)
	}
	return t
}

// Machine returns a view that follows later changes.
func (t *Tree) Machine() host.Machine {
	return host.Machine{Files: t.Files, InterfaceAddrs: func(name string) []netip.Prefix { return t.addrs[name] }}
}

// Write adds or replaces files below dir.
func (t *Tree) Write(dir string, files Files) {
	for name, text := range files {
		t.Files[path.Join(dir, name)] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
}

// Link adds a symbolic link.
func (t *Tree) Link(name, target string) {
	t.Files[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
}

// Remove removes a file or a folder.
func (t *Tree) Remove(name string) {
	maps.DeleteFunc(t.Files, func(file string, _ *fstest.MapFile) bool { return strings.HasPrefix(file+"/", name+"/") })
}

// AddInterface adds a network interface with its IP addresses.
func (t *Tree) AddInterface(name string, files Files, prefixes ...string) {
	t.Write(Interfaces+name, files)
	t.addrs[name] = nil
	for _, prefix := range prefixes {
		t.addrs[name] = append(t.addrs[name], netip.MustParsePrefix(prefix))
	}
}

// SetGID fills a slot of a port's table. An empty type or interface is unreadable.
func (t *Tree) SetGID(port string, index int, gid, gidType, iface string) {
	raw := netip.MustParseAddr(gid).As16()
	groups := make([]string, 8)
	for i := range groups {
		groups[i] = fmt.Sprintf("%x", raw[2*i:2*i+2])
	}
	for dir, text := range map[string]string{"gids": strings.Join(groups, ":"), "gid_attrs/types": gidType, "gid_attrs/ndevs": iface} {
		if text != "" {
			t.Write(port, Files{fmt.Sprint(dir, "/", index): text})
		}
	}
}
