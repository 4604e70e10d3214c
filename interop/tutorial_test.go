//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/manual"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// tutorialAddress is what the page has in place of the address of the reader's rxe device.
const tutorialAddress = "10.0.0.2"

// The test does what a reader does: it saves each Go block under the name in its first line, runs each
// sh block, and replays each pair of console blocks, of which the first is the server's.
func TestTutorial(t *testing.T) {
	page := expect.Value(manual.Read(os.DirFS("../docs")))(t)["tutorial.md"]
	host, dir := lab.Host(t), lab.TempDir(t)
	expect.OK(t, os.Symlink(expect.Value(filepath.Abs(".."))(t), filepath.Join(dir, "verbena")))
	module, env := filepath.Join(dir, "hello"), offlineGo(t)
	inModule := func(script string) testlab.Command {
		return testlab.Shell(`cd "$DIR"; ` + script).WithEnv("DIR=" + module).WithEnv(env...)
	}
	replay := func(server, client *testlab.Machine, sessions []string, as func(string) testlab.Command) {
		t.Helper()
		commands, outputs := make([]string, 2), make([]string, 2)
		for i, session := range sessions {
			session = strings.ReplaceAll(session, tutorialAddress, server.IPv4.String())
			commands[i], outputs[i], _ = strings.Cut(strings.TrimPrefix(session, "$ "), "\n")
		}
		serving := startServer(t, server, as(commands[0]))
		dialed := client.Run(t, as(commands[1]))
		for i, got := range []testlab.Result{serving.Wait(t), dialed} {
			if got != (testlab.Result{Stdout: outputs[i]}) {
				t.Fatalf("%s: %v\nthe page shows:\n%s", commands[i], got, outputs[i])
			}
		}
	}

	var sessions []string
	var onSoft, onRxe int
	for _, code := range page.Code {
		switch code.Language {
		case "sh":
			host.MustRun(t, inModule(code.Text).WithEnv("DIR="+dir))
			dir = module // the first block has gone there
		case "go":
			name, _, _ := strings.Cut(strings.TrimPrefix(code.Text, "// "), "\n")
			expect.OK(t, os.WriteFile(filepath.Join(module, name), []byte(code.Text), 0o644))
		case "console":
			sessions = append(sessions, code.Text)
		}
		if len(sessions) < 2 {
			continue
		}
		if strings.Contains(sessions[0], tutorialAddress) {
			asNobody := func(script string) testlab.Command { return inModule(script).AsNobody() }
			first, second := lab.Guests(t)
			replay(first, first, sessions, asNobody)
			replay(first, second, sessions, asNobody)
			onRxe++
		} else {
			replay(host, host, sessions, inModule)
			onSoft++
		}
		sessions = nil
	}
	if onSoft == 0 || onRxe == 0 {
		t.Errorf("the page shows %d runs on the soft provider and %d on rxe, want some of each", onSoft, onRxe)
	}
}

// offlineGo lets a host, which reaches no proxy, run this Go with the modules that it has already.
func offlineGo(t *testing.T) []string {
	t.Helper()
	output := expect.Value(exec.Command("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE").Output())(t)
	paths := strings.Split(string(output), "\n")
	return []string{"PATH=" + paths[0] + "/bin:/usr/bin:/bin", "GOMODCACHE=" + paths[1], "GOCACHE=" + paths[2], "GOPROXY=off", "GOSUMDB=off"}
}
