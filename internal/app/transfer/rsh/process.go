package rsh

import (
	"io"
	"os"
)

// HoldInputFlag makes verbena rsh run [HoldInput].
const HoldInputFlag = "hold-input"

// A process is the user's shell, with the command and all that it starts.
type process struct {
	stdin, stdout, stderr *os.File
	exited                chan struct{} // closed once exit is set
	exit                  Exit

	orders    io.WriteCloser // to the guard
	waitGuard func() error
}

// endInput lets the command see the end of its input.
func (p *process) endInput() {
	_, _ = io.WriteString(p.orders, "end\n")
	p.stdin.Close()
}

// release leaves alone whatever the command has left running, as ssh does.
func (p *process) release() {
	_, _ = io.WriteString(p.orders, "release\n")
	_ = p.waitGuard()
}

// terminate returns once the command's processes have gone, or have been sent SIGKILL.
func (p *process) terminate() {
	p.orders.Close()
	_ = p.waitGuard()
}
