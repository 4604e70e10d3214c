package memlimit

import "golang.org/x/sys/unix"

func (l *limits) askSystem() {
	total, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return
	}
	// This is the "memory free percentage" that memory_pressure(1) prints.
	if percent, err := unix.SysctlUint32("kern.memorystatus_level"); err == nil && percent > 0 {
		total = total / 100 * uint64(percent)
	}
	l.resident.consider(int64(total), machineMemory)
}
