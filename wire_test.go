package verbena_test

import (
	"encoding/binary"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

func wantWire(t *testing.T, want verbena.Wire, client, server *verbena.Conn) {
	t.Helper()
	if a, b := client.Info().Wire, server.Info().Wire; a != want || b != want {
		t.Errorf("the wire forms are %s and %s, want %s", a, b, want)
	}
	exchange(t, client, server)
}

func TestAutoFindsTheListenersWire(t *testing.T) {
	for _, form := range []verbena.Wire{verbena.WireIWARP, verbena.WireRoCE, verbena.WireDirect} {
		ln := listen(t, on(form), ownHost(t)+":0")
		wantWire(t, form, dial(t, on(verbena.WireAuto), ln.Addr().String()), accept(t, ln))
	}
}

func TestAutoListensOnEveryWire(t *testing.T) {
	cfg := on(verbena.WireAuto)
	cfg.ListenTCP = true
	ln := listen(t, cfg, ownHost(t)+":0")
	for _, form := range []verbena.Wire{verbena.WireIWARP, verbena.WireRoCE, verbena.WireDirect} {
		wantWire(t, form, dial(t, on(form), ln.Addr().String()), accept(t, ln))
	}
}

func TestForcedWireDoesNotFallBack(t *testing.T) {
	for listener, dialer := range map[verbena.Wire]verbena.Wire{
		verbena.WireRoCE: verbena.WireDirect, verbena.WireDirect: verbena.WireRoCE,
		verbena.WireIWARP: verbena.WireDirect, verbena.WireAuto: verbena.WireIWARP,
	} {
		ln := listen(t, on(listener), ownHost(t)+":0")
		expect.Err(t, expect.ErrOf(on(dialer).Dial(t.Context(), ln.Addr().String())), verbena.ErrRefused)
	}
}

func TestTwinRequestsGiveOneAccept(t *testing.T) {
	const ipv4Header, udpHeader = 20, 8
	twin := make(chan struct{})
	sawTwin := sync.OnceFunc(func() { close(twin) })
	var hooks atomic.Int32
	cfg := on(verbena.WireAuto)
	cfg.Tap = func(ip []byte) {
		if binary.BigEndian.Uint16(ip[ipv4Header+2:]) == wire.Port && kindOf(ip[ipv4Header+udpHeader:]) == wire.REQ {
			sawTwin()
		}
	}
	cfg.Setup = func(*verbena.Conn) error { // slow enough for the dialer to try its second form
		hooks.Add(1)
		select {
		case <-twin:
			time.Sleep(moment)
		case <-time.After(patience):
		}
		return nil
	}
	ln := listen(t, cfg, ownHost(t)+":0")
	exchange(t, dial(t, on(verbena.WireAuto), ln.Addr().String()), accept(t, ln))
	wantNoAccept(t, ln)
	if n := hooks.Load(); n != 1 {
		t.Errorf("the hook ran %d times", n)
	}
}

func roceIsFree(host string) bool {
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(host), wire.Port)))
	if err == nil {
		socket.Close()
	}
	return err == nil
}

func TestRoCEPortIsHeldOnlyWhileNeeded(t *testing.T) {
	host := ownHost(t)
	want := func(free bool, when string) {
		t.Helper()
		if roceIsFree(host) != free {
			t.Errorf("%s, UDP 4791 is free: %v", when, !free)
		}
	}
	listen(t, direct(), host+":0")
	want(true, "with a direct listener")

	ln, other := listen(t, on(verbena.WireAuto), host+":0"), listen(t, on(verbena.WireRoCE), host+":0")
	directClient, directServer := dial(t, direct(), ln.Addr().String()), accept(t, ln)
	expect.OK(t, ln.Close())
	want(false, "with one of two listeners left")

	client, server := dial(t, on(verbena.WireRoCE), other.Addr().String()), accept(t, other)
	expect.OK(t, other.Close())
	want(false, "with a roce connection left")
	exchange(t, client, server)

	expect.OK(t, server.Close())
	want(true, "with only a direct connection left")
	exchange(t, directClient, directServer)
}

func TestRoCEPortIsTaken(t *testing.T) {
	host := ownHost(t)
	udpSocket(t, host+":4791")
	expect.Err(t, expect.ErrOf(on(verbena.WireRoCE).Listen(host+":0")), verbena.ErrAddrInUse, "4791", "direct")

	var warnings []string
	cfg := on(verbena.WireAuto)
	cfg.Warn = func(message string) { warnings = append(warnings, message) }
	ln := listen(t, cfg, host+":0")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "only Verbena's soft peers") ||
		!strings.Contains(warnings[0], "4791 is held by") {
		t.Errorf("the warnings are %q", warnings)
	}
	wantWire(t, verbena.WireIWARP, dial(t, on(verbena.WireAuto), ln.Addr().String()), accept(t, ln))
	wantWire(t, verbena.WireDirect, dial(t, direct(), ln.Addr().String()), accept(t, ln))
}

func TestRoCEOverIPv4WhereTheSystemCannot(t *testing.T) {
	if runtime.GOOS == "linux" {
		t.Skip("Linux can")
	}
	if err := expect.ErrOf(on(verbena.WireRoCE).Listen("127.0.0.1:0")); err == nil || !strings.HasSuffix(err.Error(), "use IPv6 or the direct wire form") {
		t.Errorf("got %v", err)
	}
	var warnings []string
	cfg := on(verbena.WireAuto)
	cfg.Warn = func(message string) { warnings = append(warnings, message) }
	listen(t, cfg, "127.0.0.1:0")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "only over IPv6") {
		t.Errorf("the warnings are %q", warnings)
	}
}
