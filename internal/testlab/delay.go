package testlab

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// The machine's port moves to a bridge of its own, which only the relay joins to the switch.
const detourScript = `ip -batch - <<END
link add %[1]s-br up type bridge mcast_snooping 0
link set %[1]s-in mtu %[2]d master %[1]s-br up
link set %[1]s-out mtu %[2]d master br0 up
link set %[1]s master %[1]s-br
END`

// Delay holds back a host's packets in each direction until the test ends, and that share of them
// for a little longer, so that others overtake. The function returned counts those overtaken so far.
//
// It uses a relay between two taps, as not every kernel has netem.
func (l *Lab) Delay(t testing.TB, m *Machine, delay time.Duration, latePercent float64) (reordered func() int) {
	t.Helper()
	return l.relay(t, m, "-delay", delay.String(), "-late", fmt.Sprint(latePercent))
}

func (l *Lab) relay(t testing.TB, m *Machine, flags ...string) (reordered func() int) {
	t.Helper()
	args := slices.Concat(flags, []string{m.Name + "-in", m.Name + "-out"})
	relay, err := m.network.start(Cmd(l.Build(t, "./internal/testlab/relay"), args...).WithTimeout(time.Hour))
	check(t, err)
	t.Cleanup(relay.reap)
	relay.WaitLine(t, "^ready$")
	check(t, m.network.shell(fmt.Sprintf(detourScript, m.Name, m.mtu)))
	t.Cleanup(func() {
		check(t, m.network.shell(fmt.Sprintf("ip link set %[1]s master br0; ip link delete %[1]s-br", m.Name)))
	})
	return func() int {
		stdout, _ := relay.Output()
		return strings.Count(stdout, "overtaken\n")
	}
}
