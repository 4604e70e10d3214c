//go:build interop && unix

package interop

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// newKey returns a key file that every machine sees, and its unprivileged user can read.
func newKey(t *testing.T, m *testlab.Machine) string {
	file := filepath.Join(lab.TempDir(t), "lab.key")
	m.MustRun(t, automatic(t, "keygen", file))
	return file
}

func TestKeyHolderIsServedFromAnyAddress(t *testing.T) {
	client, server := lab.Host(t), lab.Host(t)
	key, address := newKey(t, client), server.IPv4.String()
	client.MustRun(t, testlab.Shell(fmt.Sprintf("ip address add 203.0.113.7/32 dev eth0; ip route add %s dev eth0 src 203.0.113.7", address)))
	server.MustRun(t, testlab.Shell(fmt.Sprintf("ip route add 203.0.113.7 via %v", client.IPv4)))

	startServer(t, server, soft(t, "serve", "--listen", ":7000", "--wire", "iwarp"))
	wantText(t, client.Run(t, soft(t, "ping", "-c", "1", address+":7000")).Stderr, "--allow 203.0.113.7")

	startServer(t, server, soft(t, "serve", "--key-file", key))
	wantText(t, client.MustRun(t, soft(t, "bench", address, "-n", "20", "--tcp", "--key-file", key)), ", encrypted\n", "on one stream")
	wantText(t, client.MustRun(t, soft(t, "doctor", "peer", address, "--key-file", key, "--json")), "iwarp works, direct works, roce works")
	for _, wire := range []string{"auto", "iwarp", "direct", "roce"} {
		wantText(t, client.Run(t, soft(t, "ping", "-c", "1", "--wire", wire, address)).Stderr, "needs its key")
	}
}

func TestOthersSeeOnlyTLS13(t *testing.T) {
	client, server := lab.Host(t), lab.Host(t)
	key, address, capture := newKey(t, client), server.IPv4.String(), filepath.Join(lab.TempDir(t), "key.pcap")
	startServer(t, server, soft(t, "serve", "--key-file", key))
	tshark := client.Start(t, testlab.Cmd("tshark", "-i", "eth0", "-f", "ip", "-l", "-w", capture, "-P", "-d", "tcp.port==7174,tls",
		"-T", "fields", "-e", "frame.protocols", "-e", "tls.handshake.extensions_alpn_str", "-e", "_ws.col.Protocol"))
	tshark.WaitLine(t, "Capture started")
	client.MustRun(t, soft(t, "ping", "-c", "3", "-i", "0", address, "--key-file", key))
	client.MustRun(t, soft(t, "bench", address, "--op", "send", "--mode", "lat", "-n", "3", "--tcp", "--key-file", key))
	tshark.WaitLine(t, "verbena-bench")
	seen, _ := tshark.Output()
	wantText(t, seen, "verbena-iwarp", "TLSv1.3")
	for line := range strings.Lines(seen) {
		if stack, _, complete := strings.Cut(line, "\t"); complete && !strings.HasSuffix(strings.ReplaceAll(stack, ":tls", ""), ":tcp") {
			t.Fatalf("a packet is %s", line)
		}
	}

	// OpenSSL is a stranger with no certificate, and then one with an old version.
	for flags, want := range map[string]string{"-tls1_3": "certificate required", "-tls1_2": "protocol version"} {
		result := client.Run(t, testlab.Shell(fmt.Sprintf("openssl s_client -ign_eof -alpn verbena-iwarp %s -connect %s:7174 2>&1", flags, address)))
		wantText(t, result.Stdout, want)
	}
}

func TestMeshRanksWithAKey(t *testing.T) {
	hosts := meshHosts(t, 2, meshHealthyMbps)
	leader, key := hosts[0].IPv4.String(), newKey(t, hosts[0])
	with := func(flags ...string) []string { return append(flags, quickMesh...) }
	first := meshRanks(t, []*testlab.Machine{hosts[0], nil}, leader, with("--key-file", key)...)[0]
	for want, flags := range map[string][]string{"the dialer has none": with(), "different keys": with("--key-file", newKey(t, hosts[1]))} {
		wantText(t, meshRanks(t, []*testlab.Machine{nil, hosts[1]}, leader, flags...)[1].Wait(t).Stderr, want)
	}
	second := meshRanks(t, []*testlab.Machine{nil, hosts[1]}, leader, with("--key-file", key)...)[1]
	result := first.Wait(t)
	wantMesh(t, result).wantWires(t, "iwarp")
	wantText(t, result.Stdout, `"encrypted": true`)
	wantSuccess(t, second)
}

func TestKeyBesideADevice(t *testing.T) {
	client, server := lab.Guests(t)
	key, address := newKey(t, client), server.IPv4.String()
	run := func(args ...string) testlab.Result {
		return client.Run(t, automatic(t, append(args, address, "--timeout", "30")...).WithTimeout(3*time.Minute))
	}
	startServer(t, server, automatic(t, "serve", "--key-file", key, "--timeout", "30"))
	ping := run("ping", "-c", "1", "--key-file", key)
	wantText(t, ping.Stdout, "provider soft, device soft, wire iwarp, encrypted", "1 verified")
	wantText(t, ping.Stderr, "costs the hardware path")
	wantText(t, run("ping", "-c", "1", "--provider", "verbs").Stderr, "needs its key")
	wantText(t, run("doctor", "peer", "--key-file", key, "--json").Stdout, "provider verbs, device rxe0")
}
