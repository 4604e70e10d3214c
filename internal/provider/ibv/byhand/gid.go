package byhand

import (
	"cmp"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
)

// A Kind is a way of carrying packets. Both ends must use the same.
type Kind uint8

// The kinds.
const (
	InfiniBand Kind = iota + 1
	RoCEv1
	RoCEv2
)

func (k Kind) String() string {
	return [...]string{InfiniBand: "InfiniBand", RoCEv1: "RoCE v1", RoCEv2: "RoCE v2"}[k]
}

// A GID is one address of a port.
type GID struct {
	Kind Kind
	Addr netip.Addr // an IPv4 one is not mapped
}

func (g GID) String() string { return fmt.Sprintf("%v GID %v", g.Kind, g.Addr) }

// rank is lower for a GID that is likelier to work. Only a RoCE v2 address crosses
// routers, but a link-local one needs IPv6 to be running, which v1 does not.
func (g GID) rank() int {
	linkLocal := g.Addr.Is6() && g.Addr.IsLinkLocalUnicast()
	switch {
	case g.Kind == InfiniBand:
		return 0
	case g.Kind == RoCEv2 && g.Addr.Is4():
		return 1
	case g.Kind == RoCEv2 && !linkLocal:
		return 2
	case g.Kind == RoCEv1 && g.Addr.Is4():
		return 3
	case g.Kind == RoCEv1 && !linkLocal:
		return 4
	case g.Kind == RoCEv1:
		return 5
	}
	return 6
}

// Compare orders GIDs from the best to the worst.
func Compare(a, b GID) int { return cmp.Compare(a.rank(), b.rank()) }

// Pair returns the indices of the two GIDs likeliest to reach each other: of the
// best sort that both ends have, the two that share the longest prefix.
func Pair(ours, theirs []GID) (i, j int, ok bool) {
	for x, a := range ours {
		for y, b := range theirs {
			if a.rank() != b.rank() {
				continue
			}
			if !ok || ComparePairs(a, b, ours[i], theirs[j]) < 0 {
				i, j, ok = x, y, true
			}
		}
	}
	return i, j, ok
}

// ComparePairs orders the pairs (a, b) and (c, d), as Pair does.
func ComparePairs(a, b, c, d GID) int {
	return cmp.Or(Compare(a, c), sharedBits(c, d)-sharedBits(a, b))
}

// sharedBits stops at an IPv6 subnet's 64 bits, beyond which likeness is chance.
func sharedBits(a, b GID) int {
	x, y := a.Addr.AsSlice(), b.Addr.AsSlice()
	if len(x) != len(y) {
		return 0
	}
	if a.Addr.Is4() {
		return bits.LeadingZeros32(be.Uint32(x) ^ be.Uint32(y))
	}
	return bits.LeadingZeros64(be.Uint64(x) ^ be.Uint64(y))
}

// Kinds returns one GID of each kind and IP version, with no more of its address.
func Kinds(gids []GID) (kinds []GID) {
	for _, g := range gids {
		blank := GID{g.Kind, netip.IPv6Unspecified()}
		if g.Addr.Is4() {
			blank.Addr = netip.IPv4Unspecified()
		} else if g.Addr.IsLinkLocalUnicast() {
			blank.Addr = netip.AddrFrom16([16]byte{0xfe, 0x80})
		}
		if !slices.Contains(kinds, blank) {
			kinds = append(kinds, blank)
		}
	}
	return kinds
}

// Describe names the kinds of gids, for an error message.
func Describe(gids []GID) string {
	var names []string
	for _, g := range Kinds(gids) {
		switch {
		case g.Kind == InfiniBand:
			names = append(names, g.Kind.String())
		case g.Addr.Is4():
			names = append(names, g.Kind.String()+" (IPv4)")
		case g.Addr.IsLinkLocalUnicast():
			names = append(names, g.Kind.String()+" (link-local)")
		default:
			names = append(names, g.Kind.String()+" (IPv6)")
		}
	}
	return cmp.Or(strings.Join(slices.Compact(names), ", "), "nothing")
}
