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
)

// guardScript ends the process group $1 if its own input ends first. It holds the command's
// input open as descriptor 3, so not even a SIGKILL to the far end shows the command an end of input.
//
// The group is stopped while it is signalled, or the end of a pipeline could see its
// start exit first. SIGTERM lets rsync and git clean up, and they have two seconds for it.
const guardScript = `
while read -r order; do
	case $order in
	end) exec 3>&- ;;
	release) exit ;;
	esac
done
kill -s STOP -- "-$1"; kill -s TERM -- "-$1"; kill -s CONT -- "-$1"
tries=20
while [ $((tries -= 1)) -ge 0 ]; do
	kill -s 0 -- "-$1" || exit
	sleep 0.1
done
kill -s STOP -- "-$1"; kill -s KILL -- "-$1"`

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

func (p *process) startGuard(group int) (err error) {
	guard := exec.Command("/bin/sh", "-c", guardScript, "verbena-rsh-guard", strconv.Itoa(group))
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
