//go:build interop

package interop

import (
	"regexp"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

const rsocketsPort = 7471

// With -T v these tools check every byte. They print a failure, and may still exit with 0.
func rsocketsTool(line string) func(t *testing.T, server, client cmEnd) {
	return func(t *testing.T, server, client cmEnd) {
		words := strings.Fields(line + " -T v -S 100000 -C 5 -I 2")
		serving := server.serve(t, rsocketsPort, words[0], words[1:]...)
		dialed := client.Run(t, client.command(t, words[0], append(words[1:], "-s", server.IPv4.String())...).WithTimeout(programTimeout))
		for _, got := range []testlab.Result{dialed, serving.Wait(t)} {
			if got.ExitCode != 0 || !regexp.MustCompile(`(?m)^custom +97k +5 +2 `).MatchString(got.Stdout) {
				t.Errorf("want a line of results, got %v", got)
			}
		}
	}
}

func TestRunRstream(t *testing.T) { eachCMPairing(t, cmPairings, rsocketsTool("rstream")) }

// rstream -T a is left out: it takes POLLHUP for a failure even while data waits, so it races with its server's close.
func TestRunRsocketsInOtherModes(t *testing.T) {
	for _, line := range []string{"rstream -T b", "rstream -T r", "riostream"} {
		t.Run(line, func(t *testing.T) {
			rsocketsTool(line)(t, cmEnd{Machine: lab.Host(t)}, cmEnd{Machine: lab.Host(t)})
		})
	}
}

func TestRunRcopy(t *testing.T) {
	const port = 7427
	host, other := cmEnd{Machine: lab.Host(t)}, cmEnd{Machine: lab.Host(t)}
	folder := strings.TrimSpace(host.MustRun(t, testlab.Shell("mktemp -d").AsNobody()))
	t.Cleanup(func() { host.MustRun(t, testlab.Cmd("rm", "-r", folder)) })
	host.MustRun(t, testlab.Shell("head -c 3000001 /dev/urandom >"+folder+"/sent").AsNobody())
	host.serve(t, port, "rcopy")
	other.MustRun(t, other.command(t, "rcopy", folder+"/sent", host.IPv4.String()+":"+folder+"/copy").WithTimeout(programTimeout))
	host.MustRun(t, testlab.Cmd("cmp", folder+"/sent", folder+"/copy"))
}

func TestRunRefusesRsocketsThatBypassIt(t *testing.T) {
	library := lab.BuildC(t, "testdata/verbs/symbolic.c", "-shared", "-fPIC", "-Wl,--as-needed")
	script := `d=$(mktemp -d); trap 'rm -r $d' EXIT; cp "$0" $d/librdmacm.so.1; LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$d rstream -s 127.0.0.1`
	got := lab.Host(t).Run(t, lab.UnderRun(t, "sh", "-c", script, library).WithTimeout(programTimeout))
	wantText(t, got.Stderr, "verbena: rsocket with a librdmacm that was linked with -Bsymbolic-functions: not supported")
}

// The system's librdmacm probes for a port space as it starts, which must not get the blame.
func TestRunRstreamWithNoServer(t *testing.T) {
	got := lab.Host(t).Run(t, lab.UnderRun(t, "rstream", "-s", "127.0.0.1").WithTimeout(programTimeout))
	if got.ExitCode == 0 || !regexp.MustCompile(`^r(connect|poll)`).MatchString(got.Stderr) || strings.Contains(got.Stderr, "verbena") {
		t.Errorf("want only the failure to connect, got %v", got)
	}
}
