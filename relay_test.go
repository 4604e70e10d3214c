package verbena_test

import (
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// A rule returns how many copies of a datagram go on. It may delay it, and all behind it.
type rule func(datagram []byte) int

func passAll([]byte) int { return 1 }
func dropAll([]byte) int { return 0 }

// A relay stands between one dialer and a listener as a NAT does: each sees the
// relay's address and port in place of the other's.
type relay struct {
	address string // to dial

	mu     sync.Mutex
	rule   rule
	dialer netip.AddrPort
}

func newRelay(t *testing.T, ln *verbena.Listener, first rule) *relay {
	return newRelayOn(t, udpSocket(t, anyPort), ln, first)
}

func newRelayOn(t *testing.T, front *net.UDPConn, ln *verbena.Listener, first rule) *relay {
	var directions sync.WaitGroup
	t.Cleanup(directions.Wait)
	t.Cleanup(func() { front.Close() })
	back := udpSocket(t, anyPort)
	r := &relay{address: front.LocalAddr().String(), rule: first}
	directions.Go(func() {
		r.forward(front, back, func(from netip.AddrPort) netip.AddrPort { r.dialer = from; return ln.Addr() })
	})
	directions.Go(func() { r.forward(back, front, func(netip.AddrPort) netip.AddrPort { return r.dialer }) })
	return r
}

func (r *relay) forward(in, out *net.UDPConn, route func(from netip.AddrPort) netip.AddrPort) {
	buf := make([]byte, 1<<16)
	for {
		n, from, err := in.ReadFromUDPAddrPort(buf)
		if err != nil {
			return
		}
		if n == 0 { // the dialer's check for a closed port, from another socket
			continue
		}
		r.mu.Lock()
		to, copies := route(from), r.rule(buf[:n])
		r.mu.Unlock()
		for range copies {
			_, _ = out.WriteToUDPAddrPort(buf[:n], to)
		}
	}
}

func (r *relay) follow(next rule) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rule = next
}

// relayed returns a connection that goes through a relay.
func relayed(t *testing.T, cfg verbena.Config, first rule) (client, server *verbena.Conn, r *relay) {
	t.Helper()
	ln := listen(t, cfg, anyPort)
	r = newRelay(t, ln, first)
	client, server = dial(t, cfg, r.address), accept(t, ln)
	t.Cleanup(func() { r.follow(passAll) }) // for the goodbyes
	wantNoAccept(t, ln)
	return client, server, r
}

func packetOf(datagram []byte) (p wire.Packet) {
	p.Parse(datagram)
	return p
}

// kindOf returns the kind of connection message in a datagram, or 0.
func kindOf(datagram []byte) wire.Kind {
	p := packetOf(datagram)
	message, _ := wire.ParseMessage(&p)
	return message.Kind
}
