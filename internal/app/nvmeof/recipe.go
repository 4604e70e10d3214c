package nvmeof

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
)

// Recipe returns the shell commands that connect a Linux machine to the target.
func (t *Target) Recipe() []string {
	addrs := []netip.Addr{t.Addr().Addr()}
	if addrs[0].IsUnspecified() {
		addrs = rankAddresses(localNetworks(addrs[0].Is4()), deviceAddresses(), t.opts.Allow.networks)
	}
	var hostNQN string
	if allow := t.opts.Allow; len(allow.names) == 1 && len(allow.networks) == 0 {
		hostNQN = allow.names[0]
	}
	return recipe(t.wire, addrs, t.Addr().Port(), t.NQN(), hostNQN)
}

func recipe(wire verbena.Wire, addrs []netip.Addr, port uint16, nqn, hostNQN string) []string {
	addr := addrs[0].WithZone("")
	connect := fmt.Sprintf("nvme connect -t rdma -a %v -s %d -n %s", addr, port, quote(nqn))
	if hostNQN != "" {
		connect += " -q " + quote(hostNQN)
	}
	addDevice := "rdma link | grep -q ACTIVE || rdma link add rxe0 type rxe"
	if wire == verbena.WireIWARP { // RNIC is the node type of every iWARP device
		addDevice = "grep -qs RNIC /sys/class/infiniband/*/node_type || rdma link add siw0 type siw"
	}
	lines := []string{
		fmt.Sprintf(`%s netdev "$(ip route get %v | sed -n 's/.* dev \([^ ]*\).*/\1/p')"`, addDevice, addr),
		"modprobe nvme-rdma",
		connect,
	}
	if len(addrs) > 1 {
		others := strings.Trim(fmt.Sprint(addrs[1:min(len(addrs), 9)]), "[]")
		lines = append(lines, "# other addresses of this machine: "+others)
	}
	return lines
}

func quote(name string) string {
	quoted, _ := syntax.Quote(name, syntax.LangPOSIX) // an NQN is printable
	return quoted
}

// rankAddresses puts first the address that a host most likely uses: one beside an
// allowed network, then one of an RDMA device, then one of IPv4.
func rankAddresses(local []netip.Prefix, ofDevices []netip.Addr, allowed []netip.Prefix) (addrs []netip.Addr) {
	merit := func(p netip.Prefix) (points int) {
		for _, has := range []bool{slices.ContainsFunc(allowed, p.Overlaps), slices.Contains(ofDevices, p.Addr()), p.Addr().Is4()} {
			if points *= 2; has {
				points++
			}
		}
		return points
	}
	slices.SortStableFunc(local, func(a, b netip.Prefix) int { return merit(b) - merit(a) })
	for _, p := range local {
		addrs = append(addrs, p.Addr())
	}
	if len(addrs) == 0 {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return addrs
}

func localNetworks(onlyIPv4 bool) (networks []netip.Prefix) {
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if p, err := netip.ParsePrefix(addr.String()); err == nil && p.Addr().IsGlobalUnicast() && (p.Addr().Is4() || !onlyIPv4) {
			networks = append(networks, p)
		}
	}
	return networks
}

func deviceAddresses() (addrs []netip.Addr) {
	for _, port := range (ibv.Provider{}).Ports() {
		addrs = append(addrs, port.Addrs...)
	}
	return addrs
}
