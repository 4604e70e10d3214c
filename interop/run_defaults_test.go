//go:build interop

package interop

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// wantCarried checks that so many processes' engines each sent or received at least the payload.
func wantCarried(t *testing.T, result testlab.Result, processes, bytes int) {
	t.Helper()
	const largestPacket = 4096
	carried := 0
	for _, line := range regexp.MustCompile(`verbena: (\d+) packets sent, (\d+) received`).FindAllStringSubmatch(result.Stderr, -1) {
		t.Log(line[0])
		sent, _ := strconv.Atoi(line[1])
		received, _ := strconv.Atoi(line[2])
		if max(sent, received)*largestPacket >= bytes {
			carried++
		}
	}
	if result.ExitCode != 0 || carried != processes {
		t.Errorf("the engines of %d processes carried %d bytes, want %d: %v", carried, bytes, processes, result)
	}
}

// hostsForUCX returns two hosts with different boot IDs. With one, UCX takes them for one machine,
// and fails if it cannot find the peer's process (uct_ep_keepalive_init).
func hostsForUCX(t *testing.T) (a, b *testlab.Machine) {
	t.Helper()
	a, b = lab.Host(t), lab.Host(t)
	b.MustRun(t, testlab.Shell("cd "+lab.TempDir(t)+"; cat /proc/sys/kernel/random/uuid >id; mount --no-mtab --bind id /proc/sys/kernel/random/boot_id"))
	return a, b
}

func TestRunUCXBetweenHosts(t *testing.T) {
	const port, line, payload = 13337, "ucx_perftest -t tag_bw -s 65536 -n 200 -w 10", 200 * 65536
	server, client := hostsForUCX(t)
	serving := startListening(t, server, runWith(t, line).WithEnv("VERBENA_DEBUG=1"), port)
	got := client.Run(t, runWith(t, line+" "+server.IPv4.String()).WithEnv("VERBENA_DEBUG=1"))
	if !regexp.MustCompile(`Final: +200 `).MatchString(got.Stdout) || strings.Contains(got.Stdout, "UCX  ") {
		t.Errorf("want 200 messages and no complaint, got %v", got)
	}
	wantCarried(t, got, 1, payload)
	wantCarried(t, serving.Wait(t), 1, payload)
}

func TestRunGivesVerbenaAVerbsDevice(t *testing.T) {
	server, client := lab.Host(t), lab.Host(t)
	startServer(t, server, runWith(t, lab.Installed(t)+" serve --provider verbs"))
	got := client.Run(t, runWith(t, lab.Installed(t)+" ping --provider verbs -c 1 -s 60000 "+server.IPv4.String()).WithEnv("VERBENA_DEBUG=1"))
	wantText(t, got.Stdout+got.Stderr, "provider verbs, device verbena_eth0", "1 sent, 1 verified")
}
