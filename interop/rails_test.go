//go:build interop && unix

package interop

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// railMbps is slow enough that the links, and not the cores, set each one's share.
const railMbps = 200

// someMessages is the bytes that a bench has in flight.
const someMessages = 4 << 20

var railCuts = map[string]func(*testlab.Rail, testing.TB) (heal func()){"dropped": (*testlab.Rail).Drop, "down": (*testlab.Rail).SetDown}

func twoRails(t *testing.T) (client, server *testlab.Machine, rails []*testlab.Rail) {
	rails = []*testlab.Rail{{Mbps: railMbps}, {Mbps: railMbps}}
	client, server = lab.RailHosts(t, rails...)
	return client, server, rails
}

// viaArgs are those of a bench that checks every byte. Without -n or -D it runs until it is interrupted.
func viaArgs(to netip.Addr, flags string) []string {
	if !strings.Contains(flags, "-n ") && !strings.Contains(flags, "-D ") {
		flags += " -D 1h"
	}
	return strings.Fields(fmt.Sprint("bench ", to, " --verify --json -t 4 ", flags))
}

type linkShare struct {
	Local, Remote          netip.Addr
	Provider, Device, Wire string
	Share                  float64
	Connections, Drops     int
}

// verifiedLinks returns the links of a run's last result.
func verifiedLinks(t *testing.T, ended testlab.Result) []linkShare {
	t.Helper()
	var run struct {
		Results []struct {
			Verified bool
			Links    []linkShare
		}
	}
	if json.Unmarshal([]byte(ended.Stdout), &run) != nil || ended.ExitCode != 0 && !strings.Contains(ended.Stderr, "interrupted") {
		t.Fatal(ended)
	}
	for _, r := range run.Results {
		if !r.Verified {
			t.Fatal(ended)
		}
	}
	return run.Results[len(run.Results)-1].Links
}

// wantRails checks that the links are those rails, and that each has carried data.
func wantRails(t *testing.T, ended testlab.Result, rails ...*testlab.Rail) []linkShare {
	t.Helper()
	links := verifiedLinks(t, ended)
	if !slices.EqualFunc(links, rails, func(k linkShare, r *testlab.Rail) bool { return k.Local == r.A && k.Remote == r.B && k.Share > 0 }) {
		t.Fatalf("want data on %d rails, got %v", len(rails), ended)
	}
	return links
}

// cutAndHeal cuts each of the rails in turn under a bench that runs. The first time, the other carries on.
func cutAndHeal(t *testing.T, bench *testlab.Process, cut func(*testlab.Rail, testing.TB) func(), other *testlab.Rail, rails ...*testlab.Rail) {
	t.Helper()
	for _, rail := range rails {
		rail.AwaitTraffic(t, 2*someMessages)
		heal := cut(rail, t)
		bench.WaitLine(t, fmt.Sprintf("to %v is down", rail.B))
		other.AwaitTraffic(t, someMessages)
		heal()
		bench.WaitLine(t, fmt.Sprintf("to %v works again", rail.B))
		rail.AwaitTraffic(t, someMessages)
		other = rail
	}
}

func interrupt(t *testing.T, bench *testlab.Process) testlab.Result {
	bench.Signal(syscall.SIGINT)
	return bench.Wait(t)
}

func TestRailsAreCutAndHeal(t *testing.T) {
	for _, c := range []struct{ cut, op, wire string }{
		{"dropped", "write", "auto"},
		{"down", "read", "auto"},
		{"dropped", "read", "direct"},
		{"down", "write", "roce"},
		{"dropped", "write", "key"},
	} {
		t.Run(fmt.Sprint(c.cut, "/", c.op, "/", c.wire), func(t *testing.T) {
			t.Parallel()
			client, server, rails := twoRails(t)
			path := "--wire " + c.wire
			if c.wire == "key" {
				path = "--key-file " + newKey(t, server)
			}
			startServer(t, server, soft(t, strings.Fields("serve "+path)...))
			bench := client.Start(t, soft(t, viaArgs(server.IPv4, "--via all -q 2 --op "+c.op+" "+path)...))
			cutAndHeal(t, bench, railCuts[c.cut], rails[1], rails...)
			ended := interrupt(t, bench)
			wantRails(t, ended, rails...)
			wantText(t, ended.Stdout, fmt.Sprint(`"encrypted": `, c.wire == "key"))
		})
	}
}

func TestCuttingEveryRailIsAnErrorAfterTheTimeout(t *testing.T) {
	const timeout = 2 * time.Second
	for name, cut := range railCuts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client, server, rails := twoRails(t)
			startServer(t, server, soft(t, "serve"))
			bench := client.Start(t, soft(t, viaArgs(server.IPv4, fmt.Sprint("--via all --op write --timeout ", timeout))...))
			rails[1].AwaitTraffic(t, 1<<20)
			began := time.Now()
			for _, rail := range rails {
				cut(rail, t)
			}
			if ended := bench.Wait(t); ended.ExitCode != 1 || !strings.Contains(ended.Stderr, "on any link for 2s") || time.Since(began) < timeout*9/10 {
				t.Errorf("after %v: %v", time.Since(began), ended)
			}
		})
	}
}

func TestARestartBehindCutRailsIsNamed(t *testing.T) {
	client, server, rails := twoRails(t)
	serving := startServer(t, server, soft(t, "serve"))
	bench := client.Start(t, soft(t, viaArgs(server.IPv4, "--via all --op write")...))
	rails[1].AwaitTraffic(t, 1<<20)
	heal := rails[0].Drop(t)
	bench.WaitLine(t, "is down")
	rails[1].Drop(t)
	serving.Kill()
	serving.Wait(t)
	startServer(t, server, soft(t, "serve"))
	heal()
	if ended := bench.Wait(t); !strings.Contains(ended.Stderr, "the peer has restarted") || strings.Contains(ended.Stderr, "on any link") {
		t.Error(ended)
	}
}

func TestRailsAreFoundOnlyOnSharedNetworks(t *testing.T) {
	// The last is routed: it works, but its ends are on different networks.
	rails := []*testlab.Rail{{Mbps: railMbps}, {Mbps: railMbps}, {Mbps: railMbps, A: netip.MustParseAddr("10.1.0.1"), B: netip.MustParseAddr("10.2.0.1")}}
	client, server := lab.RailHosts(t, rails...)
	for _, m := range []*testlab.Machine{client, server} {
		m.MustRun(t, testlab.Shell("ip route add 10.0.0.0/8 dev eth2; ip address add 172.17.0.1/16 dev lo"))
	}
	client.MustRun(t, testlab.Cmd("nft", "table inet seen { chain out { type filter hook output priority 0; ip daddr { 10.0.0.0/8, 172.17.0.0/16 } counter; }; }"))
	startServer(t, server, soft(t, "serve"))
	run := func(to netip.Addr, flags string) testlab.Result {
		return client.Run(t, soft(t, viaArgs(to, "--op write -n 8 "+flags)...))
	}
	wantRails(t, run(rails[1].B, "--via all"), rails[1], rails[0])
	wantText(t, client.MustRun(t, testlab.Cmd("nft", "list", "ruleset")), "counter packets 0 ")
	wantRails(t, run(rails[0].B, fmt.Sprint("--via ", rails[1].B, " --via ", rails[2].B)), rails[1], rails[2])

	// A server that is bound to one address offers no other.
	startServer(t, server, soft(t, "serve", "--listen", rails[0].B.String()+":7000", "--wire", "iwarp"))
	wantRails(t, client.Run(t, soft(t, "bench", rails[0].B.String()+":7000", "--via", "all", "--verify", "-n", "2", "--json")), rails[0])
}

func TestEachRailIsHeldToAllow(t *testing.T) {
	rails := []*testlab.Rail{{Mbps: railMbps}, {Mbps: railMbps, A: netip.MustParseAddr("203.0.113.7"), B: netip.MustParseAddr("198.51.100.1")}}
	client, server := lab.RailHosts(t, rails...)
	client.MustRun(t, testlab.Shell("ip route add 198.51.100.1 dev eth1"))
	server.MustRun(t, testlab.Shell("ip route add 203.0.113.7 dev eth1"))
	both := soft(t, viaArgs(server.IPv4, fmt.Sprint("--op write -n 8 --via ", rails[0].B, " --via ", rails[1].B))...)

	t.Run("by default", func(t *testing.T) {
		startServer(t, server, soft(t, "serve"))
		ended := client.Run(t, both)
		if links := verifiedLinks(t, ended); links[0].Share != 1 || links[1].Connections != 0 {
			t.Error(ended)
		}
		wantText(t, ended.Stderr, "198.51.100.1 carried nothing", "--allow 203.0.113.7")
	})
	startServer(t, server, soft(t, "serve", "--allow", "203.0.113.7"))
	wantRails(t, client.Run(t, both), rails...)
}

func TestTwoRailsInOneSubnet(t *testing.T) {
	rails := make([]*testlab.Rail, 2)
	for i := range rails {
		rails[i] = &testlab.Rail{Mbps: railMbps, A: netip.AddrFrom4([4]byte{10, 0, 0, byte(10 + i)}), B: netip.AddrFrom4([4]byte{10, 0, 0, byte(20 + i)})}
	}
	client, server := lab.RailHosts(t, rails...)
	for i, r := range rails { // as docs/library.md says
		for m, addr := range map[*testlab.Machine]netip.Addr{client: r.A, server: r.B} {
			m.MustRun(t, testlab.Shell(fmt.Sprintf(`
				cd /proc/sys/net/ipv4/conf/all; echo 1 >arp_ignore; echo 2 >arp_announce; echo 2 >rp_filter
				ip route add 10.0.0.0/24 dev %s table %[2]d
				ip rule add from %v table %[2]d`, r.NIC, 100+i, addr)))
		}
	}
	startServer(t, server, soft(t, "serve"))
	wantRails(t, client.Run(t, soft(t, viaArgs(server.IPv4, "--via all -n 8")...)), rails...)
	bench := client.Start(t, soft(t, viaArgs(server.IPv4, "--via all --op write")...))
	cutAndHeal(t, bench, (*testlab.Rail).SetDown, rails[1], rails...)
	wantRails(t, interrupt(t, bench), rails...)
}

func TestViaAgainstTheRelease(t *testing.T) {
	client, server, _ := twoRails(t)
	startServer(t, server, testlab.Cmd(lab.BuildRevision(t, release), "serve", "--provider", "soft"))
	ended := client.Run(t, soft(t, viaArgs(server.IPv4, "--via all")...))
	if ended.ExitCode != 1 || !strings.Contains(ended.Stderr, "too old for --via; upgrade") {
		t.Error(ended)
	}
}

// guestRails starts a server, checks that a bench uses two devices of a driver, and returns what starts another.
func guestRails(t *testing.T, client, server *testlab.Machine, driver string) (first, second *testlab.Rail, startBench func() *testlab.Process) {
	first, second = lab.GuestRails(t, client, server, driver)
	verbena := lab.Build(t, "./cmd/verbena")
	startServer(t, server, testlab.Cmd(verbena, "serve", "--provider", "verbs").WithTimeout(10*time.Minute))
	bench := func(flags string) testlab.Command {
		return testlab.Cmd(verbena, viaArgs(server.IPv4, "--provider verbs --via all "+flags)...)
	}
	// Emulation is slow, so the second link may come up only during the first measurement.
	for i, k := range wantRails(t, client.Run(t, bench("-D 1")), first, second) {
		if k.Device != fmt.Sprint(driver, i) {
			t.Errorf("link %d is on %s", i, k.Device)
		}
	}
	return first, second, func() *testlab.Process { return client.Start(t, bench("--op write")) }
}

// A rail that is set down cannot heal here: Linux 6.12's rxe stops the queue pair of its connection
// manager for good, when that sends while the interface is down.
func TestTwoRXERails(t *testing.T) {
	client, server := lab.Guests(t)
	first, second, startBench := guestRails(t, client, server, "rxe")
	bench := startBench()
	cutAndHeal(t, bench, (*testlab.Rail).Drop, first, second)
	second.SetDown(t)
	first.AwaitTraffic(t, 4*someMessages)
	wantRails(t, interrupt(t, bench), first, second)
}
