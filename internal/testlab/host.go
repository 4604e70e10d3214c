package testlab

import (
	"errors"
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
	l.ensureStarted(t)
	number, err := l.claimHostNumber()
	check(t, err)
	t.Cleanup(func() { l.releaseHostNumber(number) })

	m := l.newMachine("host", number)
	ns, err := startNamespaces(m.Name, l.agentPath, "host")
	check(t, err)
	t.Cleanup(ns.close)
	m.client = ns.client
	m.client.workDir = l.shareDir()

	// Each end is born in its namespace, so the real machine never has either.
	_, err = output(exec.Command("ip", "link", "add",
		"name", m.Name, "netns", strconv.Itoa(l.network.agent.Process.Pid), "type", "veth",
		"peer", "name", "eth0", "address", m.mac, "netns", strconv.Itoa(ns.agent.Process.Pid)))
	check(t, err)
	// A dead namespace loses its interfaces only later, too late to reuse the name.
	t.Cleanup(func() { check(t, m.network.shell("ip link delete "+m.Name)) })

	check(t, m.applyOffload(false))
	check(t, m.joinSwitch())
	return m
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
