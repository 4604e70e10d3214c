package main

import (
	"os"
	"runtime"
)

// keepASpareProcessor matters on a machine with one CPU. With no idle processor,
// Go's monitor thread takes ours away during each call into a driver, and then
// wakes every 20 µs to do so again. That doubled the latency on rxe.
func keepASpareProcessor() {
	if runtime.GOMAXPROCS(0) == 1 && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(2)
	}
}
