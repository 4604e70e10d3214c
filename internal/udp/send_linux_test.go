package udp

import (
	"errors"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestVanishedPartFailsOnlyItsTrain(t *testing.T) {
	gone := expect.Value(unix.Mmap(-1, 0, 4096, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))(t)
	t.Cleanup(func() { _ = unix.Munmap(gone) })
	eachSetup(t, func(t *testing.T, ip netip.Addr, cfg Config) {
		a, b := mustOpen(t, ip, cfg), mustOpen(t, ip, cfg)
		good := datagram(b.Addr(), pattern(10))
		for _, part := range [][]byte{gone, gone[:8]} {
			bad := Train{Parts: [][]byte{pattern(12), part}, Dst: b.Addr()}
			if n, err := a.Send([]Train{good, bad, good}); n != 1 || !errors.Is(err, unix.EFAULT) {
				t.Fatalf("Send = %d, %v; want 1 and EFAULT", n, err)
			}
			collect(t, b, 1)
			wantDelivery(t, a, b, good)
		}
	})
}
