//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A pipeRig runs bash scripts on two machines, in one folder, where $PIPE is the command.
type pipeRig struct {
	t                *testing.T
	dialer, listener *testlab.Machine
	folder, flags    string
}

func newPipeRig(t *testing.T, dialer, listener *testlab.Machine, flags string) pipeRig {
	return pipeRig{t, dialer, listener, lab.TempDir(t), flags}
}

func (r pipeRig) script(text string) testlab.Command {
	return testlab.Cmd("bash", "-e", "-o", "pipefail", "-c", fmt.Sprintf("cd %s; %s", r.folder, text)).
		WithEnv("PIPE=" + lab.Build(r.t, "./cmd/verbena") + " pipe " + r.flags).AsNobody()
}

// start gives the dialer's script $HOST, and the key in both $KEY and $VERBENA_KEY.
func (r pipeRig) start(dialing, listening string) (dialer, listener *testlab.Process) {
	r.t.Helper()
	listener = r.listener.Start(r.t, r.script(listening))
	words := strings.Fields(listener.WaitLine(r.t, "one-time key"))
	key := words[len(words)-1]
	cmd := r.script(dialing).WithEnv("HOST="+r.listener.IPv4.String(), "KEY="+key, "VERBENA_KEY="+key)
	return r.dialer.Start(r.t, cmd), listener
}

func (r pipeRig) run(dialing, listening string) (dialerOutput string) {
	r.t.Helper()
	dialer, listener := r.start(dialing, listening)
	wantSuccess(r.t, dialer)
	wantSuccess(r.t, listener)
	stdout, stderr := dialer.Output()
	return stdout + stderr
}

func (r pipeRig) check(script string) { r.t.Helper(); r.dialer.MustRun(r.t, r.script(script)) }

func wantPipeCut(t *testing.T, p *testlab.Process, why string) {
	t.Helper()
	result := p.Wait(t)
	if result.ExitCode != 1 {
		t.Errorf("want status 1: %v", result)
	}
	wantText(t, result.Stderr, "the stream was cut short", why)
}

func TestPipeCarriesTarAndDd(t *testing.T) {
	r := newPipeRig(t, lab.Host(t), lab.Host(t), "")
	r.check(`mkdir -p from/empty to; head -c 20000001 /dev/urandom > from/large
		for i in $(seq 200); do echo $i > "from/small $i"; done; ln -s large from/link`)
	r.run(`tar -C from -c . | $PIPE $HOST`, `$PIPE --listen :7174 | tar -C to -x`)
	r.check(`diff -r --no-dereference from to`)

	r.dialer.DropPercent(t, 1)
	r.run(`$PIPE --reverse $HOST | dd of=image bs=4096`, `dd if=from/large bs=1M | $PIPE --reverse --listen :7174`)
	r.check(`cmp from/large image`)
}

func TestPipeThroughAFirewall(t *testing.T) {
	for blocked, wire := range map[string]string{"tcp": "direct", "udp": "iwarp"} {
		t.Run("no "+blocked, func(t *testing.T) {
			r := newPipeRig(t, lab.Host(t), lab.Host(t), "")
			r.listener.OnPacketsTo(t, "meta l4proto "+blocked+" drop")
			wantText(t, r.run("head -c 3M /dev/urandom | tee sent | $PIPE $HOST:9000", "$PIPE --listen :9000 >got"), "wire "+wire)
			r.check("cmp sent got")
		})
	}
}

func TestPipeCutShort(t *testing.T) {
	for wire := range killedPeer {
		t.Run(wire, func(t *testing.T) { testPipeCutShort(t, wire) })
	}
}

func testPipeCutShort(t *testing.T, wire string) {
	start := func(t *testing.T, listening string) (r pipeRig, dialer, listener *testlab.Process) {
		r = newPipeRig(t, lab.Host(t), lab.Host(t), "--timeout 2 --wire "+wire)
		dialer, listener = r.start(`exec $PIPE $HOST < <(while head -c 1000000 /dev/zero; do sleep 0.01; done)`, listening)
		return r, dialer, listener
	}
	flowing := func(t *testing.T) (r pipeRig, dialer, listener *testlab.Process) {
		t.Parallel()
		r, dialer, listener = start(t, `exec $PIPE --listen :7174 > >(head -c 5000000 > /dev/null; echo flowing; cat > /dev/null)`)
		listener.WaitLine(t, "flowing")
		return r, dialer, listener
	}
	t.Run("sender killed", func(t *testing.T) {
		_, dialer, listener := flowing(t)
		dialer.Kill()
		wantPipeCut(t, listener, killedPeer[wire])
	})
	t.Run("receiver killed", func(t *testing.T) {
		_, dialer, listener := flowing(t)
		listener.Kill()
		wantPipeCut(t, dialer, killedPeer[wire])
	})
	t.Run("link cut", func(t *testing.T) {
		r, dialer, listener := flowing(t)
		r.listener.SetLinkUp(t, false)
		wantPipeCut(t, dialer, "the peer does not answer")
		wantPipeCut(t, listener, "the peer does not answer")
	})
	t.Run("disk full", func(t *testing.T) {
		_, dialer, listener := start(t, `$PIPE --listen :7174 > /dev/full`)
		wantPipeCut(t, dialer, "no space left on device")
		wantPipeCut(t, listener, "no space left on device")
	})
}

// script(1) gives a command a terminal, and types its own input there.
func TestPipeAtATerminal(t *testing.T) {
	r := newPipeRig(t, lab.Host(t), lab.Host(t), "")
	output := r.run(`unset VERBENA_KEY; echo $KEY | script -qec "echo hello | $PIPE $HOST" /dev/null`, `$PIPE --listen :7174 > got`)
	wantText(t, output, "the listener's one-time key: ", "sent 6 B")
	r.check(`test "$(cat got)" = hello`)

	output = r.run(`script -qec "$PIPE --reverse $HOST" /dev/null`, `printf 'a\033[2Jb\n' | $PIPE --reverse --listen :7174`)
	wantText(t, output, `a\x1b[2Jb`)

	for script, want := range map[string]string{
		`script -qec "$PIPE 127.0.0.1" /dev/null`: "standard input is a terminal",
		`setsid -w $PIPE 127.0.0.1 2>&1`:          "set VERBENA_KEY",
	} {
		if result := r.dialer.Run(t, r.script(script)); result.ExitCode != 2 || !strings.Contains(result.Stdout, want) {
			t.Errorf("%s: want status 2 and %q: %v", script, want, result)
		}
	}
}
