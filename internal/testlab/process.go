package testlab

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/testlab/control"
)

// A Process is a command that was started on a machine.
type Process struct {
	client  *client
	id      int
	command Command

	mu             sync.Mutex
	changed        sync.Cond
	timeout        *time.Timer
	pid            int
	stdout, stderr strings.Builder
	exit           *control.Exit
	err            error // why no exit status will come
}

func newProcess(c *client, id int, cmd Command) *Process {
	p := &Process{client: c, id: id, command: cmd}
	p.changed.L = &p.mu
	// The clock runs here, not in the agent, so that a hung guest cannot hang the test.
	p.timeout = time.AfterFunc(cmd.timeout, func() {
		p.fail(fmt.Errorf("killed: still running after %v", cmd.timeout))
		p.Kill()
	})
	return p
}

func (p *Process) String() string { return fmt.Sprintf("%s: %v", p.client.name, p.command) }

// PID returns the process's ID on its own machine.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pid
}

// Signal sends sig to the process alone.
func (p *Process) Signal(sig syscall.Signal) {
	p.client.send(control.Request{ID: p.id, Signal: sig})
}

// Kill kills the process and its process group, without waiting.
func (p *Process) Kill() { p.client.send(control.Request{ID: p.id, Kill: true}) }

// Output returns what the process has written so far.
func (p *Process) Output() (stdout, stderr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stdout.String(), p.stderr.String()
}

// Wait waits for the process to end, with any status. The test fails if it times out.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	result, err := p.wait()
	check(t, err)
	return result
}

// WaitLine returns the first whole line of standard output, or else of standard error, that matches
// a regular expression. The test fails if the process ends or times out without writing one.
// C programs hold back their standard output unless run under "stdbuf -oL".
func (p *Process) WaitLine(t testing.TB, pattern string) string {
	t.Helper()
	re, err := regexp.Compile(pattern)
	check(t, err)
	var match string
	err = p.await(func() (found bool) {
		if match, found = findLine(p.stdout.String(), re); !found {
			match, found = findLine(p.stderr.String(), re)
		}
		return found
	})
	if err != nil {
		t.Fatalf("testlab: no line matches %q: %v", pattern, err)
	}
	return match
}

func findLine(text string, re *regexp.Regexp) (string, bool) {
	for line := range strings.Lines(text) {
		if line, whole := strings.CutSuffix(line, "\n"); whole && re.MatchString(line) {
			return line, true
		}
	}
	return "", false
}

func (p *Process) wait() (Result, error) {
	var result Result
	err := p.await(func() bool {
		result = p.result()
		return p.exit != nil && p.err == nil
	})
	return result, err
}

// await waits until done, which runs under p.mu, is true or never can be.
func (p *Process) await(done func() bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !done() {
		switch {
		case p.err != nil:
			return fmt.Errorf("%v: %w%s", p, p.err, p.result().transcript())
		case p.exit != nil:
			return fmt.Errorf("%v: %v", p, p.result())
		}
		p.changed.Wait()
	}
	return nil
}

// reap kills the process and waits until it has gone, so that the next test finds its ports free.
func (p *Process) reap() {
	p.Kill()
	_, _ = p.wait() // a test that cares about the outcome has called Wait
}

// result needs p.mu held.
func (p *Process) result() Result {
	r := Result{Stdout: p.stdout.String(), Stderr: p.stderr.String()}
	if p.exit != nil {
		r.ExitCode, r.Signal = p.exit.Code, p.exit.Signal
	}
	return r
}

func (p *Process) record(event control.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stdout.Write(event.Stdout)
	p.stderr.Write(event.Stderr)
	if event.PID != 0 {
		p.pid = event.PID
	}
	if event.Exit != nil {
		p.timeout.Stop()
		p.exit = event.Exit
		if event.Exit.Err != "" {
			p.err = errors.New(event.Exit.Err)
		}
	}
	p.changed.Broadcast()
}

func (p *Process) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exit == nil && p.err == nil {
		p.err = err
	}
	p.changed.Broadcast()
}
