//go:build interop && interop_full

package testlab

import (
	"strings"
	"testing"
	"time"
)

func TestCongestionControlReachesBothEnds(t *testing.T) {
	for _, algorithm := range []string{"cubic", "bbr"} {
		a, b := lab.CabledHosts(t, 1500)
		a.SetCongestionControl(t, algorithm)
		b.SetCongestionControl(t, algorithm)
		for _, to := range []struct {
			host    *Machine
			address string
		}{{b, b.IPv4.String()}, {a, "127.0.0.1"}} {
			t.Run(algorithm+" to "+to.address, func(t *testing.T) {
				to.host.Start(t, Cmd("iperf3", "-s", "--forceflush")).WaitLine(t, "listening")
				a.Start(t, Cmd("iperf3", "-c", to.address, "-b", "1M", "-t", "60", "--forceflush")).WaitLine(t, "connected")
				for _, m := range []*Machine{a, to.host} {
					sockets := m.MustRun(t, Cmd("ss", "-HtiO", "state", "established"))
					if n := strings.Count(sockets, " "+algorithm+" "); n == 0 || n != strings.Count(sockets, " cwnd:") {
						t.Errorf("not every connection of %s uses %s:\n%s", m.Name, algorithm, sockets)
					}
				}
			})
		}
	}
}

func TestRouteSwapsPackets(t *testing.T) {
	a, b := lab.Host(t), lab.Host(t)
	swapped := lab.Route(t, a, b, Path{Mbps: 100, QueueBytes: 1 << 20, RoundTrip: 10 * time.Millisecond, SwapPercent: 50})
	b.Start(t, Cmd("iperf3", "-s", "--forceflush")).WaitLine(t, "listening")
	a.MustRun(t, Cmd("iperf3", "-c", b.IPv4.String(), "-n", "8M"))
	if swapped() == 0 {
		t.Error("no packet was swapped")
	}
}
