package verbena_test

import (
	"context"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

const briefTimeout = time.Second

func impatient() verbena.Config {
	cfg := direct()
	cfg.PeerTimeout = briefTimeout
	return cfg
}

func wantTook(t *testing.T, start time.Time, least time.Duration) {
	t.Helper()
	if took := time.Since(start); took < least {
		t.Errorf("gave up after %v, want at least %v", took, least)
	}
}

func TestSilentPeer(t *testing.T) {
	for name, wait := range map[string]func(*testing.T, *verbena.Conn, verbena.Remote) error{
		"idle": func(t *testing.T, c *verbena.Conn, _ verbena.Remote) error { return ending(t, c) },
		"receiving": func(t *testing.T, c *verbena.Conn, _ verbena.Remote) error {
			return expect.ErrOf(c.Recv(expect.Within(t, patience), nil))
		},
		"reading": func(t *testing.T, c *verbena.Conn, remote verbena.Remote) error {
			return c.Read(expect.Within(t, patience), alloc(t, c, 1<<20, verbena.LocalOnly).Slice(0, 1<<20), remote)
		},
		"closing": func(t *testing.T, c *verbena.Conn, _ verbena.Remote) error {
			expect.OK(t, c.Send(t.Context(), nil))
			return c.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothTransports(t, func(t *testing.T, cfg verbena.Config) {
				t.Parallel()
				cfg.PeerTimeout = briefTimeout
				client, server, address, cut := cuttable(t, cfg)
				start := time.Now()
				exchange(t, client, server)
				cut()
				expect.Err(t, wait(t, client, offer(t, server, 1<<20)), verbena.ErrTimeout, address)
				wantTook(t, start, briefTimeout)
				expect.Err(t, ending(t, server), verbena.ErrTimeout)
			})
		})
	}
}

func TestOutageShorterThanTimeout(t *testing.T) {
	client, server, r := relayed(t, direct(), passAll)
	r.follow(dropAll)
	time.AfterFunc(2*moment, func() { r.follow(passAll) })
	exchange(t, client, server)
}

func TestCancelledWriteMayFinish(t *testing.T) {
	client, server, r := relayed(t, direct(), passAll)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelAndDelay := sync.OnceFunc(func() { cancel(); time.Sleep(moment) })
	r.follow(func(datagram []byte) int {
		if p := packetOf(datagram); p.Op == wire.WriteOnly && p.Length == 8 {
			cancelAndDelay()
		}
		return 1
	})
	src, dst := alloc(t, client, 8, verbena.LocalOnly).Slice(0, 8), offer(t, server, 8)
	expect.OK(t, client.Write(ctx, src, dst))
	expect.Err(t, client.Write(ctx, src, dst), context.Canceled) // never started
	exchange(t, client, server)
}

func TestCancelledWriteGetsOneSecond(t *testing.T) {
	t.Parallel()
	client, server, r := relayed(t, direct(), passAll)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.follow(func(datagram []byte) int {
		if p := packetOf(datagram); p.Op == wire.WriteOnly && p.Length == 8 {
			cancel()
			return 0
		}
		return 1
	})
	src, start := alloc(t, client, 8, verbena.LocalOnly), time.Now()
	expect.Err(t, client.Write(ctx, src.Slice(0, 8), offer(t, server, 8)), context.Canceled, "cancelled write")
	wantTook(t, start, time.Second)
	expect.OK(t, src.Close())
	expect.Err(t, client.Err(), context.Canceled)
	expect.Err(t, ending(t, server), io.ErrUnexpectedEOF)
}
