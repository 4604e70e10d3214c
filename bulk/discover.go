package bulk

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena"
)

// To find their links, the dialer names its networks, the listener offers its addresses on those,
// and the dialer pairs them with its own. So neither learns of an address on a network that it is not on.

// maxNetworks keeps a list of them within one message.
const maxNetworks = 128

// A nic is a network interface that is up.
type nic struct {
	addrs []netip.Prefix
	// private marks loopback and tunnels. Whoever dials through a VPN does not want the data beside it.
	private bool
}

func (n nic) has(addr netip.Addr) bool {
	return slices.ContainsFunc(n.addrs, func(own netip.Prefix) bool { return own.Addr() == addr.WithZone("") })
}

// usable returns the addresses that could be the end of a link, with IPv4 first.
func (n nic) usable() []netip.Prefix {
	if n.private {
		return nil
	}
	addrs := slices.DeleteFunc(slices.Clone(n.addrs), func(a netip.Prefix) bool { return !a.Addr().IsGlobalUnicast() })
	slices.SortStableFunc(addrs, func(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addrs
}

// An ends is the two addresses of a link, as one of its ends sees them.
type ends struct{ local, remote netip.Addr }

func endsOf(info verbena.Info) ends {
	return ends{info.LocalAddr.Addr().Unmap(), info.RemoteAddr.Addr().Unmap()}
}

// isPrivate reports whether the link stays on this machine or goes through a tunnel.
func (e ends) isPrivate(nics []nic) bool {
	return e.remote.IsLoopback() || slices.ContainsFunc(nics, func(n nic) bool { return n.has(e.remote) || n.private && n.has(e.local) })
}

// networksOf returns the networks that a dialer names.
func networksOf(nics []nic, first ends) (networks []netip.Prefix) {
	if first.isPrivate(nics) {
		return nil
	}
	for _, n := range nics {
		for _, a := range n.usable() {
			if len(networks) < maxNetworks && !slices.Contains(networks, a.Masked()) {
				networks = append(networks, a.Masked())
			}
		}
	}
	return networks
}

// offer returns one address for each NIC that is on one of networks, of those that a listener
// bound to that address hears.
func offer(nics []nic, first ends, bound netip.Addr, networks []netip.Prefix) (offered []netip.Prefix) {
	if !bound.IsUnspecified() || first.isPrivate(nics) {
		return nil
	}
	for _, n := range nics {
		addrs := n.usable()
		i := slices.IndexFunc(addrs, func(a netip.Prefix) bool {
			return slices.Contains(networks, a.Masked()) && (bound.Is6() || a.Addr().Is4()) &&
				(!n.has(first.local) || a.Addr() == first.local)
		})
		if i >= 0 && len(offered) < maxLinks {
			offered = append(offered, addrs[i])
		}
	}
	return offered
}

// pair returns the links beside first that use each of the NICs at both ends. The local address
// is set only where several NICs share a network, as the route would always take the same one.
func pair(nics []nic, first ends, offered []netip.Prefix) (links []ends) {
	for _, network := range networksOf(nics, first) {
		var locals, remotes []netip.Addr
		for _, n := range nics {
			addrs := slices.DeleteFunc(n.usable(), func(a netip.Prefix) bool { return a.Masked() != network })
			if addrs = toFront(addrs, netip.PrefixFrom(first.local, network.Bits())); len(addrs) > 0 {
				locals = append(locals, addrs[0].Addr())
			}
		}
		for _, a := range offered {
			// Both ends may have the same address on a bridge of their own, such as Docker's.
			if a.Masked() == network && !slices.ContainsFunc(nics, func(n nic) bool { return n.has(a.Addr()) }) {
				remotes = append(remotes, a.Addr())
			}
		}
		locals, remotes = toFront(locals, first.local), toFront(remotes, first.remote)
		for i := 0; len(remotes) > 0 && i < max(len(locals), len(remotes)); i++ {
			link := ends{locals[i%len(locals)], remotes[i%len(remotes)]}
			if link == first || len(locals) == 1 && link.remote == first.remote {
				continue
			}
			if len(locals) == 1 {
				link.local = netip.Addr{}
			}
			links = append(links, link)
		}
	}
	return links[:min(len(links), maxLinks-1)]
}

// pinned returns the first link's local address if another NIC is on its network, since the route
// may come to prefer that one.
func pinned(nics []nic, first ends) netip.Addr {
	shares := func(a netip.Prefix) bool { return a.Contains(first.local) }
	for _, n := range nics {
		if !n.has(first.local) && slices.ContainsFunc(n.usable(), shares) && !first.isPrivate(nics) {
			return first.local
		}
	}
	return netip.Addr{}
}

func toFront[T comparable](list []T, v T) []T {
	if i := slices.Index(list, v); i > 0 {
		list[0], list[i] = list[i], list[0]
	}
	return list
}

func formatPrefixes(prefixes []netip.Prefix) (text []byte) {
	for _, p := range prefixes {
		text = append(p.AppendTo(text), ' ')
	}
	return text
}

func parsePrefixes(text []byte) (prefixes []netip.Prefix, err error) {
	for field := range strings.FieldsSeq(string(text)) {
		p, err := netip.ParsePrefix(field)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", verbena.ErrProtocol, err)
		}
		prefixes = append(prefixes, p)
	}
	return prefixes, nil
}
