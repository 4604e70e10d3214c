package udp

import (
	"net"
	"net/netip"
	"strconv"
	"testing"
)

func TestCanonicalForm(t *testing.T) {
	links, err := net.Interfaces()
	if err != nil || len(links) == 0 {
		t.Skipf("no interfaces: %v", err)
	}
	name, index := links[0].Name, strconv.Itoa(links[0].Index)
	for in, want := range map[string]string{
		"::ffff:192.0.2.1":    "192.0.2.1",
		"169.254.0.1":         "169.254.0.1",
		"2001:db8::1%" + name: "2001:db8::1",
		"fe80::1%" + name:     "fe80::1%" + name,
		"fe80::1%" + index:    "fe80::1%" + name,
	} {
		if got, err := canonical(netip.MustParseAddr(in)); err != nil || got != netip.MustParseAddr(want) {
			t.Errorf("canonical(%s) = %v, %v; want %s", in, got, err, want)
		}
	}
	for _, in := range []netip.Addr{{}, netip.MustParseAddr("fe80::1"), netip.MustParseAddr("fe80::1%no-such-link")} {
		if got, err := canonical(in); err == nil {
			t.Errorf("canonical(%v) = %v, want an error", in, got)
		}
	}
}
