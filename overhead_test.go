package verbena_test

import (
	"context"
	"testing"

	"github.com/verbena-rdma/verbena"
)

// These run both ends on one goroutine, so they show the processor time of the
// whole path with no scheduling in it. They are for profiling; see make bench for speed.

func benchPair(b *testing.B, setup func(*verbena.Conn) error) (client, server *verbena.Conn) {
	cfg := direct()
	cfg.SendDepth, cfg.Setup = 128, setup
	ln, err := cfg.Listen(anyPort)
	if err != nil {
		b.Fatal(err)
	}
	defer ln.Close()
	if client, err = cfg.Dial(context.Background(), ln.Addr().String()); err == nil {
		server, err = ln.Accept(context.Background())
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func BenchmarkSmallWrites(b *testing.B) {
	client, server := benchPair(b, nil)
	source, _ := client.Alloc(64, verbena.LocalOnly)
	target, _ := server.Alloc(64, verbena.RemoteWrite)
	remote, _ := server.Remote(target)
	ops, done := make([]verbena.Op, 128), make([]verbena.Completion, 128)
	for i := range ops {
		ops[i] = verbena.Op{Kind: verbena.OpWrite, Local: source.Slice(0, 64), Remote: remote}
	}
	b.ResetTimer()
	for range b.N/len(ops) + 1 {
		left, err := client.Post(ops)
		for n := 0; left > 0 && err == nil; left -= n {
			if _, err = server.Poll(done); err == nil {
				n, err = client.Poll(done)
			}
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkHalfARoundTrip(b *testing.B) {
	from, to := benchPair(b, nil)
	ctx, msg := context.Background(), make([]byte, 8)
	for b.Loop() {
		if err := from.Send(ctx, msg); err != nil {
			b.Fatal(err)
		}
		if _, err := to.Recv(ctx, msg); err != nil {
			b.Fatal(err)
		}
		from, to = to, from
	}
}
