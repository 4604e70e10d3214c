package testlab

import (
	"fmt"
	"testing"
	"time"
)

// A Path is a way between two hosts with a bottleneck in one direction.
type Path struct {
	Mbps       int // the bottleneck's rate
	QueueBytes int // what waits for it; more is dropped

	RoundTrip   time.Duration // added, half in each direction
	LossPercent float64       // of packets, at random, in each direction
	SwapPercent float64       // of data packets, which change places with the next; it needs a RoundTrip
}

// The router has one interface, and must not tell the sender of the shorter way.
const bottleneckScript = `
cd /proc/sys/net/ipv4
echo 1 >ip_forward
echo 0 >conf/all/send_redirects
echo 0 >conf/eth0/send_redirects
tc qdisc add dev eth0 root tbf rate %dmbit burst %d limit %d`

// Route makes one host reach another by a path, over IPv4, until the test ends. The function
// returned counts the packets swapped so far.
//
// The bottleneck is on a new router. On the host or the switch, its queue would still count as the
// sending socket's, and TCP would hold back before it overflowed.
func (l *Lab) Route(t testing.TB, from, to *Machine, p Path) (swapped func() int) {
	t.Helper()
	router := l.Host(t)
	// A fast link needs a large burst to make up for late timers. A slow one gets two packets or more.
	burst := min(32<<10, 3200*p.Mbps)
	check(t, router.client.shell(fmt.Sprintf(bottleneckScript, p.Mbps, burst, p.QueueBytes)))
	check(t, from.client.shell(fmt.Sprintf("ip route add %v via %v", to.IPv4, router.IPv4)))
	t.Cleanup(func() { check(t, from.client.shell(fmt.Sprintf("ip route delete %v", to.IPv4))) })
	// Otherwise a connection starts with what the one before it learnt about the path.
	check(t, from.client.shell("echo 1 >/proc/sys/net/ipv4/tcp_no_metrics_save"))

	// What is lost towards the far host is lost before the bottleneck, and takes none of its rate.
	if p.LossPercent > 0 {
		from.DropPercent(t, p.LossPercent)
	}
	if p.RoundTrip == 0 {
		return func() int { return 0 }
	}
	return l.relay(t, from, "-delay", (p.RoundTrip / 2).String(), "-swap", fmt.Sprint(p.SwapPercent))
}
