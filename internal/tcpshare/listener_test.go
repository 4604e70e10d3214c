package tcpshare

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const anyPort = "127.0.0.1:0"

func listen(t *testing.T, address, magic string) net.Listener {
	t.Helper()
	ln, err := Listen(netip.MustParseAddrPort(address), magic)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	return ln
}

func say(t *testing.T, ln net.Listener, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, text)
	return conn
}

func wantHeard(t *testing.T, ln net.Listener, want string) {
	t.Helper()
	conn, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Errorf("heard %q, %v; want %q", got, err, want)
	}
}

func wantDropped(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("Read = %v, want the end", err)
	}
}

func TestEachMagicReachesItsListener(t *testing.T) {
	a := listen(t, anyPort, "AAAAAAAA")
	b := listen(t, a.Addr().String(), "BBBBBBBB")
	silent := say(t, a, "AAA")
	say(t, a, "AAAAAAAA one")
	say(t, a, "BBBBBBBB two")
	wantHeard(t, b, "BBBBBBBB two")
	wantHeard(t, a, "AAAAAAAA one")
	wantDropped(t, say(t, a, "GET / HTTP/1.1\r\n"))

	if _, err := Listen(netip.MustParseAddrPort(a.Addr().String()), "AAAAAAAA"); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a second listener for a magic: %v", err)
	}
	_ = a.Close()
	if _, err := a.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept after Close = %v", err)
	}
	say(t, b, "BBBBBBBB three")
	wantHeard(t, b, "BBBBBBBB three")
	_ = b.Close()
	wantDropped(t, silent)
}

func TestSilentDialersLoseTheirPlaces(t *testing.T) {
	mu.Lock()
	p, err := openPort(netip.MustParseAddrPort(anyPort), 20*time.Millisecond)
	if err != nil {
		mu.Unlock()
		t.Fatal(err)
	}
	ln := p.addListener(&listener{magic: "AAAAAAAA"})
	mu.Unlock()
	defer ln.Close()
	var last net.Conn
	for range maxUnclaimed + 1 {
		last = say(t, ln, "")
	}
	wantDropped(t, last)
}
