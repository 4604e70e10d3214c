package bench

import "syscall"

// yieldCPU lets another process run, which may be the peer that we wait for.
func yieldCPU() { _, _, _ = syscall.Syscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
