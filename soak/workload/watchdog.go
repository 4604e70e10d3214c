package main

import (
	"time"

	"github.com/verbena-rdma/verbena"
)

// watchdog crashes the process, showing every goroutine, unless stop is called in good time.
// A context would not do: the calls under test might ignore it.
func watchdog(what string) (stop func() bool) {
	const allowanceForLoad = 20 * time.Second
	limit := 2**peerTimeout + allowanceForLoad
	return time.AfterFunc(limit, func() { panic("hang: " + what + " took over " + limit.String()) }).Stop
}

// hangUp ignores Close's error, which after a fault only repeats the connection's.
func hangUp(conn *verbena.Conn) {
	defer watchdog("Close")()
	_ = conn.Close()
}
