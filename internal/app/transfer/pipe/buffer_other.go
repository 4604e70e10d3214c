//go:build !linux

package pipe

// Widen does nothing on this system.
func Widen(any) {}

func hasMoreSoon(any) bool { return false }
