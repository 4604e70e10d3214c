package bench

import "golang.org/x/sys/windows"

// yieldCPU lets another process run, which may be the peer that we wait for.
func yieldCPU() { windows.SleepEx(0, false) }
