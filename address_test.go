package verbena

import (
	"errors"
	"net"
	"strconv"
	"strings"
	"testing"
)

var addressForms = []struct {
	address, host string
	port          uint16
}{
	{"", "", DefaultPort},
	{":0", "", 0},
	{"pc2", "pc2", DefaultPort},
	{"pc2:65535", "pc2", 65535},
	{"192.0.2.1", "192.0.2.1", DefaultPort},
	{"192.0.2.1:9", "192.0.2.1", 9},
	{"::", "::", DefaultPort},
	{"2001:db8::1:9", "2001:db8::1:9", DefaultPort},
	{"[2001:db8::1]", "2001:db8::1", DefaultPort},
	{"[2001:db8::1]:9", "2001:db8::1", 9},
	{"fe80::1%eth0", "fe80::1%eth0", DefaultPort},
	{"[fe80::1%eth0]:9", "fe80::1%eth0", 9},
}

var wrongAddresses = []string{
	":", "pc2:", "pc2:65536", "pc2:-1", "pc2:+9", "pc2:http", "pc2: 9", "pc2:1:2", "[::1", "::1]", "[::1]9", "[::1]:",
	"rdma://pc2",
}

func TestSplitAddress(t *testing.T) {
	for _, want := range addressForms {
		if host, port, err := splitAddress(want.address); host != want.host || port != want.port || err != nil {
			t.Errorf("%q gave %q, %d, %v; want %q, %d", want.address, host, port, err, want.host, want.port)
		}
	}
	for _, address := range wrongAddresses {
		if host, port, err := splitAddress(address); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q gave %q, %d, %v; want ErrInvalid", address, host, port, err)
		}
	}
}

func FuzzSplitAddress(f *testing.F) {
	for _, form := range addressForms {
		f.Add(form.address)
	}
	for _, address := range wrongAddresses {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		host, port, err := splitAddress(address)
		switch {
		case err != nil && !errors.Is(err, ErrInvalid):
			t.Fatalf("error %v is not ErrInvalid", err)
		case !strings.Contains(address, host):
			t.Fatalf("host %q is not in %q", host, address)
		case err != nil, strings.ContainsAny(host, "[]"): // no such name resolves
			return
		}
		joined := net.JoinHostPort(host, strconv.Itoa(int(port)))
		if gotHost, gotPort, err := splitAddress(joined); gotHost != host || gotPort != port || err != nil {
			t.Fatalf("%q, written as %q, gave %q, %d, %v", address, joined, gotHost, gotPort, err)
		}
	})
}
