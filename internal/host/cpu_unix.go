//go:build unix

package host

import (
	"syscall"
	"time"
)

// ProcessCPU returns the CPU time that this process has used, in the kernel too.
func ProcessCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
