//go:build !linux && !windows

package bench

// yieldCPU leaves it to the system's time slices: Go offers no sched_yield here.
func yieldCPU() {}
