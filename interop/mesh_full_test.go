//go:build interop_full && unix

package interop

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// Only the processors limit these links, so the figures are as noisy as the machine is busy.
func TestMeshOfSixteenAtFullSpeed(t *testing.T) { meshSixteen(t, 0, 100) }

func TestMeshNamesWhatIsWrongAmongSix(t *testing.T) {
	hosts := meshHosts(t, 6, meshHealthyMbps)
	servers, mesh := meshServers(t, hosts)
	const healthy = "tc qdisc replace dev eth0 root tbf rate 200mbit burst 32k limit 8m"
	name := func(i int) string { return hosts[i].IPv4.String() }
	run := func(t *testing.T, args ...string) testlab.Result {
		return hosts[0].Run(t, mesh(append(args, "-D", "100ms", "--timeout", "2s")...))
	}
	t.Run("nothing, in an incast", func(t *testing.T) {
		incast := wantMesh(t, run(t, "--incast", "--sample", "2")).Rails[0].Incast
		if len(incast) != 6 || incast[0].Senders != 2 || incast[0].Gbps <= 0 {
			t.Errorf("got %+v", incast)
		}
	})
	t.Run("one link", func(t *testing.T) {
		hosts[4].OnPacketsTo(t, "ip saddr "+name(2)+" meta l4proto udp drop")
		wantMesh(t, run(t, "--wire", "direct"), fmt.Sprintf("link-unreachable %s <-> %s", name(2), name(4)))
		wantMesh(t, run(t), fmt.Sprintf("udp-unreachable %s <-> %s", name(2), name(4)))
		hosts[4].OnPacketsTo(t, "ip saddr "+name(2)+" meta l4proto tcp drop")
		wantMesh(t, run(t), fmt.Sprintf("link-unreachable %s <-> %s", name(2), name(4)))
	})
	t.Run("one direction", func(t *testing.T) {
		hosts[1].MustRun(t, testlab.Shell(`tc qdisc replace dev eth0 root handle 1: htb default 1
			tc class add dev eth0 parent 1: classid 1:1 htb rate 200mbit burst 32k cburst 32k
			tc class add dev eth0 parent 1: classid 1:2 htb rate 20mbit burst 32k cburst 32k
			tc filter add dev eth0 parent 1: protocol ip u32 match ip dst `+name(3)+` flowid 1:2`))
		t.Cleanup(func() { hosts[1].MustRun(t, testlab.Shell(healthy)) })
		wantMesh(t, run(t), fmt.Sprintf("link-slow %s -> %s", name(1), name(3)))
	})
	t.Run("a throttle that drops", func(t *testing.T) {
		t.Cleanup(func() { hosts[5].MustRun(t, testlab.Shell(healthy)) })
		hosts[5].MustRun(t, testlab.Shell("tc qdisc replace dev eth0 root tbf rate 20mbit burst 16k latency 5ms"))
		wantMesh(t, run(t), "node-slow "+name(5))
	})
	t.Run("a firewall", func(t *testing.T) {
		hosts[3].BlockUDP(t, defaultPort)
		wantMesh(t, run(t, "--wire", "direct"), "node-unreachable "+name(3))
	})
	t.Run("a node that stops", func(t *testing.T) {
		p := hosts[0].Start(t, mesh("--timeout", "2s"))
		p.WaitLine(t, "^measuring")
		servers[2].Signal(syscall.SIGSTOP)
		wantMesh(t, p.Wait(t), "node-hung "+name(2))
		wantMesh(t, run(t), "node-hung "+name(2)) // and from the start
	})
}

func TestMeshGoesOnWithoutRanksThatNeverCome(t *testing.T) {
	hosts := meshHosts(t, 5, meshHealthyMbps)
	leader := hosts[0].IPv4.String()
	hosts[0], hosts[3] = nil, nil
	ranks := meshRanks(t, hosts, leader+","+hosts[1].IPv4.String(), "--wait", "4s", "-D", "20ms")
	wantMesh(t, ranks[1].Wait(t), "node-missing rank 0 ("+leader+")", "node-missing rank 3")
	wantSuccess(t, ranks[2])
	wantSuccess(t, ranks[4])
}

func TestAnInterruptedMeshBlamesNoRank(t *testing.T) {
	hosts := meshHosts(t, 4, meshHealthyMbps)
	ranks := meshRanks(t, hosts, hosts[0].IPv4.String(), "-D", "1s")
	ranks[0].WaitLine(t, "^measuring")
	for _, rank := range slices.Backward(ranks) {
		rank.Signal(syscall.SIGTERM)
	}
	wantMesh(t, ranks[0].Wait(t), "interrupted the run")
}

func TestMeshOnDevices(t *testing.T) {
	first, second := lab.BareGuest(t), lab.BareGuest(t)
	// The second rail's ports have only the GID that a MAC address gives.
	for i, guest := range []*testlab.Machine{first, second} {
		guest.MustRun(t, testlab.Shell(fmt.Sprintf(`modprobe -a macvlan rdma_rxe rdma_ucm
			rdma link add rxe0 type rxe netdev eth0
			ip link add bare link eth0 address 52:54:00:00:01:0%d type macvlan mode bridge
			echo 0 >/proc/sys/net/ipv6/conf/bare/accept_dad
			ip link set bare up
			rdma link add rxe1 type rxe netdev bare
			chmod a+rw /dev/infiniband/*`, i+1)))
	}
	host := lab.Host(t)
	_, mesh := meshServers(t, []*testlab.Machine{first, second, host})
	received := func() string {
		return second.MustRun(t, testlab.Shell("cat /sys/class/infiniband/rxe1/ports/1/hw_counters/rcvd_pkts"))
	}
	before := received()
	d := wantMesh(t, host.Run(t, mesh("--timeout", "30s", "--threshold", "10")), "soft-fallback "+host.IPv4.String())
	var rails []string
	for _, rail := range d.Rails {
		if rails = append(rails, rail.Provider+" "+rail.Name); len(rail.Paths) != 2 || min(rail.Paths[0].Gbps, rail.Paths[1].Gbps) <= 0 {
			t.Errorf("got %+v", rail)
		}
		t.Logf("%+v", rail)
	}
	if got := strings.Join(rails, ", "); got != "verbs rxe0:1, verbs rxe1:1" || received() == before {
		t.Errorf("the rails are %s, and rxe1 received %s packets", got, received())
	}
}
