//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A cmEnd is a machine, and the librdmacm that programs get there.
type cmEnd struct {
	*testlab.Machine
	kernel bool // the real one, on rxe
}

func (e cmEnd) command(t *testing.T, program string, args ...string) testlab.Command {
	t.Helper()
	if e.kernel {
		return testlab.Cmd(program, args...)
	}
	return lab.UnderRun(t, program, args...).WithEnv("VERBENA_DEBUG=1")
}

// serve starts a program, and waits until it listens on port.
func (e cmEnd) serve(t *testing.T, port int, program string, args ...string) *testlab.Process {
	t.Helper()
	server := e.Start(t, e.command(t, program, args...))
	if e.kernel {
		e.WaitRDMAListener(t, port)
	} else {
		waitForUDP(t, e.Machine, port)
	}
	return server
}

// waitForUDP waits for a stand-in's listener. It has its own port once it is bound, and 4791 once it listens.
func waitForUDP(t *testing.T, m *testlab.Machine, port int) {
	t.Helper()
	m.MustRun(t, testlab.Shell(fmt.Sprintf(
		"for p in %d 4791; do until ss -Hlun sport = :$p | grep -q .; do sleep 0.02; done; done", port)))
}

// A cmPairing says where a server and its client run.
type cmPairing struct {
	name string
	ends func(*testing.T) (server, client cmEnd)
}

var (
	cmOneAddress = cmPairing{"one address", func(t *testing.T) (server, client cmEnd) {
		host := cmEnd{Machine: lab.Host(t)}
		return host, host
	}}
	cmRxeServes = cmPairing{"rxe serves", func(t *testing.T) (server, client cmEnd) {
		return cmEnd{lab.Guest(t), true}, cmEnd{Machine: lab.Host(t)}
	}}
	cmRxeDials = cmPairing{"rxe dials", func(t *testing.T) (server, client cmEnd) {
		return cmEnd{Machine: lab.Host(t)}, cmEnd{lab.Guest(t), true}
	}}
	cmPairings = []cmPairing{cmOneAddress, cmRxeServes, cmRxeDials}
)

func eachCMPairing(t *testing.T, pairings []cmPairing, test func(t *testing.T, server, client cmEnd)) {
	for _, p := range pairings {
		t.Run(p.name, func(t *testing.T) {
			server, client := p.ends(t)
			test(t, server, client)
		})
	}
}

// wantServed returns the output of a server that must end well.
func wantServed(t *testing.T, server *testlab.Process) string {
	t.Helper()
	result := server.Wait(t)
	if result.ExitCode != 0 {
		t.Fatalf("the server failed: %v", result)
	}
	return result.Stdout
}

const cmStepsDir = "testdata/cmsteps"

func cmSteps(t *testing.T) string { return lab.BuildC(t, cmStepsDir+"/cmsteps.c") }

func wantTranscript(t *testing.T, role, got string) {
	t.Helper()
	want, err := os.ReadFile(filepath.Join(cmStepsDir, role+".txt"))
	if err != nil {
		t.Fatal(err)
	}
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(string(want), "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Errorf("%s.txt:%d:\n got %s\nwant %s", role, i+1, gotLines[i], wantLines[i])
		}
	}
	if len(gotLines) != len(wantLines) {
		t.Errorf("%s printed %d lines, want %d", role, len(gotLines), len(wantLines))
	}
}

func cmStepsAlone(t *testing.T, e cmEnd) {
	wantTranscript(t, "alone", e.MustRun(t, e.command(t, cmSteps(t), "alone", e.IPv4.String())))
}

// cmStepsTogether takes the roles' suffix: "" or "-udp".
func cmStepsTogether(ip ipVersion, space string) func(t *testing.T, server, client cmEnd) {
	return func(t *testing.T, server, client cmEnd) {
		server.SetMTU(t, 1500)
		client.SetMTU(t, 1500)
		address := ip.of(server.Machine).String()
		serving := server.Start(t, server.command(t, cmSteps(t), "serve"+space, address))
		serving.WaitLine(t, "^listening")
		if client.kernel {
			// Linux's rdma_resolve_addr can miss a quick ARP reply, and then waits out its timeout.
			client.MustRun(t, testlab.Cmd("bash", "-c", "echo >/dev/udp/"+address+"/9"))
		}
		wantTranscript(t, "dial"+space, client.MustRun(t, client.command(t, cmSteps(t), "dial"+space, address)))
		wantTranscript(t, "serve"+space, wantServed(t, serving))
	}
}

func TestRunCMAnswersAsTheRealOneDoes(t *testing.T) {
	t.Run("alone", func(t *testing.T) { cmStepsAlone(t, cmEnd{Machine: lab.Host(t)}) })
	eachCMPairing(t, cmPairings, cmStepsTogether(4, ""))
}

func TestRunUDPPortSpace(t *testing.T) { eachCMPairing(t, cmPairings, cmStepsTogether(4, "-udp")) }

func TestRunCMDisconnectsForAKilledPeerButNotAStoppedOne(t *testing.T) {
	host := cmEnd{Machine: lab.Host(t)}
	server := host.serve(t, defaultPort, "rping", "-s", "-a", "0.0.0.0", "-v")
	client := host.Start(t, host.command(t, "rping", "-c", "-a", "127.0.0.1"))
	server.WaitLine(t, "ping data")
	host.MustRun(t, testlab.Shell(fmt.Sprint("kill -STOP ", client.PID())))
	host.MustRun(t, testlab.Cmd("sleep", "1.5"))
	if _, log := server.Output(); strings.Contains(log, "DISCONNECT") {
		t.Fatal("a stopped peer was taken for dead")
	}
	client.Kill()
	server.WaitLine(t, "DISCONNECT EVENT")
}
