package stream_test

import (
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

// slowRelay passes one TCP connection on to a server, and 4 KiB a millisecond back. It returns its address.
func slowRelay(t *testing.T, to string) string {
	var relaying sync.WaitGroup
	t.Cleanup(relaying.Wait)
	ln := expect.Value(net.Listen("tcp", anyPort))(t)
	t.Cleanup(func() { ln.Close() })
	server := expect.Value(net.Dial("tcp", to))(t)
	t.Cleanup(func() { server.Close() })
	relaying.Go(func() {
		client, err := ln.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		relaying.Go(func() { _, _ = io.Copy(server, client) })
		for buf := make([]byte, 4096); err == nil; time.Sleep(time.Millisecond) {
			var n int
			n, err = server.Read(buf)
			_, _ = client.Write(buf[:n])
		}
	})
	return ln.Addr().String()
}
