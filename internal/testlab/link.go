package testlab

import (
	"errors"
	"fmt"
	"testing"
)

// DefaultMTU is every link's first MTU. It fits RoCE's largest payload, 4096 bytes.
const DefaultMTU = 4200

// SetMTU changes the MTU of the machine's link, at both of its ends; a guest's rxe device follows.
// The switch silently drops larger packets from other machines. IPv6 needs at least 1280.
func (m *Machine) SetMTU(t testing.TB, mtu int) {
	t.Helper()
	change(t, &m.mtu, mtu, m.applyMTU)
}

// SetLinkUp takes eth0 down or brings it up. It keeps its addresses, and commands still run.
func (m *Machine) SetLinkUp(t testing.TB, up bool) {
	t.Helper()
	change(t, &m.linkUp, up, m.applyLinkUp)
}

// SetOffload chooses between a realistic and a fast link for a host.
//
// It starts off: the kernel cuts up GSO trains before they leave and nothing joins them again, so
// packets cross one by one, as on a wire. With it on at both hosts a train crosses whole, which
// benchmarks and tests of GRO need. But a train is then lost as one packet, and passes any MTU.
func (m *Machine) SetOffload(t testing.TB, on bool) {
	t.Helper()
	if m.qemu != nil {
		t.Fatal("testlab: a guest's link has no offloads")
	}
	change(t, &m.offload, on, m.applyOffload)
}

// change applies a setting until the test ends.
func change[T any](t testing.TB, setting *T, value T, apply func(T) error) {
	t.Helper()
	previous := *setting
	t.Cleanup(func() {
		*setting = previous
		check(t, apply(previous))
	})
	*setting = value
	check(t, apply(value))
}

func (m *Machine) applyMTU(mtu int) error {
	return errors.Join(
		m.network.shell(fmt.Sprintf("ip link set %s mtu %d", m.Name, mtu)),
		m.client.shell(fmt.Sprintf("ip link set eth0 mtu %d", mtu)),
	)
}

func (m *Machine) applyLinkUp(up bool) error {
	if !up {
		return m.client.shell("ip link set eth0 down")
	}
	if err := m.client.shell("ip link set eth0 up"); err != nil {
		return err
	}
	// The kernel notices a carrier up to a second late, and drops packets until then.
	return errors.Join(
		m.client.shellUntil("ip link show eth0 | grep -q 'state UP'"),
		m.network.shellUntil("ip -details link show "+m.Name+" | grep -q 'state forwarding'"),
	)
}

func (m *Machine) applyOffload(on bool) error {
	state := "off"
	if on {
		state = "on"
	}
	// GRO is off on a veth from the start, and whole trains do not need it.
	features := fmt.Sprintf(" tso %[1]s gso %[1]s tx-udp-segmentation %[1]s gro off", state)
	return errors.Join(
		m.network.shell("ethtool -K "+m.Name+features),
		m.client.shell("ethtool -K eth0"+features),
	)
}

const addressScript = `
cd /proc/sys/net/ipv6/conf/eth0
echo 0 >accept_dad
echo 1 >keep_addr_on_down
ip -batch - <<END
link set lo up
link set eth0 mtu %d
address add %v/24 dev eth0
address add %v/64 dev eth0 nodad
END`

func (m *Machine) joinSwitch() error {
	if err := m.network.shell(fmt.Sprintf("ip link set %s mtu %d master br0 up", m.Name, m.mtu)); err != nil {
		return err
	}
	if err := m.client.shell(fmt.Sprintf(addressScript, m.mtu, m.IPv4, m.IPv6)); err != nil {
		return err
	}
	return m.applyLinkUp(true)
}
