package verbena_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// bothPorts returns a UDP socket and a TCP listener with the same address.
func bothPorts(t *testing.T, host string) (*net.UDPConn, net.Listener) {
	t.Helper()
	for tries := 1; ; tries++ {
		udp := udpSocket(t, host+":0")
		tcp, err := net.Listen("tcp", udp.LocalAddr().String())
		if err == nil {
			t.Cleanup(func() { tcp.Close() })
			return udp, tcp
		}
		if tries == 20 {
			t.Fatal(err)
		}
	}
}

// serveTCP handles each connection until the test ends, and counts them.
func serveTCP(t *testing.T, ln net.Listener, handle func(net.Conn)) *atomic.Int32 {
	var count atomic.Int32
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			count.Add(1)
			workers.Go(func() { handle(conn) })
		}
	})
	t.Cleanup(func() {
		ln.Close()
		workers.Wait()
	})
	return &count
}

// A tcpRelay passes connections on to a listener.
type tcpRelay struct {
	address string      // to dial
	silent  atomic.Bool // from now on it passes on nothing, not even the end of a stream
}

func newTCPRelay(t *testing.T, front net.Listener, to *verbena.Listener) *tcpRelay {
	r := &tcpRelay{address: front.Addr().String()}
	serveTCP(t, front, func(dialer net.Conn) {
		listener, err := net.Dial("tcp", to.Addr().String())
		if err != nil {
			t.Error(err)
			return
		}
		var back sync.WaitGroup
		back.Go(func() { r.forward(listener, dialer) })
		r.forward(dialer, listener)
		if r.silent.Load() {
			<-t.Context().Done()
		}
		listener.Close()
		back.Wait()
	})
	return r
}

func (r *tcpRelay) forward(in, out net.Conn) {
	buf := make([]byte, 1<<16)
	for {
		n, err := in.Read(buf)
		if !r.silent.Load() {
			if _, _ = out.Write(buf[:n]); err != nil {
				_ = out.(*net.TCPConn).CloseWrite()
			}
		}
		if err != nil {
			return
		}
	}
}

// cuttable returns a connection through a relay at address, and a function that silences the path.
func cuttable(t *testing.T, cfg verbena.Config) (client, server *verbena.Conn, address string, cut func()) {
	t.Helper()
	if cfg.Wire != verbena.WireIWARP {
		client, server, r := relayed(t, cfg, passAll)
		return client, server, r.address, func() { r.follow(dropAll) }
	}
	ln := listen(t, cfg, anyPort)
	r := newTCPRelay(t, expect.Value(net.Listen("tcp", anyPort))(t), ln)
	return dial(t, cfg, r.address), accept(t, ln), r.address, func() { r.silent.Store(true) }
}
