//go:build !linux

package memlimit

// DropZeroPages does nothing on this system.
func DropZeroPages([]byte) {}

func untouched([]byte) int64 { return 0 }
