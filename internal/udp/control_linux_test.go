package udp

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

func TestControlFramingMatchesTheSystem(t *testing.T) {
	src := netip.MustParseAddr("fe80::1")
	dirty := bytes.Repeat([]byte{0xff}, controlSize)
	if got, want := addSource(dirty[:0], src, 7), unix.PktInfo6(&unix.Inet6Pktinfo{Addr: src.As16(), Ifindex: 7}); !bytes.Equal(got, want) {
		t.Errorf("IPv6 source = %x, want %x", got, want)
	}
	if got, want := addSource(dirty[:0], loopback4, 0), unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: loopback4.As4()}); !bytes.Equal(got, want) {
		t.Errorf("IPv4 source = %x, want %x", got, want)
	}
}

func FuzzReadControl(f *testing.F) {
	gro, stride := addCmsg(make([]byte, 0, controlSize), cmsgGRO, 4)
	binary.NativeEndian.PutUint32(stride, 40)
	f.Add(gro)
	f.Add(addSource(gro, netip.IPv6Loopback(), 1))
	f.Add(addSource(make([]byte, 0, controlSize), loopback4, 0))
	zones, data := new(zoneCache), make([]byte, 100)
	f.Fuzz(func(t *testing.T, control []byte) {
		a := Arrival{Data: data, Stride: len(data), Dst: loopback4}
		a.readControl(control, zones)
		if a.Stride < 1 || a.Stride > len(data) || !a.Dst.IsValid() || a.Dst.Zone() != "" && !needsZone(a.Dst) {
			t.Errorf("stride %d, destination %v", a.Stride, a.Dst)
		}
	})
}
