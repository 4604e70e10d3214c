package verbena_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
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

// ownHost returns a loopback address whose UDP 4791 no other test wants.
func ownHost(t *testing.T) string {
	if runtime.GOOS != "linux" {
		t.Skip("standard RoCE over IPv4 needs Linux")
	}
	return fmt.Sprintf("127.77.%d.%d", rand.N(256), 1+rand.N(254))
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantErr checks an error's cause, and that its text has each of mentions.
func wantErr(t *testing.T, got, want error, mentions ...string) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
	for _, text := range mentions {
		if !strings.Contains(got.Error(), text) {
			t.Errorf("error %q does not mention %q", got, text)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func listen(t *testing.T, cfg verbena.Config, address string) *verbena.Listener {
	t.Helper()
	ln, err := cfg.Listen(address)
	must(t, err)
	t.Cleanup(func() { must(t, ln.Close()) })
	return ln
}

func dial(t *testing.T, cfg verbena.Config, address string) *verbena.Conn {
	t.Helper()
	c, err := cfg.Dial(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func accept(t *testing.T, ln *verbena.Listener) *verbena.Conn {
	t.Helper()
	c, err := ln.Accept(within(t, patience))
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func wantNoAccept(t *testing.T, ln *verbena.Listener) {
	t.Helper()
	wantErr(t, errOf(ln.Accept(within(t, moment))), context.DeadlineExceeded)
}

func pair(t *testing.T, dialer, listener verbena.Config) (client, server *verbena.Conn) {
	t.Helper()
	ln := listen(t, listener, anyPort)
	return dial(t, dialer, ln.Addr().String()), accept(t, ln)
}

func alloc(t *testing.T, c *verbena.Conn, size int, access verbena.Access) *verbena.Region {
	t.Helper()
	r, err := c.Alloc(size, access)
	must(t, err)
	return r
}

func offer(t *testing.T, c *verbena.Conn, size int) verbena.Remote {
	t.Helper()
	remote, err := c.Remote(alloc(t, c, size, everyRight))
	must(t, err)
	return remote
}

// exchange shows that a message, and data of many packets, cross each way.
func exchange(t *testing.T, a, b *verbena.Conn) {
	t.Helper()
	const size = 50_000
	ctx := within(t, patience)
	for _, ends := range [][2]*verbena.Conn{{a, b}, {b, a}} {
		from, to := ends[0], ends[1]
		local, remote := alloc(t, from, 2*size, verbena.LocalOnly), offer(t, to, size)
		sent, back := local.Slice(0, size), local.Slice(size, size)
		for i := range sent.Bytes() {
			sent.Bytes()[i] = byte(rand.Uint32())
		}
		must(t, from.Write(ctx, sent, remote))
		must(t, from.Read(ctx, back, remote))
		must(t, from.Send(ctx, sent.Bytes()[:100]))
		message := make([]byte, 100)
		must(t, errOf(to.Recv(ctx, message)))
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
