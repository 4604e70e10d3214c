//go:build interop

package benchmarks

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A place is where a measurement runs.
type place struct {
	network    network
	suffix     string       // for the names of rows and measurements
	congestion string       // every TCP connection's congestion control, between hosts
	path       testlab.Path // on a routed network
}

type network int

const (
	ownLoopback network = iota // of one namespace
	cable                      // a veth, MTU 1500, offloads on
	fastSwitch                 // the lab's MTU, offloads on
	lossySwitch                // MTU 1500, offloads off, 1% dropped each way
	routed                     // MTU 1500, offloads off, through a bottleneck
	rxeGuests
	siwGuests
)

var (
	loopback = place{network: ownLoopback, congestion: "cubic"}
	veth     = place{network: cable, suffix: "-veth", congestion: "cubic"}
	switched = place{network: fastSwitch, congestion: "cubic"}
	// Only iperf3 uses TCP there, and it replaces Reno with the algorithm that it is given.
	lossyLink     = place{network: lossySwitch, suffix: "-lossy", congestion: "reno"}
	guests        = place{network: rxeGuests}
	guestsWithSIW = place{network: siwGuests}
)

func (p place) withBBR() place {
	p.suffix, p.congestion = p.suffix+"-bbr", "bbr"
	return p
}

func (p place) emulated() bool { return p.network == rxeGuests || p.network == siwGuests }

// rdmaMTU is the largest that fits the place's link.
func (p place) rdmaMTU() int {
	if p.network == ownLoopback || p.network == fastSwitch || p.emulated() {
		return 4096
	}
	return 1024
}

// A pair is the two ends of a place. Everything runs there as root, so that the machine's limit on
// socket buffers shapes no figure, and nothing is pinned to a CPU.
type pair struct {
	client, server *testlab.Machine
	address        string // the server's
}

const ethernetMTU = 1500

func (p place) make(t *testing.T) pair {
	var client, server *testlab.Machine
	switch p.network {
	case ownLoopback:
		host := lab.Host(t)
		host.SetCongestionControl(t, p.congestion)
		return pair{host, host, "127.0.0.1"}
	case cable:
		client, server = lab.CabledHosts(t, ethernetMTU)
	case fastSwitch:
		client, server = lab.Host(t), lab.Host(t)
		client.SetOffload(t, true)
		server.SetOffload(t, true)
	case lossySwitch:
		client, server = ethernetHosts(t)
		server.DropPercent(t, 1)
	case routed:
		client, server = ethernetHosts(t)
		lab.Route(t, client, server, p.path)
	case rxeGuests:
		client, server = lab.Guests(t)
	case siwGuests:
		client, server = lab.SIWGuests(t)
	}
	if p.congestion != "" {
		client.SetCongestionControl(t, p.congestion)
		server.SetCongestionControl(t, p.congestion)
	}
	return pair{client, server, server.IPv4.String()}
}

func ethernetHosts(t *testing.T) (a, b *testlab.Machine) {
	a, b = lab.Host(t), lab.Host(t)
	a.SetMTU(t, ethernetMTU)
	b.SetMTU(t, ethernetMTU)
	return a, b
}

// duration is the measured time of each run there, the same for Verbena and its peers.
func (p place) duration() time.Duration {
	switch {
	case p.network == lossySwitch:
		return max(duration.Round(time.Second), time.Second) // iperf3 counts whole seconds
	case p.network == routed:
		return pathDuration
	case p.emulated():
		return 2 * time.Second // a full send queue alone takes half a second
	}
	return *duration
}

// startTCPServer waits for the port, since peers do not say when they are ready.
func (p pair) startTCPServer(t *testing.T, cmd testlab.Command, port int) {
	p.server.Start(t, cmd)
	wait := fmt.Sprintf("until ss -Hltn 'sport = :%d' | grep -q .; do sleep 0.01; done", port)
	p.server.MustRun(t, testlab.Shell(wait).WithTimeout(30*time.Second))
}

func (p pair) runClient(t *testing.T, cmd testlab.Command, parse func(string) (output.Figures, error)) output.Figures {
	text := p.client.MustRun(t, cmd)
	figures, err := parse(text)
	if err != nil {
		t.Fatalf("%v: %v, in:\n%s", cmd, err, text)
	}
	return figures
}

// command formats a command line whose arguments hold no spaces.
func command(program, format string, values ...any) testlab.Command {
	return testlab.Cmd(program, strings.Fields(fmt.Sprintf(format, values...))...)
}
