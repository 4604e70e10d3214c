package stream_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/expect/eachwire"
	"github.com/verbena-rdma/verbena/stream"
)

const (
	// patience only bounds a failure.
	patience = 30 * time.Second
	// moment is how long a test waits to see that something does not happen.
	moment = 50 * time.Millisecond

	smallBuffer = 4096
)

var (
	anyPort   = "127.0.0.1:0"
	underTest = verbena.Config{Provider: verbena.ProviderSoft, PeerTimeout: patience}
)

func TestMain(m *testing.M) { eachwire.Main(m, &underTest, &anyPort) }

func withBuffer(size int) stream.Config { return stream.Config{RDMA: underTest, BufferSize: size} }

func listen(t testing.TB, cfg stream.Config) net.Listener {
	t.Helper()
	ln, err := cfg.Listen(anyPort)
	expect.OK(t, err)
	t.Cleanup(func() { ln.Close() })
	return ln
}

func adopt(t testing.TB, c net.Conn, err error) *stream.Conn {
	t.Helper()
	expect.OK(t, err)
	t.Cleanup(func() { c.Close() })
	expect.OK(t, c.SetDeadline(time.Now().Add(patience)))
	return c.(*stream.Conn)
}

func dial(t testing.TB, cfg stream.Config, ln net.Listener) *stream.Conn {
	t.Helper()
	c, err := cfg.Dial(t.Context(), ln.Addr().String())
	return adopt(t, c, err)
}

func accept(t testing.TB, ln net.Listener) *stream.Conn {
	t.Helper()
	c, err := ln.Accept()
	return adopt(t, c, err)
}

func pair(t testing.TB, cfg stream.Config) (dialed, accepted *stream.Conn) {
	t.Helper()
	ln := listen(t, cfg)
	return dial(t, cfg, ln), accept(t, ln)
}

// wantErr also checks that the error cannot pass for a stream's good end.
func wantErr(t testing.TB, got, want error, mentions ...string) {
	t.Helper()
	if expect.Err(t, got, want, mentions...); errors.Is(got, io.EOF) {
		t.Fatalf("error %v is io.EOF", got)
	}
}

func pattern(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// readAll wants r to give exactly want, and returns how it ended: nil for io.EOF.
func readAll(t testing.TB, r io.Reader, want []byte) error {
	t.Helper()
	got, err := io.ReadAll(r)
	if !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, which are not the %d that were written; then %v", len(got), len(want), err)
	}
	return err
}
