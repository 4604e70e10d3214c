package udptest

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"testing"
)

// OwnLoopback returns a real address whose UDP 4791 no other test wants, where the system has such.
func OwnLoopback(*testing.T) netip.Addr {
	if runtime.GOOS != "linux" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.AddrFrom4([4]byte{127, 77, byte(rand.N(256)), byte(1 + rand.N(254))})
}

// IPv6Loopback skips the test if the system has none. Its UDP 4791 is for the tests of provider/soft alone.
func IPv6Loopback(t *testing.T) netip.Addr {
	conn, err := net.ListenPacket("udp6", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6:", err)
	}
	conn.Close()
	return netip.IPv6Loopback()
}
