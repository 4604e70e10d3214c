package verbena_test

import (
	"io"
	"net"
	"net/netip"
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func udpSocket(t *testing.T, address string) *net.UDPConn {
	t.Helper()
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	expect.OK(t, err)
	t.Cleanup(func() { socket.Close() })
	return socket
}

func TestPortInUse(t *testing.T) {
	foreign := udpSocket(t, anyPort).LocalAddr().String()
	expect.Err(t, expect.ErrOf(direct().Listen(foreign)), verbena.ErrAddrInUse, "another port")

	ln := listen(t, direct(), anyPort)
	expect.Err(t, expect.ErrOf(direct().Listen(ln.Addr().String())), verbena.ErrAddrInUse, "this process")
	exchange(t, dial(t, direct(), ln.Addr().String()), accept(t, ln))
}

func TestTCPPortInUse(t *testing.T) {
	udp, tcp := bothPorts(t, ownHost(t))
	udp.Close()
	address := tcp.Addr().String()
	expect.Err(t, expect.ErrOf(on(verbena.WireIWARP).Listen(address)), verbena.ErrAddrInUse, "TCP port")

	var warnings []string
	cfg := autoWithTCP()
	cfg.Warn = func(message string) { warnings = append(warnings, message) }
	ln := listen(t, cfg, address)
	if len(warnings) != 1 {
		t.Errorf("the warnings are %q", warnings)
	}
	wantWire(t, verbena.WireIWARP, dial(t, auto(), address), accept(t, ln))
}

func TestListenAgainBesideOldConnections(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		first := listen(t, base, anyPort)
		address := first.Addr().String()
		client, server := dial(t, base, address), accept(t, first)
		expect.OK(t, first.Close())
		expect.Err(t, expect.ErrOf(base.Dial(t.Context(), address)), verbena.ErrRefused)

		second := listen(t, base, address)
		exchange(t, dial(t, base, address), accept(t, second))
		exchange(t, client, server)
	})
}

func TestCloseWakesAccept(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ln := listen(t, base, anyPort)
		time.AfterFunc(moment, func() { _ = ln.Close() })
		expect.Err(t, expect.ErrOf(ln.Accept(expect.Within(t, patience))), verbena.ErrClosed)
	})
}

func TestCloseEndsUnacceptedConnections(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		for range 100 { // Close may overtake the dialer's last message
			ln := listen(t, base, anyPort)
			client := dial(t, base, ln.Addr().String())
			expect.OK(t, ln.Close())
			expect.Err(t, ending(t, client), io.ErrUnexpectedEOF) // what it sent has not been read
		}
	})
}

func TestAcceptAfterDialerHasLeft(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ln := listen(t, base, anyPort)
		client := dial(t, base, ln.Addr().String())
		expect.OK(t, client.Send(t.Context(), []byte("bye")))
		expect.OK(t, client.Close())

		server, buf := accept(t, ln), make([]byte, 10)
		if n, err := server.Recv(t.Context(), buf); string(buf[:n]) != "bye" || err != nil {
			t.Errorf("got %q, %v", buf[:n], err)
		}
		expect.Err(t, expect.ErrOf(server.Recv(t.Context(), buf)), io.EOF)
	})
}

func TestAcceptPrefersAWaitingConnectionToADoneContext(t *testing.T) {
	ln := listen(t, direct(), anyPort)
	done := expect.Within(t, 0)
	const dialers = 30
	for range dialers {
		dial(t, direct(), ln.Addr().String())
	}
	expect.Eventually(t, "all are waiting", func() bool {
		stacks := make([]byte, 4<<20)
		return len(admitting.FindAll(stacks[:runtime.Stack(stacks, true)], -1)) >= dialers
	})
	for range dialers {
		expect.Value(ln.Accept(done))(t).Close()
	}
}

var admitting = regexp.MustCompile(`\[select[^\]]*\]:\n[^\n]*\(\*Listener\)\.admit\(`)

// The end of the connection may overtake the goroutine that is accepting it.
func TestEveryDialerThatLeavesAtOnceIsAccepted(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ln := listen(t, base, anyPort)
		for range 300 {
			expect.OK(t, dial(t, base, ln.Addr().String()).Close())
			expect.OK(t, expect.Value(ln.Accept(expect.Within(t, patience)))(t).Close())
		}
	})
}
