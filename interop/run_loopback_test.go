//go:build interop

package interop

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestRunOpensPortsOnlyOnItsDevice(t *testing.T) {
	for _, kind := range []string{"rc", "ud"} {
		for _, device := range []string{"verbena_lo", "verbena_eth0"} {
			t.Run(kind+" on "+device, func(t *testing.T) {
				host := lab.Host(t)
				startListening(t, host, lab.UnderRun(t, "ibv_"+kind+"_pingpong", "-g", "1", "-d", device), pingpongPort)
				sockets := host.MustRun(t, testlab.Cmd("ss", "-Hlun"))
				if sockets == "" {
					t.Fatal("no UDP port is open")
				}
				for line := range strings.Lines(sockets) {
					local := strings.Fields(line)[3]
					addr, err := netip.ParseAddrPort(strings.Replace(local, "]%eth0", "]", 1))
					if err != nil || addr.Addr().IsUnspecified() || addr.Addr().IsLoopback() != (device == "verbena_lo") {
						t.Errorf("a port is open on %s", local)
					}
				}
			})
		}
	}
}

// With route_localnet, which kube-proxy sets, Linux delivers other machines' packets to 127.0.0.1.
func TestAListenerOnLoopbackHearsOnlyThisMachine(t *testing.T) {
	server, other := lab.Host(t), lab.Host(t)
	server.MustRun(t, testlab.Shell(`echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet
		nft 'table ip local { chain in { type nat hook prerouting priority -100; udp dport 7174 dnat to 127.0.0.1; }; }'`))
	startServer(t, server, soft(t, "serve", "--listen", "127.0.0.1"))
	wantText(t, server.MustRun(t, ping(t, netip.MustParseAddr("127.0.0.1"), 64)), allVerified)
	if got := other.Run(t, ping(t, server.IPv4, 64, "--wire", "direct", "--timeout", "1s")); got.ExitCode != 1 {
		t.Errorf("from another machine, got %v", got)
	}
}
