package verbena_test

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
)

func udpSocket(t *testing.T, address string) *net.UDPConn {
	t.Helper()
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	return socket
}

func TestPortInUse(t *testing.T) {
	foreign := udpSocket(t, anyPort).LocalAddr().String()
	wantErr(t, errOf(direct().Listen(foreign)), verbena.ErrAddrInUse, "another port")

	ln := listen(t, direct(), anyPort)
	wantErr(t, errOf(direct().Listen(ln.Addr().String())), verbena.ErrAddrInUse, "this process")
	exchange(t, dial(t, direct(), ln.Addr().String()), accept(t, ln))
}

func TestListenAgainBesideOldConnections(t *testing.T) {
	first := listen(t, direct(), anyPort)
	address := first.Addr().String()
	client, server := dial(t, direct(), address), accept(t, first)
	must(t, first.Close())
	wantErr(t, errOf(direct().Dial(t.Context(), address)), verbena.ErrRefused)

	second := listen(t, direct(), address)
	exchange(t, dial(t, direct(), address), accept(t, second))
	exchange(t, client, server)
}

func TestCloseWakesAccept(t *testing.T) {
	ln := listen(t, direct(), anyPort)
	time.AfterFunc(moment, func() { _ = ln.Close() })
	wantErr(t, errOf(ln.Accept(within(t, patience))), verbena.ErrClosed)
}

func TestCloseEndsUnacceptedConnections(t *testing.T) {
	ln := listen(t, direct(), anyPort)
	client := dial(t, direct(), ln.Addr().String())
	must(t, ln.Close())
	wantErr(t, ending(t, client), io.EOF)
}

func TestAcceptAfterDialerHasLeft(t *testing.T) {
	ln := listen(t, direct(), anyPort)
	client := dial(t, direct(), ln.Addr().String())
	must(t, client.Send(t.Context(), []byte("bye")))
	must(t, client.Close())

	server, buf := accept(t, ln), make([]byte, 10)
	if n, err := server.Recv(t.Context(), buf); string(buf[:n]) != "bye" || err != nil {
		t.Errorf("got %q, %v", buf[:n], err)
	}
	wantErr(t, errOf(server.Recv(t.Context(), buf)), io.EOF)
}
