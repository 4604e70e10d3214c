//go:build interop && interop_full

package interop

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// Package stream's own tests, nettest.TestConn among them, on a device.
func TestStreamOnRxe(t *testing.T) { testStreamOnDevice(t, lab.Guest(t), "") }

// The scripted peer writes with immediates.
func TestStreamOnSIW(t *testing.T) {
	testStreamOnDevice(t, lab.SIWGuest(t), "|Peer|WrongKey|EndMarker|KeepsToItsCredits")
}

func testStreamOnDevice(t *testing.T, guest *testlab.Machine, alsoSkip string) {
	const softOnly = "TestSlowDownload|TestNewStreamsTake"
	tests := testlab.Cmd(lab.BuildTest(t, "./stream"), "-test.v", "-test.run", "^Test", "-test.skip", softOnly+alsoSkip, "-verbs", guest.IPv4.String())
	output := guest.MustRun(t, tests.AsNobody().WithTimeout(10*time.Minute))
	wantText(t, output, "--- PASS: TestNetConn ")
	t.Log(output)
}

// Credits count modulo 65,536.
func TestStreamCreditsWrapAsRstreamsDo(t *testing.T) {
	m := rstreamMatch{lab.Host(t), lab.Guest(t), "soft", true}
	m.wantVerified(t, 70_000, []string{"-S", "1", "-C", "70000", "-I", "1"}, nil, []string{"-T", "b"})
}

func TestStreamToAKilledSoftPeerIsNoCleanEnd(t *testing.T) {
	endless := []string{"-provider", "soft", "-C", "2000000000"}
	program, host := lab.Build(t, "./interop/testdata/rstreamer"), lab.Host(t)
	reader := startServer(t, host, testlab.Cmd(program, endless...).AsNobody())
	writer := lab.Host(t).Start(t, testlab.Cmd(program, append(endless, "-s", host.IPv4.String())...).AsNobody())
	writer.WaitLine(t, "in step")
	writer.Kill()
	wantText(t, reader.Wait(t).Stderr, "read rdma", "the peer does not answer")
}
