package testlab

import (
	"fmt"
	"testing"
)

// A namespace's default must be in the real machine's tcp_allowed_congestion_control, but a route
// takes any algorithm. The default is then Reno, which is always allowed: a socket that was created
// under BBR would go on pacing after the route had replaced it.
const congestionScript = `
setting=/proc/sys/net/ipv4/tcp_congestion_control
if echo %[1]s >$setting; then exit; fi
echo reno >$setting
ip -4 route show table all | grep -v '^broadcast' | while read -r route; do
	ip -4 route change ${route%%%% linkdown} congctl %[1]s
done`

// SetCongestionControl makes an algorithm, such as "cubic", the default of a host's new TCP
// connections over IPv4. Call it once for a host, after its routes are in place.
func (m *Machine) SetCongestionControl(t testing.TB, algorithm string) {
	t.Helper()
	check(t, m.client.shell(fmt.Sprintf(congestionScript, algorithm)))
}
