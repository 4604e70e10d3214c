//go:build !linux

package host

// ReceiveBuffer is known only on Linux.
func ReceiveBuffer(int) int { return 0 }

// OffloadOff is known only on Linux.
func OffloadOff(string) bool { return false }
