package byhand

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// acceptPause keeps a process that is out of descriptors from spinning.
const acceptPause = 50 * time.Millisecond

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
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			<-running
			time.Sleep(acceptPause)
			continue
		}
		greeters.Go(func() {
			greet(conn)
			<-running
		})
	}
}
