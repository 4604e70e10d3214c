//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

const pings = 3

// An rpingCase is one setting in which Verbena meets rdma-core's rping.
type rpingCase struct {
	ip                ipVersion
	hostMTU, guestMTU int
	udp               string // VERBENA_UDP
	size              int
}

// Any two values of different fields meet in one of the first eight.
var coveringRpingCases = []rpingCase{
	{4, 1500, 1500, "", 60000},
	{6, 1500, 1500, "nogso", 64},
	{4, 4200, 4200, "nogso", 60000},
	{6, 4200, 4200, "", 64},
	{4, 1500, 4200, "nogso", 64},
	{6, 1500, 4200, "", 60000},
	{4, 4200, 1500, "", 64},
	{6, 4200, 1500, "nogso", 60000},
	{4, 4200, 4200, "portable", 60000},
}

func TestPingToRping(t *testing.T)  { runRpingCases(t, coveringRpingCases, pingToRping) }
func TestRpingToServe(t *testing.T) { runRpingCases(t, coveringRpingCases, rpingToServe) }

type rpingTest func(t *testing.T, c rpingCase, host, guest *testlab.Machine)

func runRpingCases(t *testing.T, cases []rpingCase, test rpingTest) {
	for _, c := range cases {
		name := fmt.Sprintf("IPv%d,host=%d,guest=%d,%s,%dB", c.ip, c.hostMTU, c.guestMTU, cmp.Or(c.udp, "gso"), c.size)
		t.Run(name, func(t *testing.T) {
			host, guest := lab.Host(t), lab.Guest(t)
			host.SetMTU(t, c.hostMTU)
			guest.SetMTU(t, c.guestMTU)
			test(t, c, host, guest)
		})
	}
}

// rdmaMTU is the largest that fits each link MTU that the tests use.
var rdmaMTU = map[int]int{1500: 1024, 4200: 4096}

// startRpingServer starts a server for one client: a dialer gets no second try.
func startRpingServer(t *testing.T, guest *testlab.Machine, ip ipVersion, size int) *testlab.Process {
	t.Helper()
	server := guest.Start(t, testlab.Cmd("rping", "-s", "-a", ip.of(guest).String(), "-S", strconv.Itoa(size)))
	guest.WaitRDMAListener(t, defaultPort)
	return server
}

func ping(t *testing.T, target netip.Addr, size int, flags ...string) testlab.Command {
	t.Helper()
	args := []string{"ping", target.String(), "-c", strconv.Itoa(pings), "-i", "0", "-s", strconv.Itoa(size)}
	return soft(t, append(args, flags...)...)
}

var allVerified = fmt.Sprintf("%d sent, %[1]d verified", pings)

func pingToRping(t *testing.T, c rpingCase, host, guest *testlab.Machine) {
	server := startRpingServer(t, guest, c.ip, c.size)
	output := host.MustRun(t, ping(t, c.ip.of(guest), c.size).WithEnv("VERBENA_UDP="+c.udp))
	wantText(t, output, fmt.Sprintf("wire roce, MTU %d", rdmaMTU[min(c.hostMTU, c.guestMTU)]), allVerified)
	wantText(t, server.Wait(t).Stderr, "DISCONNECT EVENT")
}

func rpingToServe(t *testing.T, c rpingCase, host, guest *testlab.Machine) {
	server := startServer(t, host, soft(t, "serve").WithEnv("VERBENA_UDP="+c.udp))
	output := guest.MustRun(t, testlab.Cmd("rping", "-c", "-V", "-v",
		"-a", c.ip.of(host).String(), "-C", strconv.Itoa(pings), "-S", strconv.Itoa(c.size)))
	if n := strings.Count(output, "ping data: "); n != pings {
		t.Errorf("rping validated %d pings, want %d", n, pings)
	}
	// Linux dials with its own link's MTU, whatever ours is.
	wantText(t, server.WaitLine(t, `\(soft, wire roce`), fmt.Sprintf("MTU %d", rdmaMTU[c.guestMTU]), ": done")
	_, log := server.Output()
	if warned, narrower := strings.Contains(log, "give both links one MTU"), c.hostMTU < c.guestMTU; warned != narrower {
		t.Errorf("warned of a narrow link: %v, want %v", warned, narrower)
	}
}
