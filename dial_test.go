package verbena_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestAddressForms(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ln := listen(t, base, ":0")
		hosts := []string{"", "127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]", "localhost"}
		if probe, err := net.ListenPacket("udp6", "[::1]:0"); err == nil {
			probe.Close()
			hosts = append(hosts, "[::1]", "[::]")
		}
		for _, host := range hosts {
			client, server := dial(t, base, fmt.Sprint(host, ":", ln.Addr().Port())), accept(t, ln)
			ours, theirs := client.Info(), server.Info()
			if !ours.RemoteAddr.Addr().IsLoopback() || ours.RemoteAddr != theirs.LocalAddr || ours.LocalAddr != theirs.RemoteAddr {
				t.Errorf("%q: the dialer has %v to %v, and the listener %v to %v",
					host, ours.LocalAddr, ours.RemoteAddr, theirs.LocalAddr, theirs.RemoteAddr)
			}
			exchange(t, client, server)
		}
	})
}

func TestWrongAddress(t *testing.T) {
	expect.Err(t, expect.ErrOf(direct().Dial(t.Context(), "127.0.0.1:0")), verbena.ErrInvalid, "port 0")
	expect.Err(t, expect.ErrOf(direct().Dial(t.Context(), "127.0.0.1:http")), verbena.ErrInvalid, "127.0.0.1:http")
	expect.Err(t, expect.ErrOf(direct().Listen("127.0.0.1:1:2")), verbena.ErrInvalid, "HOST:PORT")
}

func TestUnknownName(t *testing.T) {
	defer func(previous *net.Resolver) { net.DefaultResolver = previous }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("this test has no name server")
	}}
	for _, err := range []error{expect.ErrOf(direct().Dial(t.Context(), "pc2.invalid")), expect.ErrOf(direct().Listen("pc2.invalid"))} {
		if _, ok := errors.AsType[*net.DNSError](err); !ok || !strings.Contains(err.Error(), "check the name") {
			t.Errorf("got %v, want a DNS error with advice", err)
		}
	}
}

func TestNobodyListens(t *testing.T) {
	for _, wire := range []verbena.Wire{verbena.WireAuto, verbena.WireIWARP, verbena.WireDirect, verbena.WireRoCE} {
		t.Run(string(wire), func(t *testing.T) {
			host := ownHost(t)
			ln := listen(t, direct(), host+":0")
			expect.OK(t, ln.Close())
			expect.Err(t, expect.ErrOf(on(wire).Dial(t.Context(), ln.Addr().String())), verbena.ErrRefused, "verbena serve")

			// Now UDP 4791 answers, for another port.
			if other := listen(t, on(verbena.WireRoCE), host+":0"); other.Addr() != ln.Addr() {
				expect.Err(t, expect.ErrOf(on(wire).Dial(t.Context(), ln.Addr().String())), verbena.ErrRefused)
			}
		})
	}
}

func TestUnansweredDial(t *testing.T) {
	deaf := udpSocket(t, anyPort)
	address := deaf.LocalAddr().String()
	cfg := direct()
	expect.Err(t, expect.ErrOf(cfg.Dial(expect.Within(t, moment), address)), context.DeadlineExceeded)

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(moment, cancel)
	expect.Err(t, expect.ErrOf(cfg.Dial(ctx, address)), context.Canceled)

	cfg.PeerTimeout = 100 * time.Millisecond
	expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), address)), verbena.ErrTimeout, "firewall", "100ms")
}

func TestDialContextEndsWithDial(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ln := listen(t, base, anyPort)
		ctx, cancel := context.WithCancel(t.Context())
		client, err := base.Dial(ctx, ln.Addr().String())
		cancel()
		expect.OK(t, err)
		defer client.Close()
		exchange(t, client, accept(t, ln))
	})
}

func TestDialWithAnEndedContextSendsNothing(t *testing.T) {
	peer := udpSocket(t, anyPort)
	expect.Err(t, expect.ErrOf(direct().Dial(expect.Within(t, 0), peer.LocalAddr().String())), context.DeadlineExceeded)
	expect.OK(t, peer.SetReadDeadline(time.Now().Add(moment)))
	expect.Err(t, expect.ErrOf(peer.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
}
