package stream_test

import (
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/iwarp"
)

func TestDialingAnIWARPDeviceIsUnsupported(t *testing.T) {
	if underTest.Wire != verbena.WireIWARP {
		t.Skip("the peer is a TCP socket")
	}
	var device sync.WaitGroup
	defer device.Wait()
	ln := expect.Value(net.Listen("tcp", anyPort))(t)
	defer ln.Close()
	device.Go(func() {
		conn, err := ln.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		// The dialer's own greeting is a valid answer to it.
		if request, err := iwarp.ReadStartup(conn, false); err == nil {
			request.Reply, request.Ready = true, iwarp.ReadyByWrite
			_, _ = conn.Write(request.Append(nil))
			_, _ = io.Copy(io.Discard, conn)
		}
	})
	conn, err := withBuffer(smallBuffer).Dial(t.Context(), ln.Addr().String())
	if err == nil {
		conn.Close()
	}
	wantErr(t, err, errors.ErrUnsupported, "immediate data", ln.Addr().String())
}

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
