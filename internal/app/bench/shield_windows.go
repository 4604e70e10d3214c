package bench

import (
	"os/exec"
	"syscall"
)

// shieldFromInterrupt keeps a console's Ctrl-C from a server whose report we still want.
func shieldFromInterrupt(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
