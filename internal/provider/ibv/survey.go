package ibv

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Port is what the kernel says of a device's port, whether or not this process
// can use it.
type Port struct {
	Device   string
	Number   int
	Active   bool
	Hardware bool // not rxe or siw
	IWARP    bool
	Addrs    []netip.Addr // of its own interface, without those of VLANs on top
}

func (p Port) String() string { return fmt.Sprintf("%s:%d", p.Device, p.Number) }

// Ports lists the machine's ports. It loads no library, and on a machine without
// RDMA it costs one system call.
func (Provider) Ports() []Port { return survey() }

// Serves reports whether a device carries the traffic of a local address, or for
// a wildcard, of any. A device that does but cannot be used is an error.
func (Provider) Serves(local netip.Addr) (bool, error) {
	if local.IsUnspecified() {
		return servesAny()
	}
	if local.IsLoopback() {
		return false, nil
	}
	ok, err := served(local)
	if ok {
		return true, nil
	}
	// The libraries say the same of a device that they cannot open as of none.
	for _, p := range survey() {
		if slices.Contains(p.Addrs, local) {
			if unusable := checkUsable(p.Device); unusable != nil {
				err = unusable
			}
			if err != nil {
				return false, fmt.Errorf("%v is an address of %v: %w", local, p, err)
			}
		}
	}
	return false, nil
}

func servesAny() (ok bool, first error) {
	for _, local := range machineAddrs() {
		ok, err := Provider{}.Serves(local.Addr())
		if ok {
			return true, nil
		}
		if first == nil {
			first = err
		}
	}
	return false, first
}

// survey runs on every dial, so unlike package host it reads a few files for each
// port, and not its table of up to a thousand GIDs.
func survey() []Port { return readPorts(deviceClass, interfaceAddrs) }

var deviceClass = os.DirFS("/sys/class/infiniband")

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
				Active:   strings.HasSuffix(attribute(class, device, "ports", name, "state"), ": ACTIVE"),
				Hardware: noBus == nil && attribute(class, device, "parent") == "",
				IWARP:    strings.HasSuffix(attribute(class, device, "node_type"), ": RNIC"),
				Addrs:    addrsOf(interfaceOf(class, device, number)),
			})
		}
	}
	return ports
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
