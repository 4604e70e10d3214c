//go:build !linux

package dma

// Usable reports whether both ends of p, which is not empty, can be read, and with write also written.
func Usable(p []byte, write bool) bool { return endsUsable(p, write) }
