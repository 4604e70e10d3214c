package cp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

const (
	// exitPatience is how long ssh gets to end by itself. On a cut link it never does.
	exitPatience = 2 * time.Second
	// maxNoise is how many lines a login script may print before the banner.
	maxNoise = 1000
)

// A session is the ssh process, and through it the far end.
type session struct {
	host    string
	program string // at the far end
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	lines   *bufio.Scanner
	warn    func(string)
	kill    context.CancelFunc
	end     func() // waits for ssh; cmd.ProcessState is then set
}

func startSession(ctx context.Context, plan Plan, opts Options) (*session, error) {
	command, err := farCommand(opts.RemoteVerbena)
	if err != nil {
		return nil, err
	}
	s := &session{host: plan.Host, program: opts.RemoteVerbena, warn: opts.Config.Warn}
	ctx, s.kill = context.WithCancel(ctx)
	s.cmd = exec.CommandContext(ctx, opts.Shell[0], slices.Concat(opts.Shell[1:], []string{plan.login(), command})...)
	s.cmd.WaitDelay = 100 * time.Millisecond // a ControlMaster that it started keeps its pipes open
	stdout, stdoutSink := io.Pipe()
	stderr, stderrSink := io.Pipe()
	s.cmd.Stdout, s.cmd.Stderr, s.lines = stdoutSink, stderrSink, scanLines(stdout, maxReport)
	if s.stdin, err = s.cmd.StdinPipe(); err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		s.kill()
		return nil, fmt.Errorf("cannot start ssh: %w; install it, or name another command with -e", err)
	}
	var running sync.WaitGroup
	running.Go(func() { s.relay(stderr) })
	running.Go(func() {
		_ = s.cmd.Wait()
		stdoutSink.Close()
		stderrSink.Close()
	})
	s.end = sync.OnceFunc(func() {
		s.stdin.Close()
		stdout.Close()
		timer := time.AfterFunc(exitPatience, s.kill)
		running.Wait()
		timer.Stop()
		s.kill()
	})
	return s, nil
}

// relay shows what ssh and the far shell have to say, which may be a prompt to act on.
func (s *session) relay(stderr io.Reader) {
	for lines := scanLines(stderr, maxReport); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); line != "" {
			s.warn("ssh: " + line)
		}
	}
	_, _ = io.Copy(io.Discard, stderr)
}

// open sends the request, and returns the report of where the far end listens.
func (s *session) open(req request, w work) (report, error) {
	if err := s.awaitBanner(); err != nil {
		return report{}, err
	}
	var removeProbe func()
	req.Probe, removeProbe = w.placeProbe()
	defer removeProbe()
	_ = json.NewEncoder(s.stdin).Encode(req) // next finds out why
	listening, err := s.next()
	if err != nil {
		return report{}, err
	}
	return listening, w.checkProbe(listening.Probe)
}

func (s *session) awaitBanner() error {
	for range maxNoise {
		if !s.lines.Scan() {
			break
		}
		text, ok := strings.CutPrefix(s.lines.Text(), banner)
		if !ok {
			continue
		}
		if theirs := strings.TrimSpace(text); theirs != strconv.Itoa(tree.Version) {
			return fmt.Errorf("the Verbena on %s speaks version %.20s of the copy protocol, and this one version %d; "+
				"install the same release on both", s.host, termtext.Escape(theirs), tree.Version)
		}
		return nil
	}
	s.end()
	return s.explainSilence()
}

func (s *session) explainSilence() error {
	const elsewhere = "or give its path with --remote-verbena"
	switch state := s.cmd.ProcessState; state.ExitCode() {
	case 255:
		return fmt.Errorf("ssh could not log in to %s; verbena cp needs that to work first", s.host)
	case 127:
		return fmt.Errorf("there is no Verbena on %s: its shell did not find %q; install it there, %s", s.host, s.program, elsewhere)
	case 126:
		return fmt.Errorf("%s cannot run %q; check its mode and architecture, %s", s.host, s.program, elsewhere)
	case 2:
		return fmt.Errorf("%q on %s does not know this kind of copy; install the same release of Verbena on both", s.program, s.host)
	default:
		return fmt.Errorf("%q on %s did not answer as Verbena does (%v); install Verbena there, %s", s.program, s.host, state, elsewhere)
	}
}

// A farError is a failure that the far end reported.
type farError struct{ host, text string }

func (e *farError) Error() string { return e.host + ": " + termtext.Escape(e.text) }

// next returns the next report that is not a warning.
func (s *session) next() (report, error) {
	for {
		var r report
		switch err := readJSON(s.lines, &r); {
		case errors.Is(err, io.EOF):
			return r, fmt.Errorf("%w: Verbena on %s, or ssh, ended unexpectedly", errLost, s.host)
		case err != nil:
			return r, fmt.Errorf("the far end's report is unreadable: %w", err)
		case r.Error != "":
			return r, &farError{s.host, r.Error}
		case r.Warning == "":
			return r, nil
		}
		s.warn(s.host + ": " + r.Warning)
	}
}

// watch returns when the far end fails or the session ends.
func (s *session) watch() error {
	for {
		if _, err := s.next(); err != nil {
			return err
		}
	}
}
