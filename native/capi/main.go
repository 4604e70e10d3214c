//go:build native

// Capi is libverbena.so, whose reference is verbena.h.
//
// Each exported function here is the Go half of one in exports.c, which has checked its
// pointers and zeroed its outputs. It runs on the program's thread, and returns a status.
package main

// #cgo CFLAGS: -Wall -Werror
// #cgo LDFLAGS: -Wl,--wrap=sigaction -Wl,--wrap=pthread_create
import "C"

import "github.com/verbena-rdma/verbena/internal/progress"

func main() {}

func init() { progress.AddProcsForCThreads() }

// goGrowStack takes this thread's goroutine to a stack of 256 KiB, where it stays.
//
//export goGrowStack
func goGrowStack() { useStack(12) }

//go:noinline
func useStack(frames int) byte {
	var room [16 << 10]byte
	if frames > 1 {
		room[frames] = useStack(frames - 1)
	}
	return room[frames/2]
}
