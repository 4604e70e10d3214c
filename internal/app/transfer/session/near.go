package session

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

const (
	// exitPatience is how long ssh gets to end by itself. On a cut link it never does.
	exitPatience = 2 * time.Second
	// maxNoise is how many lines a login script may print before the banner.
	maxNoise = 1000
)

// A Session is the ssh process, and through it the far end.
type Session struct {
	// Request is for the tool to embed in its own.
	Request Request

	tool  Tool
	host  string
	opts  Options
	offer Offer

	cmd     *exec.Cmd
	stdin   io.WriteCloser
	lines   *bufio.Reader
	stopSSH func() // waits for it; cmd.ProcessState is then set

	alive    context.Context // its cause is why the far end has gone
	lose     context.CancelCauseFunc
	watching sync.WaitGroup
}

// Start logs in, and returns once the far end has answered. The session lasts until End, or until ctx ends.
func Start(ctx context.Context, tool Tool, login Login, opts Options) (*Session, error) {
	s := &Session{tool: tool, host: login.Host, opts: opts.withDefaults()}
	s.Request = s.opts.request()
	command, err := farCommand(s.opts.RemoteVerbena, tool.Name)
	if err != nil {
		return nil, err
	}
	if err := s.startSSH(ctx, append(opts.ShellCommand(tool), login.String(), command)); err != nil {
		return nil, fmt.Errorf("cannot start ssh: %w; install it, or name another command with -e", err)
	}
	s.alive, s.lose = context.WithCancelCause(ctx)
	if err := s.awaitBanner(); err != nil {
		s.End()
		return nil, err
	}
	return s, nil
}

// End tells the far end to go, and waits for ssh.
func (s *Session) End() {
	s.lose(nil)
	s.stopSSH()
	s.watching.Wait()
}

func (s *Session) startSSH(ctx context.Context, words []string) (err error) {
	ctx, kill := context.WithCancel(ctx)
	s.cmd = exec.CommandContext(ctx, words[0], words[1:]...)
	s.cmd.WaitDelay = 100 * time.Millisecond // a ControlMaster that it started keeps its pipes open
	stdout, stdoutSink := io.Pipe()
	stderr, stderrSink := io.Pipe()
	s.cmd.Stdout, s.cmd.Stderr, s.lines = stdoutSink, stderrSink, bufio.NewReader(stdout)
	if s.stdin, err = s.cmd.StdinPipe(); err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		kill()
		return err
	}
	var running sync.WaitGroup
	running.Go(func() { s.relay(stderr) })
	running.Go(func() {
		_ = s.cmd.Wait()
		stdoutSink.Close()
		stderrSink.Close()
	})
	s.stopSSH = sync.OnceFunc(func() {
		s.stdin.Close()
		stdout.Close()
		timer := time.AfterFunc(exitPatience, kill)
		running.Wait()
		timer.Stop()
		kill()
	})
	return nil
}

// relay shows what ssh and the far shell have to say, which may be a prompt to act on.
func (s *Session) relay(stderr io.Reader) {
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); line != "" {
			s.opts.Config.Warn("ssh: " + line)
		}
	}
	_, _ = io.Copy(io.Discard, stderr)
}

// Ask sends the tool's request, and reads the far end's [Offer], or the answer that embeds it.
func (s *Session) Ask(request, answer any) error {
	_ = json.NewEncoder(s.stdin).Encode(request) // next finds out why
	r, err := s.next(answer)
	s.offer = r.Offer
	return err
}

// IsFirstRelease reports whether the far end, which has been asked, knows no later revision.
func (s *Session) IsFirstRelease() bool { return s.offer.Revision == 0 }

func (s *Session) awaitBanner() error {
	for range maxNoise {
		line, err := readLine(s.lines, maxReport)
		if err != nil {
			break
		}
		text, ok := strings.CutPrefix(string(line), s.tool.banner())
		if !ok {
			continue
		}
		if theirs := strings.TrimSpace(text); theirs != strconv.Itoa(s.tool.Version) {
			return fmt.Errorf("the Verbena on %s speaks version %.20s of the %s protocol, and this one version %d; "+
				"install the same release on both", s.host, termtext.Escape(theirs), s.tool.Name, s.tool.Version)
		}
		return nil
	}
	s.stopSSH()
	return s.explainSilence()
}

func (s *Session) explainSilence() error {
	const elsewhere = "or give its path with --remote-verbena"
	switch state := s.cmd.ProcessState; state.ExitCode() {
	case 255:
		return fmt.Errorf("ssh could not log in to %s; verbena %s needs that to work first", s.host, s.tool.Name)
	case 127:
		return fmt.Errorf("there is no Verbena on %s: its shell did not find %q; install it there, %s", s.host, s.opts.RemoteVerbena, elsewhere)
	case 126:
		return fmt.Errorf("%s cannot run %q; check its mode and architecture, %s", s.host, s.opts.RemoteVerbena, elsewhere)
	case 2:
		return fmt.Errorf("%q on %s does not have this kind of %s; install the same release of Verbena on both", s.opts.RemoteVerbena, s.host, s.tool.Name)
	default:
		return fmt.Errorf("%q on %s did not answer as Verbena does (%v); install Verbena there, %s", s.opts.RemoteVerbena, s.host, state, elsewhere)
	}
}

// A farError is a failure that the far end reported.
type farError struct{ host, text string }

func (e *farError) Error() string { return e.host + ": " + termtext.Escape(e.text) }

// A goneError is the end of ssh in the middle of a session.
type goneError struct{ host string }

func (e goneError) Error() string { return "Verbena on " + e.host + ", or ssh, ended unexpectedly" }

// IsCut reports whether err is the loss of the other end, or of the way to it.
func IsCut(err error) bool {
	_, gone := errors.AsType[goneError](err)
	return gone || errors.Is(err, channel.ErrCut) || errors.Is(err, verbena.ErrTimeout)
}

// next returns the next report that is not a warning. It reads that into others too.
func (s *Session) next(others ...any) (report, error) {
	for {
		var r report
		switch err := readJSON(s.lines, maxReport, append(others, &r)...); {
		case errors.Is(err, io.EOF):
			return r, goneError{s.host}
		case err != nil:
			return r, fmt.Errorf("the far end's report is unreadable: %w", err)
		case r.Error != "":
			return r, &farError{s.host, r.Error}
		case r.Warning == "":
			return r, nil
		}
		s.opts.Config.Warn(s.host + ": " + r.Warning)
	}
}

// watch returns when the far end fails or the session ends, or with nil when the channel takes over.
func (s *Session) watch() error {
	for {
		if r, err := s.next(); err != nil || r.ThroughSSH {
			return err
		}
	}
}
