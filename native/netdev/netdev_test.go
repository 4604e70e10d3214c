package netdev

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func up(index int, name string, mtu int, addrs string) Interface {
	i := Interface{Interface: net.Interface{Index: index, Name: name, MTU: mtu, Flags: net.FlagUp | net.FlagRunning}}
	if name == "lo" {
		i.Flags |= net.FlagLoopback
	}
	for addr := range strings.FieldsSeq(addrs) {
		i.Addrs = append(i.Addrs, netip.MustParseAddr(addr))
	}
	return i
}

func wantPrinted(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s = %v, want %s", what, got, want)
	}
}

func TestOnlyUsableInterfacesAreDevices(t *testing.T) {
	unplugged := up(3, "unplugged", 1500, "192.0.2.3")
	unplugged.Flags &^= net.FlagRunning
	var got []string
	for _, d := range new(Set).Update([]Interface{
		up(1, "lo", 65536, "127.0.0.1"), up(2, "eth0", 1500, "192.0.2.2"), unplugged,
		up(4, "bare", 1500, ""), up(5, "narrow", 300, "192.0.2.5"), up(6, "jumbo", 4192, "fd00::6"),
	}) {
		got = append(got, fmt.Sprint(d.Name, " ", d.Port().MTU))
	}
	wantPrinted(t, "devices", got, "[verbena_eth0 1024 verbena_jumbo 4096 verbena_lo 4096]")
}

func TestGIDTable(t *testing.T) {
	for addrs, want := range map[string]string{
		"192.0.2.1 fd00::1 fe80::1": "[fe80::1 192.0.2.1 fd00::1]",
		"::1 127.0.0.1":             "[127.0.0.1 127.0.0.1 ::1]",
		"fd00::1":                   "[fd00::1]",
	} {
		wantPrinted(t, addrs, new(Set).Update([]Interface{up(1, "eth0", 1500, addrs)})[0].Port().GIDs, want)
	}
}

func TestGIDTableHasRoom(t *testing.T) {
	for addrs, want := range map[int]int{1: 16, 15: 16, 16: 32} {
		if got := len((&Port{GIDs: make([]netip.Addr, addrs)}).Table()); got != want {
			t.Errorf("%d addresses make a table of %d, want %d", addrs, got, want)
		}
	}
}

func TestAddressesKeepTheirIndexes(t *testing.T) {
	var set Set
	d := set.Update([]Interface{up(1, "eth0", 1500, "192.0.2.1 fd00::1 fe80::1")})[0]
	set.Update([]Interface{up(1, "eth0", 1500, "fd00::1 fe80::1")})
	wantPrinted(t, "after a removal", d.Port().GIDs, "[fe80::1 invalid IP fd00::1]")
	wantPrinted(t, "addresses to bind", d.Addrs(), "[fe80::1%eth0 fd00::1]")
	set.Update([]Interface{up(1, "eth0", 1500, "192.0.2.9 fd00::1 fe80::1")})
	if index, ok := d.IndexOf(netip.MustParseAddr("::ffff:192.0.2.9")); index != 1 || !ok {
		t.Errorf("the new address is at %d, %v; want the free index 1", index, ok)
	}
	if set.Update(nil); d.Port().Active {
		t.Error("the port of an interface that has gone is active")
	}
}

func FuzzParseHeader(f *testing.F) {
	const ipv4 = "450000730000400040" + "11b861c0a80001c0a800c7"
	const ipv6 = "6b81234500201140" + "fd000000000000000000000045000001" + "fd000000000000000000000000000002"
	for text, want := range map[string]string{
		strings.Repeat("00", 20) + ipv4: "{192.168.0.1 192.168.0.199 0 64 0}",
		strings.Repeat("66", 20) + ipv4: "{192.168.0.1 192.168.0.199 0 64 0}",
		ipv6:                            "{fd00::4500:1 fd00::2 184 64 74565}",
	} {
		grh, _ := hex.DecodeString(text)
		if got, err := ParseHeader((*[40]byte)(grh)); err != nil || fmt.Sprint(got) != want {
			f.Errorf("%s = %v, %v; want %s", text, got, err, want)
		}
		f.Add(grh)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var grh [40]byte
		copy(grh[:], data)
		if h, err := ParseHeader(&grh); err == nil && h.Source.BitLen() != h.Destination.BitLen() {
			t.Errorf("%v mixes IP versions", h)
		}
	})
}

func TestLoopbacksRoutableAddressesAreADeviceOfTheirOwn(t *testing.T) {
	var got []string
	devices := new(Set).Update([]Interface{up(1, "lo", 65536, "127.0.0.1 192.0.2.7 ::1"), up(2, "eth0", 1500, "192.0.2.2")})
	for _, d := range devices {
		got = append(got, fmt.Sprint(d.Name, " ", d.Addrs()))
	}
	wantPrinted(t, "devices", got, "[verbena_eth0 [192.0.2.2] verbena_lo_global [192.0.2.7] verbena_lo [127.0.0.1 ::1]]")
	if devices[1].GUID == devices[len(devices)-1].GUID {
		t.Error("two devices have one GUID")
	}
}
