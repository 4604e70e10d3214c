package testlab

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// A Rail is one of several links between two machines.
type Rail struct {
	// Mbps limits a rail between hosts, in each direction. With zero it is as fast as the machine.
	Mbps int
	// A and B are its addresses at the two machines, each in a /24. By default rail N has
	// 198.18.N.1 and 198.18.N.2, of the range that RFC 2544 sets aside for tests.
	A, B netip.Addr

	// NIC is the name of its interface at both machines. The lab sets it.
	NIC  string
	ends [2]*Machine
}

func (r *Rail) join(number int, a, b *Machine) {
	r.NIC, r.ends = fmt.Sprint("eth", number), [2]*Machine{a, b}
	if !r.A.IsValid() {
		r.A = netip.AddrFrom4([4]byte{198, 18, byte(number), 1})
		r.B = r.A.Next()
	}
}

// RailHosts returns two new hosts that only these rails join. Each is a veth with an MTU of 1500 and its
// offloads on. The hosts are not on the switch, and their IPv4 is that of the first rail.
func (l *Lab) RailHosts(t testing.TB, rails ...*Rail) (a, b *Machine) {
	t.Helper()
	a, pidA := l.startHost(t)
	b, pidB := l.startHost(t)
	for i, r := range rails {
		r.join(i, a, b)
		_, err := output(exec.Command("ip", "link", "add", "name", r.NIC, "netns", pidA, "type", "veth", "peer", "name", r.NIC, "netns", pidB))
		check(t, err)
		r.bringUp(t)
	}
	a.IPv4, b.IPv4 = rails[0].A, rails[0].B
	return a, b
}

// GuestRails returns the link of two guests, and a second one that lasts until the test ends. That
// has an RDMA device of a driver, "rxe" or "siw", at each end. It is a VXLAN that names no device
// below it, as the addresses of a VLAN or a macvlan would also belong to eth0's RDMA device. It
// crosses the first link, so only the second can be cut alone.
func (l *Lab) GuestRails(t testing.TB, a, b *Machine, driver string) (first, second *Rail) {
	t.Helper()
	first, r := &Rail{A: a.IPv4, B: b.IPv4}, new(Rail)
	first.join(0, a, b)
	r.join(1, a, b)
	for i, m := range r.ends {
		l.AddModules(t, m, "vxlan")
		m.MustRun(t, Shell(fmt.Sprintf("ip link add eth1 mtu 1500 type vxlan id 1 remote %v dstport %d", r.ends[1-i].IPv4, vxlanPort)))
		t.Cleanup(func() { m.MustRun(t, Shell("ip link delete eth1")) })
	}
	r.bringUp(t)
	for _, m := range r.ends {
		m.MustRun(t, Shell(fmt.Sprintf("rdma link add %[1]s1 type %[1]s netdev eth1", driver)))
		t.Cleanup(func() { m.MustRun(t, Cmd("rdma", "link", "delete", driver+"1")) })
	}
	return first, r
}

const vxlanPort = 4789

func (r *Rail) bringUp(t testing.TB) {
	t.Helper()
	for i, addr := range []netip.Addr{r.A, r.B} {
		script := fmt.Sprintf("ip link set lo up; ip address add %v/24 dev %[2]s; ip link set %[2]s up", addr, r.NIC)
		if r.Mbps > 0 { // the burst is 1 ms or more, which makes up for late timers, and holds a GSO train
			script += fmt.Sprintf("; tc qdisc add dev %s root tbf rate %dmbit burst %d limit 8m", r.NIC, r.Mbps, max(125*r.Mbps, 128<<10))
		}
		check(t, r.ends[i].client.shell(script))
	}
	r.awaitCarrier(t)
}

func (r *Rail) awaitCarrier(t testing.TB) {
	t.Helper()
	for _, m := range r.ends {
		check(t, m.client.shellUntil("ip link show "+r.NIC+" | grep -qE 'state (UP|UNKNOWN)'"))
	}
}

// Drop silently loses all that crosses the rail, ARP too, until heal is called.
func (r *Rail) Drop(t testing.TB) (heal func()) {
	t.Helper()
	if a := r.ends[0]; a.qemu != nil {
		return a.filter(t, fmt.Sprintf("udp dport %d drop", vxlanPort))
	}
	nft := func(script string) {
		for _, m := range r.ends {
			m.MustRun(t, Cmd("nft", script))
		}
	}
	// On the way out, a drop would fail the sender's system call.
	nft(fmt.Sprintf("table netdev cut_%s { chain in { type filter hook ingress device %[1]s priority 0; policy drop; }; }", r.NIC))
	return func() { nft("delete table netdev cut_" + r.NIC) }
}

// SetDown takes the rail's interface down at the first machine, until heal is called. Between
// hosts the other end loses its carrier.
func (r *Rail) SetDown(t testing.TB) (heal func()) {
	t.Helper()
	check(t, r.ends[0].client.shell("ip link set "+r.NIC+" down"))
	return func() {
		check(t, r.ends[0].client.shell("ip link set "+r.NIC+" up"))
		r.awaitCarrier(t)
	}
}

// countBytes prints what an interface has received and sent.
const countBytes = `sed -n 's/^ *%s://p' /proc/net/dev | { read -r in _ _ _ _ _ _ _ out _; echo $((in + out)); }`

// Carried returns how many bytes have crossed the rail in both directions, with their headers.
func (r *Rail) Carried(t testing.TB) int {
	t.Helper()
	bytes, err := strconv.Atoi(strings.TrimSpace(r.ends[0].MustRun(t, Shell(fmt.Sprintf(countBytes, r.NIC)))))
	check(t, err)
	return bytes
}

// AwaitTraffic waits until that many more bytes have crossed the rail.
func (r *Rail) AwaitTraffic(t testing.TB, bytes int) {
	t.Helper()
	check(t, r.ends[0].client.shellUntil(fmt.Sprintf("[ $("+countBytes+") -ge %d ]", r.NIC, r.Carried(t)+bytes)))
}
