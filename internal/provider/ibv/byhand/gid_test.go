package byhand

import (
	"net/netip"
	"strings"
	"testing"
)

func gids(texts ...string) (list []GID) {
	for _, text := range texts {
		kind, addr, _ := strings.Cut(text, " ")
		list = append(list, GID{map[string]Kind{"ib": InfiniBand, "v1": RoCEv1, "v2": RoCEv2}[kind], netip.MustParseAddr(addr)})
	}
	return list
}

func TestPair(t *testing.T) {
	connectX := gids("v1 fe80::1", "v2 fe80::1", "v1 192.0.2.1", "v2 192.0.2.1", "v2 fd00::1", "v2 198.51.100.1")
	for name, c := range map[string]struct{ ours, theirs, want []GID }{
		"v2 over IPv4 comes first": {connectX, gids("v1 fe80::2", "v2 fd00::2", "v2 192.0.2.2"), gids("v2 192.0.2.1", "v2 192.0.2.2")},
		"the peer's subnet":        {connectX, gids("v2 198.51.100.2"), gids("v2 198.51.100.1", "v2 198.51.100.2")},
		"an IPv6 fabric":           {connectX, gids("v2 fe80::2", "v2 fd00::2"), gids("v2 fd00::1", "v2 fd00::2")},
		"a card with v1 only":      {connectX, gids("v1 fe80::2", "v1 192.0.2.2"), gids("v1 192.0.2.1", "v1 192.0.2.2")},
		"no IP address":            {connectX, gids("v2 fe80::2", "v1 fe80::2"), gids("v1 fe80::1", "v1 fe80::2")},
		"the first of equal ports": {gids("ib fe80::8", "ib fe80::3"), gids("ib fe80::2"), gids("ib fe80::8", "ib fe80::2")},
		"InfiniBand facing RoCE":   {connectX, gids("ib fe80::2"), nil},
		"v1 facing v2":             {gids("v1 192.0.2.1"), gids("v2 192.0.2.2"), nil},
	} {
		switch i, j, ok := Pair(c.ours, c.theirs); {
		case ok != (c.want != nil):
			t.Errorf("%s: paired is %v", name, ok)
		case ok && (c.ours[i] != c.want[0] || c.theirs[j] != c.want[1]):
			t.Errorf("%s: got %v and %v, want %v", name, c.ours[i], c.theirs[j], c.want)
		}
	}
}

func TestDescribe(t *testing.T) {
	const want = "RoCE v2 (IPv4), RoCE v1 (link-local), InfiniBand"
	if got := Describe(Kinds(gids("v2 192.0.2.1", "v2 192.0.2.9", "v1 fe80::1", "ib fe80::1"))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
