//go:build unix

package rsh

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardScript ends the command, whose process group and session are $1, if its own input ends first. It holds
// the command's input open as descriptor 3, so not even a SIGKILL to the far end shows the command an end of input.
//
// The processes are stopped while they are signalled, or the end of a pipeline could see its
// start exit first. SIGTERM lets rsync and git clean up, and they have two seconds for it. sudo passes it on.
// pkill, where there is one, reaches those that made a group of their own, as timeout does.
// For a reader that no signal has ended, the program $2 runs [HoldInput].
const guardScript = `
while read -r order; do
	case $order in
	end) exec 3>&- ;;
	release) exit ;;
	esac
done
leader=$1
signal() { pkill "-$1" -s "$leader"; found=$?; kill -s "$1" -- "-$leader" || return $found; }
signal STOP; signal TERM; signal CONT
tries=20
while [ $((tries -= 1)) -ge 0 ] && signal 0; do sleep 0.1; done
signal STOP && signal KILL
"$2" rsh --` + HoldInputFlag + ` >&3 &`

// HoldInput returns when the pipe that is standard output has no reader. Until then no reader sees its end.
func HoldInput() error {
	for {
		// Any event but POLLOUT means no reader. The poll cannot wait, as a pipe with room is always ready.
		pipe := []unix.PollFd{{Fd: int32(syscall.Stdout), Events: unix.POLLOUT}}
		if _, err := unix.Poll(pipe, 0); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		} else if pipe[0].Revents&^unix.POLLOUT != 0 {
			return nil
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// startProcess gives the line to the user's shell with -c, as sshd does.
func startProcess(line string) (*process, error) {
	stdin, toStdin, errIn := os.Pipe()
	fromStdout, stdout, errOut := os.Pipe()
	fromStderr, stderr, errErr := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	defer stderr.Close()
	if err := errors.Join(errIn, errOut, errErr); err != nil {
		return nil, err
	}
	shell := cmp.Or(os.Getenv("SHELL"), "/bin/sh")
	cmd := exec.Command(shell, "-c", line)
	cmd.Args[0], cmd.SysProcAttr = filepath.Base(shell), &syscall.SysProcAttr{Setsid: true}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the shell: %w", err)
	}
	p := &process{stdin: toStdin, stdout: fromStdout, stderr: fromStderr, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		p.exit = exitOf(cmd.ProcessState)
		close(p.exited)
	}()
	if err := p.startGuard(cmd.Process.Pid); err != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		return nil, fmt.Errorf("cannot watch over the command: %w", err)
	}
	return p, nil
}

func (p *process) startGuard(group int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	guard := exec.Command("/bin/sh", "-c", guardScript, "verbena-rsh-guard", strconv.Itoa(group), self)
	guard.ExtraFiles, guard.SysProcAttr = []*os.File{p.stdin}, &syscall.SysProcAttr{Setsid: true}
	if p.orders, err = guard.StdinPipe(); err != nil {
		return err
	}
	p.waitGuard = guard.Wait
	return guard.Start()
}

func exitOf(state *os.ProcessState) Exit {
	status := state.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return Exit{Status: StatusFailed, Signal: fmt.Sprintf("%d (%[1]v)", status.Signal())}
	}
	return Exit{Status: byte(status.ExitStatus())}
}
