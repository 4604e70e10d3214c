//go:build interop

package interop

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

const dialFromBytes = 1 << 20

// secondAddress is in the lab's subnets, and no machine's.
var secondAddress = map[ipVersion]string{4: "192.0.2.9", 6: "fd00::900"}

// addSecondNIC gives m an eth1 in eth0's subnets. The routing table prefers eth0, whose routes came first.
func addSecondNIC(t *testing.T, m *testlab.Machine) {
	t.Helper()
	m.MustRun(t, testlab.Shell("ip link add link eth0 name eth1 address 52:54:00:00:01:09 type macvlan"))
	t.Cleanup(func() { m.MustRun(t, testlab.Shell("ip link delete eth1")) })
	m.MustRun(t, testlab.Shell(fmt.Sprintf(`
		echo 0 >/proc/sys/net/ipv6/conf/eth1/accept_dad
		ip link set eth1 up
		ip address add %s/24 dev eth1
		ip address add %s/64 dev eth1 nodad`, secondAddress[4], secondAddress[6])))
}

// dialFrom also returns how many bytes eth1 sent meanwhile.
func dialFrom(t *testing.T, m *testlab.Machine, wire, from, to string) (result testlab.Result, byEth1 int) {
	t.Helper()
	sent := func() int {
		counters := m.MustRun(t, testlab.Shell("sed -n 's/ *eth1://p' /proc/net/dev"))
		return expect.Value(strconv.Atoi(strings.Fields(counters)[8]))(t)
	}
	before := sent()
	result = m.Run(t, testlab.Cmd(lab.Build(t, "./interop/testdata/dialfrom"), wire, from, to).AsNobody())
	return result, sent() - before
}

func TestLocalAddrWithTwoNICsInOneSubnet(t *testing.T) {
	client, server := lab.Host(t), lab.Host(t)
	addSecondNIC(t, client)
	client.MustRun(t, testlab.Shell("cd /proc/sys/net/ipv4/conf/all; echo 1 >arp_ignore; echo 2 >arp_announce; echo 2 >rp_filter"))
	startServer(t, server, testlab.Cmd(lab.Build(t, "./interop/testdata/dialfrom")).AsNobody())
	wires := map[string]string{"auto": "iwarp", "iwarp": "iwarp", "direct": "direct", "roce": "roce"}
	want := func(wire, from string, v ipVersion, second, warned bool) {
		t.Helper()
		result, sent := dialFrom(t, client, wire, from, v.of(server).String())
		wantText(t, result.Stdout, "wire "+wires[wire])
		if second && sent < dialFromBytes || !second && sent > dialFromBytes/100 || strings.Contains(result.Stderr, "arp_ignore") != warned {
			t.Errorf("%s from %s: eth1 sent %d bytes; %v", wire, from, sent, result)
		}
	}
	for wire := range wires {
		for _, v := range ipVersions {
			want(wire, secondAddress[v], v, true, false)
			want(wire, v.of(client).String(), v, false, false)
		}
	}

	// As after ARP flux, the server sends to eth0 what is for eth1's address.
	mac := strings.Fields(client.MustRun(t, testlab.Shell("ip -brief link show eth0")))[2]
	server.MustRun(t, testlab.Shell(fmt.Sprintf("ip neighbour replace %s lladdr %s dev eth0", secondAddress[4], mac)))
	for wire, taken := range wires {
		want(wire, secondAddress[4], 4, taken != "iwarp", taken == "iwarp")
	}

	client.MustRun(t, testlab.Shell("ip link set eth1 down"))
	for wire := range wires {
		result, _ := dialFrom(t, client, wire, secondAddress[4], server.IPv4.String())
		wantText(t, result.Stderr, "unreachable")
	}
}

// A macvlan's addresses also belong to the RDMA device below it, so these NICs are veths, and
// the server has a network namespace in the guest. A veth answers ARP before rdma_resolve_ip has
// queued its request, which the dial must survive.
func TestLocalAddrChoosesAmongRXEDevices(t *testing.T) {
	guest := lab.Guest(t)
	lab.AddModules(t, guest, "veth", "bridge")
	program := lab.Build(t, "./interop/testdata/dialfrom")
	server := guest.Start(t, testlab.Cmd("unshare", "--net", program))
	server.WaitLine(t, "listening")
	t.Cleanup(func() {
		guest.MustRun(t, testlab.Shell("for n in 1 2; do rdma link delete rxe$n; ip link delete eth$n; done"))
	})
	guest.MustRun(t, testlab.Shell(fmt.Sprintf(`
		there="nsenter --net --target %[1]d"
		$there ip link add name switch up type bridge
		$there ip address add 198.51.100.9/24 dev switch
		for n in 2 1; do
			ip link add name eth$n type veth peer name port$n netns %[1]d
			$there ip link set port$n master switch up
			echo 1 >/proc/sys/net/ipv4/conf/eth$n/arp_ignore
			ip link set eth$n up
			ip address add 198.51.100.$n/24 dev eth$n
			rdma link add rxe$n type rxe netdev eth$n
		done`, server.PID())))
	for _, n := range []string{"1", "2"} { // the routing table prefers eth2
		result, sent := dialFrom(t, guest, "auto", "198.51.100."+n, "198.51.100.9")
		if !strings.Contains(result.Stdout, "device rxe"+n) || (sent >= dialFromBytes) != (n == "1") {
			t.Errorf("from NIC %s: eth1 sent %d bytes; %v", n, sent, result)
		}
	}
}
