//go:build interop

package interop

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// A peer is a program that runs a [script], and its machine.
type peer struct {
	*testlab.Machine
	isRxe    bool
	program  string
	flags    []string
	underRun bool

	script     *script
	process    *testlab.Process
	memoryFile string
}

func rxePeer(t *testing.T) *peer {
	t.Helper()
	return &peer{Machine: lab.Guest(t), isRxe: true, program: lab.BuildC(t, "testdata/peer.c")}
}

func softPeer(t *testing.T) *peer {
	t.Helper()
	return &peer{Machine: lab.Host(t), program: lab.Build(t, "./interop/testdata/peer")}
}

// bothWays runs a test from Verbena to rxe, and from rxe to Verbena.
func bothWays(t *testing.T, test func(t *testing.T, dialer, listener *peer)) {
	t.Run("to-rxe", func(t *testing.T) { test(t, softPeer(t), rxePeer(t)) })
	t.Run("from-rxe", func(t *testing.T) { test(t, rxePeer(t), softPeer(t)) })
}

// converse runs s on the dialer and its other half on the listener, and checks both.
func converse(t *testing.T, dialer, listener *peer, s *script) {
	t.Helper()
	begin(t, dialer, listener, s)
	dialer.finish(t)
	listener.finish(t)
}

// begin is the first half of converse.
func begin(t *testing.T, dialer, listener *peer, s *script) {
	t.Helper()
	listener.listen(t, s.other)
	dialer.start(t, s, "dial", listener.IPv4.String())
}

func (p *peer) listen(t *testing.T, s *script) {
	t.Helper()
	p.start(t, s, "listen", p.IPv4.String())
	p.process.WaitLine(t, "^listening")
}

func (p *peer) start(t *testing.T, s *script, args ...string) {
	t.Helper()
	p.script, p.memoryFile = s, filepath.Join(lab.TempDir(t), "memory")
	expect.OK(t, os.WriteFile(p.memoryFile, s.before, 0o600))
	expect.OK(t, os.Chmod(p.memoryFile, 0o666))
	args = slices.Concat(p.flags, args, []string{p.memoryFile})
	cmd := testlab.Cmd(p.program, args...)
	if p.underRun {
		cmd = lab.UnderRun(t, p.program, args...)
	}
	cmd = cmd.WithStdin(lines(slices.Concat(s.setup, s.steps))).WithTimeout(time.Minute)
	if !p.isRxe {
		cmd = cmd.AsNobody()
	}
	p.process = p.Start(t, cmd)
}

// finish waits for the peer to end, and checks its output and every byte of its memory.
func (p *peer) finish(t *testing.T) {
	t.Helper()
	result := p.process.Wait(t)
	if want := lines(p.script.output); result.ExitCode != 0 || result.Stdout != want {
		t.Fatalf("%s ended with status %d; want 0, and the output:\n%s", p.Name, result.ExitCode, want)
	}
	got, err := os.ReadFile(p.memoryFile)
	expect.OK(t, err)
	if want := p.script.after; !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Errorf("%s's memory at offset %d is %.16x, want %.16x", p.Name, at, got[at:], want[at:])
	}
}

// awaitPause waits for the step "pause NAME", and returns the line that announced it.
func (p *peer) awaitPause(t *testing.T, name string) string {
	t.Helper()
	return p.process.WaitLine(t, "^paused "+name)
}

func (p *peer) resume() { p.process.Signal(syscall.SIGHUP) }

// rxeCounter reads one of the counters that a guest's device has kept since it booted.
func rxeCounter(t *testing.T, guest *testlab.Machine, name string) int {
	t.Helper()
	text := guest.MustRun(t, testlab.Cmd("cat", "/sys/class/infiniband/rxe0/ports/1/hw_counters/"+name))
	n, err := strconv.Atoi(strings.TrimSpace(text))
	expect.OK(t, err)
	return n
}

func lines(list []string) string {
	var text strings.Builder
	for _, line := range list {
		text.WriteString(line + "\n")
	}
	return text.String()
}
