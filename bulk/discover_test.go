package bulk

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// machine reads NICs apart by commas. A tunnel's addresses follow a "!".
func machine(t *testing.T, text string) (nics []nic) {
	for field := range strings.SplitSeq(text, ",") {
		addrs, private := strings.CutPrefix(strings.TrimSpace(field), "!")
		nics = append(nics, nic{expect.Value(parsePrefixes([]byte(addrs)))(t), private})
	}
	return nics
}

func TestWhichLinksAreTried(t *testing.T) {
	for _, test := range []struct{ name, dialer, listener, bound, offered, links string }{
		{
			"two cables", "10.0.0.1/24, 10.0.1.1/24", "10.0.0.2/24, 10.0.1.2/24", "::",
			"10.0.0.2/24 10.0.1.2/24", ">10.0.1.2",
		},
		{
			"networks of one end only", "10.0.0.1/24, 10.7.0.1/16", "10.0.0.2/24, 192.168.1.2/24, 10.7.0.2/24", "::",
			"10.0.0.2/24", "",
		},
		{
			"two NICs each in one subnet", "10.0.0.3/24, 10.0.0.1/24", "10.0.0.4/24, 10.0.0.2/24", "::",
			"10.0.0.4/24 10.0.0.2/24", "10.0.0.3>10.0.0.4",
		},
		{"two NICs and one", "10.0.0.1/24, 10.0.0.3/24", "10.0.0.2/24", "::", "10.0.0.2/24", "10.0.0.3>10.0.0.2"},
		{"one NIC and two", "10.0.0.1/24", "10.0.0.2/24, 10.0.0.4/24", "::", "10.0.0.2/24 10.0.0.4/24", ">10.0.0.4"},
		{
			"one address for each NIC", "10.0.0.1/24 fd00::1/64, fd01::1/64 10.0.1.1/24, fd02::1/64 fe80::1/64",
			"fd00::2/64 10.0.0.2/24, fd01::2/64 10.0.1.2/24, fe80::2/64 fd02::2/64", "::",
			"10.0.0.2/24 10.0.1.2/24 fd02::2/64", ">10.0.1.2 >fd02::2",
		},
		{"a listener on IPv4", "10.0.0.1/24, fd02::1/64", "10.0.0.2/24, fd02::2/64", "0.0.0.0", "10.0.0.2/24", ""},
		{"a listener on one address", "10.0.0.1/24, 10.0.1.1/24", "10.0.0.2/24, 10.0.1.2/24", "10.0.0.2", "", ""},
		{
			"Docker's bridge at both ends", "10.0.0.1/24, 172.17.0.1/16", "10.0.0.2/24, 172.17.0.1/16", "::",
			"10.0.0.2/24 172.17.0.1/16", "",
		},
		{"a VPN beside the first link", "10.0.0.1/24, !10.8.0.1/24", "10.0.0.2/24, !10.8.0.2/24", "::", "10.0.0.2/24", ""},
		{"the first link is a VPN", "!10.0.0.1/24, 10.0.1.1/24", "10.0.0.2/24, 10.0.1.2/24", "::", "", ""},
		{"one machine", "10.0.0.1/24, 10.0.0.2/24", "10.0.0.1/24, 10.0.0.2/24", "::", "", ""},
	} {
		near, far := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
		dialer, first := machine(t, test.dialer), ends{near, far}
		offered := offer(machine(t, test.listener), ends{far, near}, netip.MustParseAddr(test.bound), networksOf(dialer, first))
		var links []string
		for _, link := range pair(dialer, first, offered) {
			links = append(links, fmt.Sprintf("%s>%v", link.local.AppendTo(nil), link.remote))
		}
		if got := strings.TrimSpace(string(formatPrefixes(offered))); got != test.offered || strings.Join(links, " ") != test.links {
			t.Errorf("%s: %q is offered and %q tried, want %q and %q", test.name, got, links, test.offered, test.links)
		}
	}
}

func TestAnOfferOffTheSharedNetworksIsNotTried(t *testing.T) {
	offered := expect.Value(parsePrefixes([]byte("192.0.2.9/24 127.0.0.2/8 169.254.1.1/16 192.0.2.9/0")))(t)
	first := ends{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")}
	if links := pair(machine(t, "10.0.0.1/24, !127.0.0.1/8, 169.254.0.1/16"), first, offered); len(links) > 0 {
		t.Errorf("tried %v", links)
	}
}
