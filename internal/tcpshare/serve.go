package tcpshare

import (
	"context"
	"net"
	"sync"
)

// Serve hands each of ln's connections to greet, with at most limit calls running;
// further dialers wait in the kernel. It returns when they all have, once ctx has
// ended and ln is closed.
func Serve(ctx context.Context, ln net.Listener, limit int, greet func(net.Conn)) {
	var greeters sync.WaitGroup
	defer greeters.Wait()
	running := make(chan struct{}, limit)
	for {
		select {
		case running <- struct{}{}:
		case <-ctx.Done():
			return
		}
		conn, err := ln.Accept()
		if err != nil { // ours fail only once closed
			return
		}
		greeters.Go(func() {
			greet(conn)
			<-running
		})
	}
}
