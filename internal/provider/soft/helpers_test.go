package soft

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/udp"
)

var bothWires = []provider.Wire{provider.WireDirect, provider.WireRoCE}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ownLoopback returns an address whose UDP 4791 no other test wants, where the system has such.
func ownLoopback(*testing.T) netip.Addr {
	if runtime.GOOS != "linux" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.AddrFrom4([4]byte{127, 77, byte(rand.N(256)), byte(1 + rand.N(254))})
}

// ipv6Loopback's UDP 4791 is for this package's tests alone.
func ipv6Loopback(t *testing.T) netip.Addr {
	conn, err := net.ListenPacket("udp6", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6:", err)
	}
	conn.Close()
	return netip.IPv6Loopback()
}

func skipIfUnsupported(t *testing.T, form provider.Wire, addr netip.Addr) {
	if form == provider.WireRoCE && addr.Is4() && runtime.GOOS != "linux" {
		t.Skip("standard RoCE over IPv4 needs Linux")
	}
}

// newDevice returns a device that must hold nothing when the test has ended.
func newDevice(t *testing.T, cfg udp.Config) *Device {
	d := New(cfg)
	t.Cleanup(func() {
		d.sockets.mu.Lock()
		sockets := len(d.sockets.ports)
		d.sockets.mu.Unlock()
		d.mu.Lock()
		qps := len(d.numbers)
		d.mu.Unlock()
		if handshakes := d.countHandshakes(); sockets+qps+handshakes > 0 {
			t.Errorf("the device still has %d sockets, %d queue pairs and %d handshakes", sockets, qps, handshakes)
		}
	})
	return d
}

func (d *Device) countHandshakes() int {
	d.cm.mu.Lock()
	defer d.cm.mu.Unlock()
	return max(len(d.cm.handshakes), len(d.cm.requests))
}
