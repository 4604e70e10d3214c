//go:build interop

package interop

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

const byHand = "VERBENA_VERBS=byhand"

// automatic returns a verbena command that chooses its own provider, without privileges.
func automatic(t *testing.T, args ...string) testlab.Command {
	t.Helper()
	return testlab.Cmd(lab.Build(t, "./cmd/verbena"), args...).AsNobody()
}

func wantSuccess(t *testing.T, p *testlab.Process) {
	t.Helper()
	if result := p.Wait(t); result.ExitCode != 0 {
		t.Errorf("%v: %v", p, result)
	}
}

func at(addr netip.Addr, port uint16) string { return netip.AddrPortFrom(addr, port).String() }

// A suiteEnd is one half of a run of the conformance suite.
type suiteEnd struct {
	machine  *testlab.Machine
	provider string
	env      []string
}

// runSuite runs the cases that match pattern. Flags go to the build.
func runSuite(t *testing.T, dialer, listener suiteEnd, pattern string, flags ...string) {
	t.Helper()
	suite := lab.BuildTest(t, "./internal/conformance", flags...)
	start := func(e suiteEnd, args ...string) *testlab.Process {
		cmd := testlab.Cmd(suite, append(args, "-provider", e.provider)...)
		return e.machine.Start(t, cmd.WithEnv(e.env...).AsNobody().WithTimeout(20*time.Minute))
	}
	server := start(listener, "-test.run", "^TestConformance$", "-listen", ":7174")
	server.WaitLine(t, "listening on")
	client := start(dialer, "-test.v", "-test.run", "^TestConformance$/("+pattern+")", "-peer", at(listener.machine.IPv4, defaultPort))
	wantSuccess(t, client)
	wantSuccess(t, server)
	stdout, _ := client.Output()
	wantText(t, stdout, "--- PASS: TestConformance/")
}

// runSuiteEveryWay runs the cases of one pattern between devices, and of another in the other pairings.
func runSuiteEveryWay(t *testing.T, betweenDevices, otherwise string, flags ...string) {
	first, second := lab.Guests(t)
	t.Run("verbs-to-verbs", func(t *testing.T) {
		runSuite(t, suiteEnd{first, "verbs", nil}, suiteEnd{second, "verbs", nil}, betweenDevices, flags...)
	})
	t.Run("by-hand", func(t *testing.T) {
		forced := []string{byHand}
		runSuite(t, suiteEnd{first, "verbs", forced}, suiteEnd{second, "verbs", nil}, otherwise, flags...)
	})
	t.Run("soft-to-verbs", func(t *testing.T) {
		runSuite(t, suiteEnd{lab.Host(t), "soft", nil}, suiteEnd{first, "verbs", nil}, otherwise, flags...)
	})
	t.Run("verbs-to-soft", func(t *testing.T) {
		runSuite(t, suiteEnd{first, "verbs", nil}, suiteEnd{lab.Host(t), "soft", nil}, otherwise, flags...)
	})
}

func TestVerbsConformance(t *testing.T) {
	runSuiteEveryWay(t, "", "connect|atomics|immediates|order")
}

// The provider's own tests skip without a device, and here they must not.
func TestVerbsProviderOnRxe(t *testing.T) {
	guest := lab.Guest(t)
	tests := lab.BuildTest(t, "./internal/provider/ibv")
	t.Log(guest.MustRun(t, testlab.Cmd(tests, "-test.v", "-test.timeout=100s", "-address", guest.IPv4.String()).AsNobody()))
}

func TestVerbsPingToRping(t *testing.T) {
	client, server := lab.Guests(t)
	for _, ip := range ipVersions {
		rping := startRpingServer(t, server, ip, 60000)
		output := client.MustRun(t, automatic(t, "ping", "-c", strconv.Itoa(pings), "-i", "0", "--size", "60000", ip.of(server).String()))
		wantText(t, output, "verbs", "rxe0", allVerified)
		rping.Wait(t)
	}
}

func TestVerbsServeAcceptsOnBoth(t *testing.T) {
	client, server := lab.Guests(t)
	serve := startServer(t, server, automatic(t, "serve"))
	count := strconv.Itoa(pings)
	for _, ip := range ipVersions {
		client.MustRun(t, testlab.Cmd("rping", "-c", "-V", "-C", count, "-a", ip.of(server).String()))
	}
	target := server.IPv4.String()
	wantText(t, client.MustRun(t, automatic(t, "ping", "-i", "0", "-c", count, target)), "verbs", allVerified)
	wantText(t, lab.Host(t).MustRun(t, automatic(t, "ping", "-i", "0", "-c", count, target)), "soft", allVerified)
	wantText(t, server.MustRun(t, automatic(t, "ping", "-i", "0", "-c", count, "localhost")), "soft", allVerified)
	wantText(t, server.MustRun(t, automatic(t, "ping", "-i", "0", "-c", count, "-d", "rxe0:1", "localhost")), "verbs", allVerified)
	if _, stderr := serve.Output(); strings.Contains(stderr, "warning") {
		t.Errorf("the server warned:\n%s", stderr)
	}
}

func TestVerbsBenchVerifies(t *testing.T) {
	client, server := lab.Guests(t)
	startServer(t, server, automatic(t, "serve"))
	for _, op := range []string{"write", "read", "send"} {
		bench := automatic(t, "bench", server.IPv4.String(), "--op", op, "--mode", "bw", "--verify", "-D", "0.5")
		wantText(t, client.MustRun(t, bench), "verbs")
	}
}

func TestVerbsOnAPortWithoutAddress(t *testing.T) {
	guest := lab.Guest(t)
	t.Cleanup(func() {
		guest.MustRun(t, testlab.Shell(fmt.Sprintf("ip address add %v/24 dev eth0; ip address add %v/64 dev eth0 nodad",
			guest.IPv4, guest.IPv6)))
	})
	guest.MustRun(t, testlab.Shell("ip address flush dev eth0 scope global"))
	startServer(t, guest, automatic(t, "serve", "-d", "rxe0"))
	wantText(t, guest.MustRun(t, automatic(t, "ping", "-c", strconv.Itoa(pings), "-i", "0", "-d", "rxe0", "localhost")),
		"verbs", allVerified)
}

func TestVerbsExampleMeetsCPrograms(t *testing.T) {
	const port = 7471
	ours, theirs := lab.Guests(t)
	example := lab.Build(t, "./examples/cpeer")

	server := theirs.Start(t, testlab.Cmd("rdma_server"))
	theirs.WaitRDMAListener(t, port)
	wantText(t, ours.MustRun(t, testlab.Cmd(example, at(theirs.IPv4, port)).AsNobody()), "got 16 bytes on verbs (rxe0)")
	wantSuccess(t, server)

	server = startServer(t, ours, testlab.Cmd(example, "-listen", ":"+strconv.Itoa(port)).AsNobody())
	wantText(t, theirs.MustRun(t, testlab.Cmd("rdma_client", "-s", ours.IPv4.String())), "rdma_client: end 0")
	server.WaitLine(t, `got 16 bytes on verbs \(rxe0\)`)
	wantSuccess(t, server)
}
