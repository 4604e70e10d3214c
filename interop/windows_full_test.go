//go:build interop && interop_full

package interop

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestConformanceBetweenWindowsAndLinux(t *testing.T) {
	const suite = "./internal/conformance"
	pc, linux := newWindowsPC(t), lab.Host(t)
	start := func(m *testlab.Machine, args ...string) *testlab.Process {
		args = append(args, "-provider", "soft", "-test.run", "^TestConformance$")
		cmd := testlab.Cmd(lab.BuildTest(t, suite), args...)
		if m == pc.Machine {
			cmd = pc.wine.Cmd(lab.BuildWindowsTest(t, suite), args...)
		}
		return m.Start(t, cmd.WithTimeout(10*time.Minute))
	}
	for dialer, listener := range map[*testlab.Machine]*testlab.Machine{pc.Machine: linux, linux: pc.Machine} {
		server := start(listener, "-listen", ":7174")
		server.WaitLine(t, "listening on")
		client := start(dialer, "-test.v", "-peer", at(listener.IPv4, defaultPort))
		wantText(t, client.Wait(t).Stdout, "--- PASS: TestConformance/")
		wantSuccess(t, client)
		wantSuccess(t, server)
	}
}

// These have code for Windows, or lie on the path of a command that works there.
const portablePackages = `. stream ring cmd/verbena internal/udp internal/tcp internal/progress internal/tcpshare internal/secure
	internal/host internal/provider/auto internal/provider/soft
	internal/soft/connect internal/soft/device internal/soft/iwarptcp internal/soft/roceudp internal/soft/shard
	internal/app/bench internal/app/devices internal/app/doctor internal/app/doctor/peer internal/app/pcap
	internal/app/rping internal/app/serve
	internal/app/transfer/channel internal/app/transfer/cp internal/app/transfer/pipe internal/app/transfer/session internal/app/transfer/tree`

// The first needs go.exe. The others need a TCP reset, which under Wine shows as a plain end.
const beyondWine = "^(TestNoverbsBuildIsStatic|TestResetIsAnErrorBothWays|TestAbandonedWorkDoesNotWaitForASilentPeer)$"

func TestUnitTestsUnderWine(t *testing.T) {
	for pkg := range strings.FieldsSeq(portablePackages) {
		t.Run(pkg, func(t *testing.T) {
			host := lab.Host(t)
			dir, err := filepath.Abs(filepath.Join("..", pkg))
			expect.OK(t, err)
			cmd := lab.Wine(t, host).CmdIn(dir, lab.BuildWindowsTest(t, pkg), "-test.skip", beyondWine, "-test.timeout=9m")
			wantText(t, host.MustRun(t, cmd.WithTimeout(10*time.Minute)), "PASS")
		})
	}
}

func TestWindowsNamesRxesMissingChecksums(t *testing.T) {
	pc, guest := newWindowsPC(t), lab.Guest(t)
	startRpingServer(t, guest, 6, 64)
	cpWantFailure(t, pc.Run(t, pc.verbena("ping", guest.IPv6.String())), "UDP checksums")
}
