package testlab

import (
	"fmt"
	"net/netip"
	"testing"
)

// A Machine is a host or a guest. Its one interface is eth0, with an MTU of [DefaultMTU].
type Machine struct {
	Name string
	IPv4 netip.Addr // in 192.0.2.0/24
	IPv6 netip.Addr // in fd00::/64

	client  *client
	network *client  // the switch, whose port for this machine is called Name
	mac     string   // follows the addresses, so that reusing them leaves no stale neighbour entry
	qemu    *Process // nil for a host

	mtu     int
	linkUp  bool
	offload bool
}

func (l *Lab) newMachine(kind string, number byte) *Machine {
	name := fmt.Sprint(kind, number)
	return &Machine{
		Name:    name,
		IPv4:    netip.AddrFrom4([4]byte{192, 0, 2, number}),
		IPv6:    netip.MustParseAddr(fmt.Sprint("fd00::", number)),
		network: l.network.client,
		mac:     fmt.Sprintf("52:54:00:00:00:%02x", number),
		mtu:     DefaultMTU,
		linkUp:  true,
	}
}

// Start starts a command. It is killed when the test ends, and its output logged if that failed.
func (m *Machine) Start(t testing.TB, cmd Command) *Process {
	t.Helper()
	p, err := m.client.start(cmd)
	check(t, err)
	t.Cleanup(func() {
		p.reap()
		if t.Failed() {
			stdout, stderr := p.Output()
			t.Logf("%v%s", p, Result{Stdout: stdout, Stderr: stderr}.transcript())
		}
	})
	return p
}

// Run runs a command to its end, with any status. The test fails if it cannot start or times out.
func (m *Machine) Run(t testing.TB, cmd Command) Result {
	t.Helper()
	p, err := m.client.start(cmd)
	check(t, err)
	t.Cleanup(p.Kill)
	return p.Wait(t)
}

// MustRun returns a command's standard output. The test fails unless it exits with status 0.
func (m *Machine) MustRun(t testing.TB, cmd Command) string {
	t.Helper()
	stdout, err := m.client.mustRun(cmd)
	check(t, err)
	return stdout
}

// WaitRDMAListener waits until a program listens on a port of a guest's RDMA connection manager.
// Servers such as rping do not say when they are ready.
func (m *Machine) WaitRDMAListener(t testing.TB, port int) {
	t.Helper()
	check(t, m.client.shellUntil(fmt.Sprintf("rdma resource show cm_id | grep -q 'LISTEN.*:%d '", port)))
}
