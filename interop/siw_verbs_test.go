//go:build interop

package interop

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// beyondSIW returns a pattern of the conformance cases that ask more than siw gives.
func beyondSIW(dialer, listener suiteEnd) string {
	var cases []string
	if dialer.provider == "verbs" {
		// These want ErrAccess at the dialer. siw gives the cause of a Terminate only to the
		// kernel's log (siw_proc_terminate).
		cases = append(cases, "protection/(write-|read-|isolated-keys)", "regions/close-under-writes")
	}
	if listener.provider == "verbs" {
		// An address that wraps passes siw's check of the range (siw_check_mem), and then fails as a fault of its own.
		cases = append(cases, "protection/write-wrapping")
	}
	return "TestConformance/" + strings.Join(cases, "|TestConformance/")
}

// runSuiteOnIWARP runs the groups of conformance cases that match pattern, where at least one end is siw.
func runSuiteOnIWARP(t *testing.T, dialer, listener suiteEnd, pattern string) {
	t.Helper()
	suite := lab.BuildTest(t, "./internal/conformance")
	start := func(e suiteEnd, args ...string) *testlab.Process {
		args = append(args, "-provider", e.provider)
		if e.provider == "soft" {
			args = append(args, "-wire", "iwarp")
		}
		return e.machine.Start(t, testlab.Cmd(suite, args...).WithEnv(e.env...).AsNobody().WithTimeout(20*time.Minute))
	}
	server := start(listener, "-test.run", "^TestConformance$", "-listen", ":7174")
	server.WaitLine(t, "listening on")
	client := start(dialer, "-test.v", "-test.run", "^TestConformance$/("+pattern+")",
		"-test.skip", beyondSIW(dialer, listener), "-peer", at(listener.machine.IPv4, defaultPort))
	wantSuccess(t, client)
	wantSuccess(t, server)
	stdout, _ := client.Output()
	wantText(t, stdout, "--- PASS: TestConformance/")
}

func TestVerbsConformanceOnSIW(t *testing.T) {
	first, second := lab.SIWGuests(t)
	runSuiteOnIWARP(t, suiteEnd{first, "verbs", nil}, suiteEnd{second, "verbs", nil}, "")
}

func TestVerbsPingOnSIW(t *testing.T) {
	client, server := lab.SIWGuests(t)
	wantText(t, client.Run(t, automatic(t, "ping", server.IPv4.String())).Stderr, "nothing is listening on port 7174")
	for _, ip := range ipVersions {
		rping := startRpingServer(t, server, ip, 60000)
		output := client.MustRun(t, automatic(t, "ping", "-c", strconv.Itoa(pings), "-i", "0", "--size", "60000", ip.of(server).String()))
		wantText(t, output, "verbs", "siw0", allVerified)
		rping.Wait(t)
	}
}
