//go:build !linux && !darwin && !windows

package memlimit

func (*tightest) askSystem() {}
