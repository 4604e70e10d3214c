//go:build !linux

package verbena

func dropZeroPages([]byte) {}
