package dma

import (
	"runtime/debug"
	"sync/atomic"
)

// Readable reports whether the first and the last byte of p, which is not empty, can be read.
func Readable(p []byte) (ok bool) {
	defer finish(debug.SetPanicOnFault(true), &ok)
	load(&p[0])
	load(&p[len(p)-1])
	return true
}

// load is a read that the compiler keeps. Its value is unused, so it races with nothing.
//
//go:noinline
//go:norace
func load(b *byte) byte { return *b }

// endsUsable is Usable where the system does not list its mappings. It changes no byte.
func endsUsable(p []byte, write bool) (ok bool) {
	if !write {
		return Readable(p)
	}
	defer finish(debug.SetPanicOnFault(true), &ok)
	for _, b := range []*byte{&p[0], &p[len(p)-1]} {
		word, _ := wordOf(b)
		atomic.AddUint32(word, 0)
	}
	return true
}
