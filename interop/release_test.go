//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// release is the earliest build that today's must talk to.
const release = "ff27b0d76d766ec7c51f23fda97107dd10e40825"

// A buildEnd is a host, and the build of verbena that runs there.
type buildEnd struct {
	*testlab.Machine
	verbena string
}

func newBuildEnd(t *testing.T, verbena string, mtu int) buildEnd {
	t.Helper()
	e := buildEnd{lab.Host(t), verbena}
	e.SetMTU(t, mtu)
	return e
}

// command returns a verbena command, given as a format for its arguments.
func (e buildEnd) command(format string, args ...any) testlab.Command {
	return testlab.Cmd(e.verbena, strings.Fields(fmt.Sprintf(format, args...))...).AsNobody().WithTimeout(programTimeout)
}

func TestTalksToTheRelease(t *testing.T) {
	released, current := lab.BuildRevision(t, release), lab.Installed(t)
	for _, builds := range []struct{ name, server, client string }{
		{"release serves", released, current},
		{"release dials", current, released},
	} {
		for _, c := range []struct {
			name string
			test func(t *testing.T, server, client buildEnd)
		}{
			{"ping and bench on direct", pingAndBenchBetween("direct")},
			{"ping and bench on roce", pingAndBenchBetween("roce")},
			{"ping and bench on auto", pingAndBenchBetween("auto")},
			{"pipe", pipeBetween},
			{"cp", cpBetween},
			{"ibv_rc_pingpong", pingpongBetween("rc", 10000)},
			{"ibv_ud_pingpong", pingpongBetween("ud", 1024)},
			{"rping", rpingBetween},
		} {
			t.Run(builds.name+"/"+c.name, func(t *testing.T) {
				c.test(t, newBuildEnd(t, builds.server, 1500), newBuildEnd(t, builds.client, 1500))
			})
		}
	}
	t.Run("by hand", func(t *testing.T) {
		first, second := lab.Guests(t)
		for name, builds := range map[string][2]string{"release serves": {released, current}, "release dials": {current, released}} {
			t.Run(name, func(t *testing.T) {
				server, client := buildEnd{first, builds[0]}, buildEnd{second, builds[1]}
				startServer(t, first, server.command("serve"))
				wantText(t, client.MustRun(t, client.command("ping %v -c %d -i 0", first.IPv4, pings).WithEnv(byHand)), "verbs", allVerified)
			})
		}
	})
	t.Run("a TCP server on the release's port is left alone", func(t *testing.T) {
		testTCPNeighbour(t, newBuildEnd(t, released, 1500), newBuildEnd(t, current, 1500))
	})
}

func testTCPNeighbour(t *testing.T, server, client buildEnd) {
	neighbour := server.Start(t, testlab.Cmd("python3", "-u", "-c", `import socket
s = socket.create_server(("", 7174))
print("listening")
print("first from", s.accept()[1][0])`))
	neighbour.WaitLine(t, "listening")
	startServer(t, server.Machine, server.command("serve --provider soft"))
	wantText(t, client.MustRun(t, client.command("ping %v --provider soft -c %d -i 0", server.IPv4, pings)), "wire direct", allVerified)
	client.MustRun(t, client.command("bench %v --provider soft --op write -q 4 -n 20", server.IPv4))
	// The first connection that it ever gets is this one.
	server.MustRun(t, testlab.Cmd("bash", "-c", ": >/dev/tcp/127.0.0.1/7174"))
	wantText(t, neighbour.WaitLine(t, "first from"), "127.0.0.1")
}

// cpBetween copies a file to the server and back, while another process has UDP 4791 there.
func cpBetween(t *testing.T, server, client buildEnd) {
	p := newCpPair(t, client.Machine, server.Machine)
	p.verbena = client.verbena
	startServer(t, server.Machine, server.command("serve --provider soft"))
	p.sh(t, p.near, "head -c 5000001 /dev/urandom >original")
	for _, paths := range [][2]string{{p.dir + "/original", "far:" + p.dir + "/there"}, {"far:" + p.dir + "/there", p.dir + "/back"}} {
		got := p.near.Run(t, p.cp("--remote-verbena", server.verbena, paths[0], paths[1]))
		if got.ExitCode != 0 || got.Stderr != "" || !strings.Contains(got.Stdout, "wire direct") {
			t.Fatal(got)
		}
	}
	p.sh(t, p.near, "cmp original there; cmp original back")
	// Neither end may use what the release does not know: folders that are there, and a hard link to tell of.
	p.sh(t, p.near, "mkdir -p tree/a/b up down; echo text >tree/a/b/f; ln tree/a/b/f tree/g; cp -a tree up; cp -a tree down")
	for _, paths := range [][2]string{{p.dir + "/tree", "far:" + p.dir + "/up"}, {"far:" + p.dir + "/tree", p.dir + "/down"}} {
		wantText(t, p.near.MustRun(t, p.cp("-r", "--remote-verbena", server.verbena, paths[0], paths[1])), "10 B was already there")
	}
	if server.verbena != lab.Installed(t) {
		several := p.cp("--remote-verbena", server.verbena, "--via", "all", p.dir+"/original", "far:"+p.dir+"/there")
		cpWantFailure(t, p.near.Run(t, several), "too old to use several links")
		limited := p.cp("--remote-verbena", server.verbena, "-l", "1000", "far:"+p.dir+"/there", p.dir+"/back")
		cpWantFailure(t, p.near.Run(t, limited), "too old to limit")
	}
}

func pingAndBenchBetween(wire string) func(t *testing.T, server, client buildEnd) {
	return func(t *testing.T, server, client buildEnd) {
		startServer(t, server.Machine, server.command("serve --provider soft"))
		target := fmt.Sprint(server.IPv4, " --provider soft --wire ", wire)
		pinged := client.MustRun(t, client.command("ping %s -c %d -i 0 -s 60000", target, pings))
		wantText(t, pinged, "wire "+strings.Replace(wire, "auto", "direct", 1)+", MTU 1024", allVerified)
		measured := client.MustRun(t, client.command("bench %s --verify -n 200 --json", target))
		wantText(t, measured, `"write"`, `"read"`, `"send"`, `"atomic"`)
	}
}

// pipeBetween sends a file from the client to the server, and then back.
func pipeBetween(t *testing.T, server, client buildEnd) {
	folder := lab.TempDir(t)
	shell := func(e buildEnd, script string) testlab.Command {
		return testlab.Shell("cd "+folder+"; "+script).WithEnv("PIPE="+e.verbena+" pipe", "HOST="+server.IPv4.String()).AsNobody()
	}
	client.MustRun(t, shell(client, "head -c 20000001 /dev/urandom >original"))
	for _, scripts := range []struct{ listen, dial string }{
		{"$PIPE --listen :7174 >there", "$PIPE $HOST <original"},
		{"$PIPE --reverse --listen :7174 <there", "$PIPE --reverse $HOST >back"},
	} {
		listener := server.Start(t, shell(server, scripts.listen))
		words := strings.Fields(listener.WaitLine(t, "one-time key"))
		client.MustRun(t, shell(client, scripts.dial).WithEnv("VERBENA_KEY="+words[len(words)-1]))
		wantServed(t, listener)
	}
	client.MustRun(t, shell(client, "cmp original there; cmp original back"))
}

func pingpongBetween(kind string, size int) func(t *testing.T, server, client buildEnd) {
	return func(t *testing.T, server, client buildEnd) {
		p := pingpongProgram(kind, fmt.Sprint("-s ", size))
		serving := startListening(t, server.Machine, server.command("run -- %s", p.line), pingpongPort)
		wantText(t, client.MustRun(t, client.command("run -- %s %v", p.line, server.IPv4)), "\n50 iters in")
		if output := wantServed(t, serving); strings.Contains(output, "invalid data") {
			t.Errorf("the server got wrong data:\n%s", output)
		}
	}
}

// startRpings starts rping's server and client. The client prints each ping that it has validated.
func startRpings(t *testing.T, server, client buildEnd) (serving, dialing *testlab.Process) {
	t.Helper()
	rping := fmt.Sprintf("run -- rping -a %v -S 60000 -C %d -V", server.IPv4, pings)
	serving = server.Start(t, server.command("%s -s", rping))
	waitForUDP(t, server.Machine, defaultPort)
	return serving, client.Start(t, client.command("%s -c -v", rping))
}

func rpingBetween(t *testing.T, server, client buildEnd) {
	serving, dialing := startRpings(t, server, client)
	if got := dialing.Wait(t); got.ExitCode != 0 || strings.Count(got.Stdout, "ping data: ") != pings {
		t.Fatalf("want %d validated pings, got %v", pings, got)
	}
	wantServed(t, serving)
}
