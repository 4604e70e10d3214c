//go:build !linux && !darwin && !windows

package memlimit

func (*limits) askSystem() {}
