package ring

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// lossyPath returns an address that leads to target, and drops and repeats packets both ways.
func lossyPath(t *testing.T, target netip.AddrPort) string {
	var relay sync.WaitGroup
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(anyPort)))
	expect.OK(t, err)
	t.Cleanup(func() { socket.Close(); relay.Wait() })
	relay.Go(func() {
		var dialer netip.AddrPort
		for buf, random := make([]byte, 1<<16), rand.New(rand.NewPCG(1, 2)); ; {
			n, from, err := socket.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			to := dialer
			if from != target && n > 0 { // an empty one is the dialer's check for a closed port
				dialer, to = from, target
			}
			for range []int{0, 2, 1}[min(random.IntN(30), 2)] * min(n, 1) {
				_, _ = socket.WriteToUDPAddrPort(buf[:n], to)
			}
		}
	})
	return socket.LocalAddr().String()
}

func TestFramesSurviveLoss(t *testing.T) {
	if underTest.Provider != verbena.ProviderSoft {
		t.Skip("the lab drops a device's packets")
	}
	if underTest.Wire == verbena.WireIWARP {
		t.Skip("the lossy path carries only UDP")
	}
	for _, drop := range []bool{false, true} {
		cfg := bothWays(20_000)
		cfg.DropOldest = drop
		ln := listen(t, cfg)
		a, b := dial(t, cfg, lossyPath(t, ln.Addr())), accept(t, ln)
		exchange(t, a, b, 200)
		if !drop && a.conn.Stats().Retransmits == 0 {
			t.Error("the path lost nothing")
		}
	}
}
