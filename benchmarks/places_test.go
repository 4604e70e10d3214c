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
type place int

const (
	loopback  place = iota // of one namespace
	lossyLink              // MTU 1500, offloads off, 1% dropped each way
	guests
)

// A pair is the two ends of a place. Everything runs there as root, so that the machine's limit on
// socket buffers shapes no figure, and nothing is pinned to a CPU.
type pair struct {
	client, server *testlab.Machine
	address        string // the server's
}

func (p place) make(t *testing.T) pair {
	switch p {
	case lossyLink:
		client, server := lab.Host(t), lab.Host(t)
		client.SetMTU(t, 1500)
		server.SetMTU(t, 1500)
		server.DropPercent(t, 1)
		return pair{client, server, server.IPv4.String()}
	case guests:
		client, server := lab.Guests(t)
		return pair{client, server, server.IPv4.String()}
	}
	host := lab.Host(t)
	return pair{host, host, "127.0.0.1"}
}

// duration is the measured time of each run there, the same for Verbena and its peers.
func (p place) duration() time.Duration {
	switch p {
	case lossyLink:
		return max(duration.Round(time.Second), time.Second) // iperf3 counts whole seconds
	case guests:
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
