//go:build interop

package interop

import (
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// hangTime is far beyond any timeout that these commands are given.
const hangTime = 20 * time.Second

// wantOneLineFailure checks for exit status 1, and one line that holds all of parts.
func wantOneLineFailure(t *testing.T, result testlab.Result, parts ...string) {
	t.Helper()
	if result.ExitCode != 1 || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("want exit status 1 and one line of error, got %v", result)
	}
	wantText(t, result.Stderr, parts...)
}

var clientCommands = []string{"ping", "bench"}

func wantDialToFail(t *testing.T, client *testlab.Machine, command string, target netip.Addr, parts ...string) {
	t.Helper()
	cmd := soft(t, command, target.String(), "--timeout", "2s").WithTimeout(hangTime)
	wantOneLineFailure(t, client.Run(t, cmd), parts...)
}

func TestNobodyListening(t *testing.T) {
	for name, target := range map[string]*testlab.Machine{"host": lab.Host(t), "guest": lab.Guest(t)} {
		for _, command := range clientCommands {
			for _, ip := range ipVersions {
				t.Run(fmt.Sprintf("%s,%s,IPv%d", command, name, ip), func(t *testing.T) {
					// A new client each time: one dial uses up the ICMP that Linux allows an address.
					wantDialToFail(t, lab.Host(t), command, ip.of(target), "nothing is listening", "verbena serve")
				})
			}
		}
	}
}

func TestBlockedPorts(t *testing.T) {
	client, server := lab.Host(t), lab.Host(t)
	startServer(t, server, soft(t, "serve"))
	wantWire := func(wire string) {
		t.Helper()
		wantText(t, client.MustRun(t, ping(t, server.IPv4, 64)), "wire "+wire, allVerified)
		got := client.Run(t, soft(t, "bench", server.IPv4.String(), "--op", "write,send", "-q", "3", "-n", "20"))
		if got.ExitCode != 0 || got.Stderr != "" || !strings.Contains(got.Stdout, "wire "+wire) {
			t.Errorf("want every connection on %s, got %v", wire, got)
		}
	}
	openTCP := server.OnPacketsTo(t, "meta l4proto tcp drop")
	server.BlockUDP(t, defaultPort)
	wantWire("roce")
	server.BlockUDP(t, 4791)
	openTCP()
	wantWire("iwarp")
	server.OnPacketsTo(t, "meta l4proto tcp drop")
	for _, command := range clientCommands {
		wantDialToFail(t, client, command, server.IPv4, "does not answer", "firewall", "7174 and 4791")
	}
}

// killedPeer is what an end says on each wire when the other has been killed.
var killedPeer = map[string]string{"direct": "does not answer", "iwarp": "closed without notice"}

func TestServerKilledInMidRun(t *testing.T) {
	for command, flags := range map[string][]string{
		"ping":  {"-i", "10ms"},
		"bench": {"--op", "write", "--mode", "bw", "-D", "15"},
	} {
		for wire, why := range killedPeer {
			t.Run(command+","+wire, func(t *testing.T) {
				client, server := lab.Host(t), lab.Host(t)
				serve := startServer(t, server, soft(t, "serve"))
				args := append([]string{command, server.IPv4.String(), "--timeout", "2s", "--wire", wire}, flags...)
				running := client.Start(t, soft(t, args...).WithTimeout(hangTime))
				awaitTraffic(t, server)
				serve.Kill()
				wantOneLineFailure(t, running.Wait(t), why)
			})
		}
	}
}

// Linux sends one host one ICMP message a second, and the old connections' packets draw it.
func TestDialAfterTheServerWasKilled(t *testing.T) {
	client, server := lab.Host(t), lab.Host(t)
	serve := startServer(t, server, soft(t, "serve"))
	redial := testlab.Cmd(lab.Build(t, "./interop/testdata/redial"), server.IPv4.String())
	running := client.Start(t, redial.WithTimeout(hangTime))
	running.WaitLine(t, "connected")
	serve.Kill()
	serve.Wait(t)
	running.Signal(syscall.SIGINT)
	out := running.Wait(t).Stdout
	if !strings.Contains(out, "nothing is listening") || strings.Contains(out, "firewall") {
		t.Errorf("the second dial's error is %q, want a plain refusal", out)
	}
}

// awaitTraffic waits until a host has had more packets than any handshake takes.
func awaitTraffic(t *testing.T, m *testlab.Machine) {
	t.Helper()
	expect.Eventually(t, "traffic flows", func() bool {
		return m.Run(t, testlab.Shell(`awk '/eth0:/ { exit $3 < 200 }' /proc/net/dev`)).ExitCode == 0
	})
}

func TestClientKilledInMidRun(t *testing.T) {
	for wire, why := range killedPeer {
		t.Run(wire, func(t *testing.T) {
			client, server := lab.Host(t), lab.Host(t)
			serve := startServer(t, server, soft(t, "serve", "--timeout", "2s").WithTimeout(hangTime))
			running := client.Start(t, soft(t, "bench", server.IPv4.String(), "--wire", wire, "--op", "read", "--mode", "bw", "-D", "15"))
			awaitTraffic(t, server)
			running.Kill()
			serve.WaitLine(t, why)
			wantText(t, client.MustRun(t, ping(t, server.IPv4, 64)), allVerified)
		})
	}
}

func TestStrangerNeedsAllow(t *testing.T) {
	const stranger = "198.51.100.7" // for documentation: neither private nor on the server's link
	client, server := lab.Host(t), lab.Host(t)
	client.MustRun(t, testlab.Shell(fmt.Sprintf("ip address add %[1]s/32 dev eth0; ip route add %[2]v dev eth0 src %[1]s",
		stranger, server.IPv4)))
	server.MustRun(t, testlab.Cmd("ip", "route", "add", stranger, "via", client.IPv4.String()))

	t.Run("refused", func(t *testing.T) {
		startServer(t, server, soft(t, "serve"))
		for _, command := range clientCommands {
			wantDialToFail(t, client, command, server.IPv4, "--allow "+stranger)
		}
	})
	t.Run("allowed", func(t *testing.T) {
		startServer(t, server, soft(t, "serve", "--allow", "198.51.100.0/24"))
		wantText(t, client.MustRun(t, ping(t, server.IPv4, 64)), allVerified)
	})
}
