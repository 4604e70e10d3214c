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

// Each command runs with no flag that names a provider or a device, and must take siw.
func TestEveryCommandBetweenSIWGuests(t *testing.T) {
	client, server := lab.SIWGuests(t)
	t.Run("serve", func(t *testing.T) { testServeOnSIW(t, client, server) })
	t.Run("serve with a key", func(t *testing.T) {
		key := filepath.Join(lab.TempDir(t), "key")
		client.MustRun(t, automatic(t, "keygen", key))
		startServer(t, server, automatic(t, "serve", "--key-file", key))
		wantText(t, client.MustRun(t, automatic(t, "ping", "-c", "1", "--key-file", key, server.IPv4.String())), "wire iwarp, encrypted")
	})
	t.Run("devices and doctor", func(t *testing.T) {
		wantText(t, client.MustRun(t, automatic(t, "devices")), "siw0", "iWARP")
		client.MustRun(t, automatic(t, "doctor"))
	})
	t.Run("mesh ranks", func(t *testing.T) {
		rank := func(n string) testlab.Command {
			return automatic(t, "mesh", "--json", "--timeout", "30s", "--threshold", "10", "--rank", n, "--nodes", "2", "--coordinator", server.IPv4.String())
		}
		second := client.Start(t, rank("1").WithEnv("VERBENA_NODE_NAME=second"))
		wantMeshOnSIW(t, server.Run(t, rank("0")))
		wantSuccess(t, second)
	})
	t.Run("pipe", func(t *testing.T) {
		r := newPipeRig(t, client, server, "")
		wantText(t, r.run("head -c 3M /dev/urandom | tee sent | $PIPE $HOST", "$PIPE --listen :7174 >got"), "device siw0")
		r.run("$PIPE --reverse $HOST >back", "$PIPE --reverse --listen :7174 <got")
		r.check("cmp sent back")
	})
	t.Run("cp", func(t *testing.T) {
		p := newCpPair(t, client, server)
		p.sh(t, client, "mkdir from; head -c 3M /dev/urandom >from/large; echo text >from/small")
		result := client.Run(t, p.cp("-r", p.dir+"/from", "far:"+p.dir+"/to"))
		wantText(t, result.String(), "exit status 0", "device siw0")
		p.sh(t, server, "diff -r from to")
	})
	t.Run("disk", func(t *testing.T) {
		linux := newNVMeInitiator(t, client)
		server.MustRun(t, testlab.Shell("rm -f /tmp/siw.img"))
		target := startDisk(t, server, automatic(t, "disk", "/tmp/siw.img", "--size", "8M", "--allow", "192.0.2.0/24"))
		target.WaitLine(t, "verbs")
		wantText(t, linux.sh("nvme discover -t rdma -a %v -s 4420", server.IPv4), "subnqn:  "+target.nqn)
		linux.sh("%s", verifyingFio(linux.attach(target, ""), "--bsrange 512-256k --size 8M"))
		linux.wantQuietKernel()
	})
}

func wantMeshOnSIW(t *testing.T, result testlab.Result) {
	t.Helper()
	rails := wantMesh(t, result).Rails
	if len(rails) != 1 || rails[0].Name != "siw0:1" || len(rails[0].Paths) != 2 || min(rails[0].Paths[0].Gbps, rails[0].Paths[1].Gbps) <= 0 {
		t.Errorf("got %+v", rails)
	}
}

func testServeOnSIW(t *testing.T, client, server *testlab.Machine) {
	servers, mesh := meshServers(t, []*testlab.Machine{server, client})
	target := server.IPv4.String()
	run := func(t *testing.T, line string) string {
		t.Helper()
		result := client.Run(t, automatic(t, append(strings.Fields(line), target)...))
		wantText(t, result.String(), "exit status 0")
		return result.Stdout + result.Stderr
	}
	t.Run("ping", func(t *testing.T) {
		wantText(t, run(t, fmt.Sprint("ping -i 0 -c ", pings)), "device siw0", allVerified)
	})
	t.Run("bench", func(t *testing.T) {
		output := run(t, "bench -D 0.1 --tcp --json")
		wantText(t, output, `"siw0"`, `"write"`, `"read"`, `"send"`, "siw0 has no atomics")
		if strings.Count(output, "warning") != 1 {
			t.Errorf("want only the warning of atomics:\n%s", output)
		}
	})
	t.Run("bench on several connections", func(t *testing.T) { run(t, "bench -D 0.1 -q 4 --size 4K --verify --bidirectional") })
	t.Run("a read that outlasts a keepalive", func(t *testing.T) {
		lab.AddModules(t, server, "sch_tbf")
		server.Throttle(t, 8)
		run(t, "bench --op read --mode lat --size 1M -n 1")
	})
	t.Run("doctor peer", func(t *testing.T) {
		p := &doctorPair{T: t, client: client, server: server, ip: 4, target: target, says: "siw0"}
		p.wantFindings(doctorWorks)
	})
	t.Run("mesh", func(t *testing.T) { wantMeshOnSIW(t, client.Run(t, mesh("--timeout", "30s", "--threshold", "10"))) })
	t.Run("soft and loopback", func(t *testing.T) {
		wantText(t, lab.Host(t).MustRun(t, automatic(t, "bench", "-n", "10", "--op", "send", "--tcp", target)), "soft", "tcp")
		wantText(t, server.MustRun(t, automatic(t, "bench", "-n", "10", "--op", "send", "--tcp", "localhost")), "soft", "tcp")
	})
	if _, stderr := servers[0].Output(); strings.Contains(stderr, "warning") {
		t.Errorf("the server warned:\n%s", stderr)
	}
}

// siw connects within rdma_connect, and TCP tries for two minutes.
func TestDialOnSIWEndsInTime(t *testing.T) {
	client, server := lab.SIWGuests(t)
	server.OnPacketsTo(t, "tcp dport 7174 drop")
	result := client.Run(t, automatic(t, "ping", "--timeout", "1", server.IPv4.String()).WithTimeout(time.Minute))
	wantText(t, result.String(), "exit status 1", "after 1s", "TCP port 7174")
}

// rxe stands for a card that has no address, and siw for the onboard NIC that the dial comes in by.
func TestByHandBesideSIW(t *testing.T) {
	client, server := lab.SIWGuests(t)
	for _, guest := range []*testlab.Machine{client, server} {
		lab.AddModules(t, guest, "rdma_rxe", "macvlan")
		guest.MustRun(t, testlab.Shell(`ip link add bare link eth0 type macvlan mode bridge
			echo 0 >/proc/sys/net/ipv6/conf/bare/accept_dad; ip link set bare up
			rdma link add rxe1 type rxe netdev bare; chmod a+rw /dev/infiniband/*`))
		t.Cleanup(func() { guest.MustRun(t, testlab.Shell("rdma link delete rxe1; ip link delete bare")) })
	}
	startServer(t, server, automatic(t, "serve"))
	ping := []string{"ping", "-i", "0", "-c", fmt.Sprint(pings), server.IPv4.String()}
	wantText(t, client.MustRun(t, automatic(t, append(ping, "-d", "rxe1")...)), "device rxe1", allVerified)
	wantText(t, client.MustRun(t, automatic(t, ping...)), "device siw0", allVerified)
}

func TestStreamMeetsRstreamOnSIW(t *testing.T) {
	first, second := lab.SIWGuests(t)
	host := lab.Host(t)
	for _, m := range []rstreamMatch{{host, first, "soft", true}, {second, first, "verbs", true}, {second, first, "verbs", false}} {
		t.Run(m.String(), func(t *testing.T) { m.wantVerified(t, 6_000_000, rstreamUsual, nil, nil) })
	}
}
