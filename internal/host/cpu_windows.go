package host

import (
	"time"

	"golang.org/x/sys/windows"
)

// ProcessCPU returns the CPU time that this process has used, in the kernel too.
func ProcessCPU() time.Duration {
	var created, exited, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user) // our own handle is valid
	ticks := func(t windows.Filetime) time.Duration {
		return time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)
	}
	return (ticks(kernel) + ticks(user)) * 100 * time.Nanosecond
}
