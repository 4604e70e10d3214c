package serve

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// Networks are address ranges. A *Networks is a command-line flag that may be repeated.
type Networks []netip.Prefix

// Set adds networks or single addresses, separated by commas.
func (n *Networks) Set(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		network, err := parseNetwork(strings.TrimSpace(field))
		if err != nil {
			return err
		}
		*n = append(*n, network)
	}
	return nil
}

func (n *Networks) String() string {
	texts := make([]string, len(*n))
	for i, network := range *n {
		texts[i] = network.String()
	}
	return strings.Join(texts, ",")
}

// Type names the flag's argument in help.
func (*Networks) Type() string { return "CIDR" }

func (n *Networks) contains(addr netip.Addr) bool {
	return slices.ContainsFunc(*n, func(network netip.Prefix) bool { return network.Contains(addr) })
}

func parseNetwork(text string) (netip.Prefix, error) {
	network, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && !strings.Contains(text, "/") {
		network, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not a network like 203.0.113.0/24 or 2001:db8::/32, or an IP address", text)
	}
	network = network.Masked()
	if addr := network.Addr(); addr.Is4In6() { // clients are compared in their IPv4 form
		network = netip.PrefixFrom(addr.Unmap(), network.Bits()-96)
	}
	return network, nil
}

// linksLifetime lets the server follow a change of address, and keeps a flood of
// strangers from costing a system call each.
const linksLifetime = time.Second

// A gate decides which addresses are served. RoCE has no authentication, so by
// default that is only those nearby.
type gate struct {
	allowed   Networks
	findLinks func() Networks

	mu      sync.Mutex
	links   Networks
	expires time.Time
}

func (g *gate) check(addr netip.Addr) error {
	addr = addr.Unmap().WithZone("")
	if addr.IsLoopback() || addr.IsPrivate() || addr.IsLinkLocalUnicast() || g.allowed.contains(addr) || g.onLink(addr) {
		return nil
	}
	return refusef("only loopback, private and on-link clients are served; start the server with --allow %s", addr)
}

func (g *gate) onLink(addr netip.Addr) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := time.Now(); now.After(g.expires) {
		g.links, g.expires = g.findLinks(), now.Add(linksLifetime)
	}
	return g.links.contains(addr)
}

// interfaceNetworks returns this machine's subnets, or none if it cannot tell.
func interfaceNetworks() Networks {
	addrs, _ := net.InterfaceAddrs()
	var links Networks
	for _, addr := range addrs {
		// An interface with a mask of /0 must not open the server to everyone.
		if network, err := parseNetwork(addr.String()); err == nil && network.Bits() > 0 {
			links = append(links, network)
		}
	}
	return links
}
