package ibv

import (
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Port is what the kernel says of a device's port, whether or not this process
// can use it.
type Port struct {
	Device    string
	Number    int
	Active    bool
	Hardware  bool // not rxe or siw
	Transport Transport
	Addrs     []netip.Addr // of its own interface, without those of VLANs on top
}

// A Transport is how a port carries RDMA.
type Transport uint8

// The transports.
const (
	RoCEv2 Transport = iota // and perhaps v1
	RoCEv1
	InfiniBand
	IWARP
	unreliable // EFA and usNIC, which have no reliable connections
)

func (p Port) String() string { return fmt.Sprintf("%s:%d", p.Device, p.Number) }

// Ports lists the machine's ports that have reliable connections. It loads no library,
// and on a machine without RDMA it costs one system call.
func (Provider) Ports() []Port {
	return slices.DeleteFunc(survey(), func(p Port) bool { return p.Transport == unreliable })
}

// Serving returns the port that carries the traffic of a local address, or for a wildcard,
// those that carry any. A device that does but cannot be used is an error.
func (Provider) Serving(local netip.Addr) ([]Port, error) {
	if local.IsUnspecified() {
		return servingAny()
	}
	if local.IsLoopback() {
		return nil, nil
	}
	name, err := nameServing(local)
	ports := Provider{}.Ports()
	if name != "" {
		return slices.DeleteFunc(ports, func(p Port) bool { return p.String() != name }), nil
	}
	// The libraries say the same of a device that they cannot open as of none.
	for _, p := range ports {
		if slices.Contains(p.Addrs, local) {
			if err = cmp.Or(checkUsable(p.Device), err); err != nil {
				return []Port{p}, fmt.Errorf("%v is an address of %v: %w", local, p, err)
			}
		}
	}
	return nil, nil
}

// servingAny returns an error only if no port can be used.
func servingAny() (all []Port, first error) {
	usable := false
	for _, local := range machineAddrs() {
		ports, err := Provider{}.Serving(local.Addr())
		all, first, usable = append(all, ports...), cmp.Or(first, err), usable || len(ports) > 0 && err == nil
	}
	if usable {
		return all, nil
	}
	return all, first
}

// survey runs on every dial, so unlike package host it reads a few files for each
// port, and not its table of up to a thousand GIDs.
func survey() []Port { return readPorts(deviceClass, interfaceAddrs) }

var deviceClass = systemFolder("/sys/class/infiniband")

func readPorts(class fs.FS, addrsOf func(iface string) []netip.Addr) (ports []Port) {
	for _, device := range list(class, ".") {
		_, noBus := fs.Stat(class, path.Join(device, "device"))
		for _, name := range list(class, device, "ports") {
			number, err := strconv.Atoi(name)
			if err != nil {
				continue
			}
			ports = append(ports, Port{
				Device: device, Number: number,
				Active:    strings.HasSuffix(attribute(class, device, "ports", name, "state"), ": ACTIVE"),
				Hardware:  noBus == nil && attribute(class, device, "parent") == "",
				Transport: transportOf(class, device, name),
				Addrs:     addrsOf(interfaceOf(class, device, number)),
			})
		}
	}
	return ports
}

// transportOf relies on the first two GIDs of a RoCE port being its default one, in each version that it has.
func transportOf(class fs.FS, device, port string) Transport {
	gidType := func(index string) string { return attribute(class, device, "ports", port, "gid_attrs/types", index) }
	switch _, node, _ := strings.Cut(attribute(class, device, "node_type"), ": "); {
	case node == "RNIC":
		return IWARP
	case node != "CA" && node != "":
		return unreliable
	case attribute(class, device, "ports", port, "link_layer") == "InfiniBand":
		return InfiniBand
	case gidType("0") == "IB/RoCE v1" && gidType("1") != "RoCE v2":
		return RoCEv1
	}
	return RoCEv2
}

// interfaceOf returns the name of a port's network interface, if it has one.
func interfaceOf(class fs.FS, device string, port int) string {
	if name := attribute(class, device, "ports", strconv.Itoa(port), "gid_attrs/ndevs/0"); name != "" {
		return name
	}
	for _, name := range list(class, device, "device/net") { // IPoIB
		if attribute(class, device, "device/net", name, "dev_port") == strconv.Itoa(port-1) {
			return name
		}
	}
	return ""
}

func list(root fs.FS, dir ...string) (names []string) {
	entries, _ := fs.ReadDir(root, path.Join(dir...))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func attribute(root fs.FS, file ...string) string {
	text, _ := fs.ReadFile(root, path.Join(file...))
	return strings.TrimSpace(string(text))
}

func interfaceAddrs(name string) (addrs []netip.Addr) {
	iface, err := net.InterfaceByName(name)
	if err != nil {
		return nil
	}
	assigned, _ := iface.Addrs()
	for _, prefix := range routable(assigned) {
		addrs = append(addrs, prefix.Addr())
	}
	return addrs
}

// machineAddrs returns every routable address of this machine, with its subnet.
func machineAddrs() []netip.Prefix {
	assigned, _ := net.InterfaceAddrs()
	return routable(assigned)
}

func routable(assigned []net.Addr) (prefixes []netip.Prefix) {
	for _, addr := range assigned {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}
