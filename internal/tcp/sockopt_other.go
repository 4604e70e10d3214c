//go:build !linux && !darwin && !windows

package tcp

func infoOf(uintptr) Info { return Info{} }
