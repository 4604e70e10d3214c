//go:build unix

package tcpshare

import (
	"math"
	"syscall"
)

func descriptorLimit() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, math.MaxInt32))
}
