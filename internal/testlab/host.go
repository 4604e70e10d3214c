package testlab

import (
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"testing"
)

// The last byte of a host's IPv4 address. Guests have lower ones.
const firstHost, lastHost = 10, 254

// Host returns a new machine that runs on the real kernel, at full speed and with no RDMA device.
// It sees the real machine's files, but has its own network and processes.
func (l *Lab) Host(t testing.TB) *Machine {
	t.Helper()
	m, pid := l.startHost(t)

	// Each end is born in its namespace, so the real machine never has either.
	_, err := output(exec.Command("ip", "link", "add",
		"name", m.Name, "netns", strconv.Itoa(l.network.agent.Process.Pid), "type", "veth",
		"peer", "name", "eth0", "address", m.mac, "netns", pid))
	check(t, err)
	// A dead namespace loses its interfaces only later, too late to reuse the name.
	t.Cleanup(func() { check(t, m.network.shell("ip link delete "+m.Name)) })

	check(t, m.applyOffload(false))
	check(t, m.joinSwitch())
	return m
}

// CabledHosts returns two new hosts that one veth joins, with its offloads on. They are not on the
// switch, so they reach no other machine, and the methods that change or damage a link fail on them.
func (l *Lab) CabledHosts(t testing.TB, mtu int) (a, b *Machine) {
	t.Helper()
	a, pidA := l.startHost(t)
	b, pidB := l.startHost(t)
	_, err := output(exec.Command("ip", "link", "add", "name", "eth0", "netns", pidA, "type", "veth",
		"peer", "name", "eth0", "netns", pidB))
	check(t, err)
	for _, m := range []*Machine{a, b} {
		m.mtu, m.offload = mtu, true
		check(t, m.client.shell(fmt.Sprintf(addressScript, mtu, m.IPv4, m.IPv6)+"\nip link set eth0 up"))
	}
	for _, m := range []*Machine{a, b} {
		check(t, m.client.shellUntil("ip link show eth0 | grep -q 'state UP'"))
	}
	return a, b
}

// startHost returns a host that has no link yet, and the ID of a process in its namespaces.
func (l *Lab) startHost(t testing.TB) (m *Machine, pid string) {
	t.Helper()
	l.ensureStarted(t)
	number, err := l.claimHostNumber()
	check(t, err)
	t.Cleanup(func() { l.releaseHostNumber(number) })

	m = l.newMachine("host", number)
	ns, err := startNamespaces(m.Name, l.agentPath, "host")
	check(t, err)
	t.Cleanup(ns.close)
	m.client = ns.client
	m.client.workDir = l.shareDir()
	return m, strconv.Itoa(ns.agent.Process.Pid)
}

// claimHostNumber goes round all the numbers, so that a guest's retransmissions to a host that has
// gone do not reach the next test's.
func (l *Lab) claimHostNumber() (byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range lastHost - firstHost + 1 {
		if l.newestHost++; l.newestHost < firstHost || l.newestHost > lastHost {
			l.newestHost = firstHost
		}
		if !l.hostNumbers[l.newestHost] {
			l.hostNumbers[l.newestHost] = true
			return l.newestHost, nil
		}
	}
	return 0, errors.New("every host address is in use")
}

func (l *Lab) releaseHostNumber(number byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.hostNumbers, number)
}
