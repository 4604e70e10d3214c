//go:build unix

package bench

import (
	"os/exec"
	"syscall"
)

// shieldFromInterrupt keeps a terminal's Ctrl-C from a server whose report we still want.
func shieldFromInterrupt(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
