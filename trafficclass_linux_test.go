package verbena_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// startClassRelay passes datagrams between a listener and one dialer, and tells
// the traffic class of each that is large enough to be the test's message.
func startClassRelay(t *testing.T, listener netip.AddrPort, large int) (addr string, classes <-chan uint8) {
	relay, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	raw, _ := relay.SyscallConn()
	_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTOS, 1) })
	seen := make(chan uint8, 64)
	var relaying sync.WaitGroup
	relaying.Go(func() {
		var dialer netip.AddrPort
		buf, control := make([]byte, 1<<16), make([]byte, unix.CmsgSpace(1))
		for {
			n, _, _, from, err := relay.ReadMsgUDPAddrPort(buf, control)
			if err != nil {
				return
			}
			if n >= large && n < 2*large && len(seen) < cap(seen) {
				seen <- control[unix.CmsgLen(0)]
			}
			to := dialer
			if from != listener {
				dialer, to = from, listener
			}
			_, _ = relay.WriteToUDPAddrPort(buf[:n], to)
		}
	})
	t.Cleanup(func() {
		_ = relay.Close()
		relaying.Wait()
	})
	return relay.LocalAddr().String(), seen
}

func TestSoftMarksDataWithTheTrafficClass(t *testing.T) {
	const dialerClass, listenerClass, size = 106, 162, 1000
	ln, err := verbena.Config{Wire: verbena.WireDirect, TrafficClass: listenerClass}.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	relay, classes := startClassRelay(t, ln.Addr(), size)
	a, err := verbena.Config{Wire: verbena.WireDirect, TrafficClass: dialerClass}.Dial(t.Context(), relay)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	b, err := ln.Accept(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()

	if err := errors.Join(a.Send(t.Context(), make([]byte, size)), b.Send(t.Context(), make([]byte, size))); err != nil {
		t.Fatal(err)
	}
	for missing := map[uint8]bool{dialerClass: true, listenerClass: true}; len(missing) > 0; {
		class := <-classes
		if class != dialerClass && class != listenerClass {
			t.Fatalf("a message had traffic class %d", class)
		}
		delete(missing, class)
	}
}

// tcpClass returns the traffic class of this process's TCP socket that is connected to peer.
func tcpClass(t *testing.T, peer netip.AddrPort) int {
	for _, entry := range expect.Value(os.ReadDir("/proc/self/fd"))(t) {
		fd := expect.Value(strconv.Atoi(entry.Name()))(t)
		name, _ := unix.Getpeername(fd)
		if in, ok := name.(*unix.SockaddrInet4); ok && netip.AddrPortFrom(netip.AddrFrom4(in.Addr), uint16(in.Port)) == peer {
			return expect.Value(unix.GetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS))(t)
		}
	}
	t.Fatalf("no socket is connected to %v", peer)
	return 0
}

func TestIWARPSocketsHaveTheTrafficClass(t *testing.T) {
	dialer, listener := on(verbena.WireIWARP), on(verbena.WireIWARP)
	dialer.TrafficClass, listener.TrafficClass = 106, 162
	client, server := pair(t, dialer, listener)
	for c, class := range map[*verbena.Conn]uint8{client: dialer.TrafficClass, server: listener.TrafficClass} {
		const ecnBits = 2 // TCP keeps them for itself
		if got := tcpClass(t, c.Info().RemoteAddr); got>>ecnBits != int(class>>ecnBits) {
			t.Errorf("a socket has traffic class %d, want the DSCP of %d", got, class)
		}
	}
}
