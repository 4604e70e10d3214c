package testlab

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// defaultTimeout is generous because guests are emulated, often on a busy machine.
	defaultTimeout = 2 * time.Minute
	nobodyUID      = 65534
)

// A Command says what to run. By default it runs as root for at most two minutes, in a folder
// that all machines share, with only PATH and HOME set. Its methods return changed copies.
type Command struct {
	args    []string
	env     []string
	stdin   string
	uid     uint32
	timeout time.Duration
}

// Cmd returns a command that runs a program.
func Cmd(program string, args ...string) Command {
	return Command{args: append([]string{program}, args...), timeout: defaultTimeout}
}

// Shell returns a command that runs a script, stopping at its first failure.
func Shell(script string) Command { return Cmd("sh", "-ec", script) }

// AsNobody runs the command with no privileges, as user and group 65534.
func (c Command) AsNobody() Command {
	c.uid = nobodyUID
	return c
}

// WithEnv adds NAME=value pairs to the command's environment.
func (c Command) WithEnv(pairs ...string) Command {
	c.env = slices.Concat(c.env, pairs)
	return c
}

// WithStdin gives the command its standard input.
func (c Command) WithStdin(input string) Command {
	c.stdin = input
	return c
}

// WithTimeout sets how long after its start the command is killed.
func (c Command) WithTimeout(d time.Duration) Command {
	c.timeout = d
	return c
}

func (c Command) String() string { return strings.Join(c.args, " ") }

// A Result is how a command ended and what it wrote.
type Result struct {
	Stdout, Stderr string
	ExitCode       int            // -1 if a signal ended it
	Signal         syscall.Signal // the one that ended it, or 0
}

func (r Result) String() string {
	if r.Signal != 0 {
		return fmt.Sprintf("signal: %v%s", r.Signal, r.transcript())
	}
	return fmt.Sprintf("exit status %d%s", r.ExitCode, r.transcript())
}

func (r Result) transcript() string {
	return section("stdout", r.Stdout) + section("stderr", r.Stderr)
}

func section(title, text string) string {
	const maxShown = 16 << 10
	if text == "" {
		return ""
	}
	if len(text) > maxShown {
		text = "[...]" + text[len(text)-maxShown:]
	}
	return "\n" + title + ":\n" + strings.TrimRight(text, "\n")
}
