package verbena_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

const (
	// patience only bounds a failure.
	patience = 30 * time.Second
	// moment is how long a test waits to see that something does not happen.
	moment = 50 * time.Millisecond

	anyPort    = "127.0.0.1:0"
	everyRight = verbena.RemoteRead | verbena.RemoteWrite | verbena.RemoteAtomic
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func on(wire verbena.Wire) verbena.Config {
	return verbena.Config{Provider: verbena.ProviderSoft, Wire: wire, PeerTimeout: patience}
}

func direct() verbena.Config { return on(verbena.WireDirect) }

// onBothTransports runs test on TCP and on UDP.
func onBothTransports(t *testing.T, test func(t *testing.T, cfg verbena.Config)) {
	for _, wire := range []verbena.Wire{verbena.WireIWARP, verbena.WireDirect} {
		t.Run(string(wire), func(t *testing.T) { test(t, on(wire)) })
	}
}

// ownHost returns a loopback address whose UDP 4791 no other test wants.
func ownHost(t *testing.T) string {
	if runtime.GOOS != "linux" {
		t.Skip("standard RoCE over IPv4 needs Linux")
	}
	return fmt.Sprintf("127.77.%d.%d", rand.N(256), 1+rand.N(254))
}

func listen(t *testing.T, cfg verbena.Config, address string) *verbena.Listener {
	t.Helper()
	ln, err := cfg.Listen(address)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, ln.Close()) })
	return ln
}

func dial(t *testing.T, cfg verbena.Config, address string) *verbena.Conn {
	t.Helper()
	c, err := cfg.Dial(t.Context(), address)
	expect.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func accept(t *testing.T, ln *verbena.Listener) *verbena.Conn {
	t.Helper()
	c, err := ln.Accept(expect.Within(t, patience))
	expect.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func wantNoAccept(t *testing.T, ln *verbena.Listener) {
	t.Helper()
	expect.Err(t, expect.ErrOf(ln.Accept(expect.Within(t, moment))), context.DeadlineExceeded)
}

func pair(t *testing.T, dialer, listener verbena.Config) (client, server *verbena.Conn) {
	t.Helper()
	ln := listen(t, listener, anyPort)
	return dial(t, dialer, ln.Addr().String()), accept(t, ln)
}

func alloc(t *testing.T, c *verbena.Conn, size int, access verbena.Access) *verbena.Region {
	t.Helper()
	r, err := c.Alloc(size, access)
	expect.OK(t, err)
	return r
}

func offer(t *testing.T, c *verbena.Conn, size int) verbena.Remote {
	t.Helper()
	remote, err := c.Remote(alloc(t, c, size, everyRight))
	expect.OK(t, err)
	return remote
}

// exchange shows that a message, and data of many packets, cross each way.
func exchange(t *testing.T, a, b *verbena.Conn) {
	t.Helper()
	const size = 50_000
	ctx := expect.Within(t, patience)
	for _, ends := range [][2]*verbena.Conn{{a, b}, {b, a}} {
		from, to := ends[0], ends[1]
		local, remote := alloc(t, from, 2*size, verbena.LocalOnly), offer(t, to, size)
		sent, back := local.Slice(0, size), local.Slice(size, size)
		for i := range sent.Bytes() {
			sent.Bytes()[i] = byte(rand.Uint32())
		}
		expect.OK(t, from.Write(ctx, sent, remote))
		expect.OK(t, from.Read(ctx, back, remote))
		expect.OK(t, from.Send(ctx, sent.Bytes()[:100]))
		message := make([]byte, 100)
		expect.OK(t, expect.ErrOf(to.Recv(ctx, message)))
		if !bytes.Equal(back.Bytes(), sent.Bytes()) || !bytes.HasPrefix(sent.Bytes(), message) {
			t.Fatal("the data changed on the way")
		}
	}
}

// ending waits for c to end, and returns why it did.
func ending(t *testing.T, c *verbena.Conn) error {
	t.Helper()
	select {
	case <-c.Done():
	case <-time.After(patience):
		t.Fatal("the connection did not end")
	}
	return c.Err()
}
