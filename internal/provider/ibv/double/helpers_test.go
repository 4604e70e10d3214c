//go:build linux && (amd64 || arm64) && !noverbs

package double_test

import (
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
)

// patience only bounds a failure.
const patience = 20 * time.Second

// onCard returns both ends of a connection through one card of the double.
func onCard(t *testing.T, profile double.Profile, cfg verbena.Config) (w *double.World, a, b *verbena.Conn) {
	t.Helper()
	w = double.Loopback(t, profile)
	a, b = connect(t, cfg, listenAt(t, cfg, "127.0.0.1:0"))
	return w, a, b
}

func filled(t *testing.T, c *verbena.Conn, text string, access verbena.Access) *verbena.Region {
	t.Helper()
	r := expect.Value(c.Alloc(len(text), access))(t)
	copy(r.Bytes(), text)
	return r
}

func whole(r *verbena.Region) verbena.Slice { return r.Slice(0, r.Len()) }

func run(t *testing.T, c *verbena.Conn, ops ...verbena.Op) {
	t.Helper()
	expect.Value(c.Post(ops))(t)
	collect(t, c, make([]verbena.Completion, len(ops)))
}

func collect(t *testing.T, c *verbena.Conn, done []verbena.Completion) {
	t.Helper()
	for i := range done {
		expect.Value(c.Wait(expect.Within(t, patience), done[i:i+1]))(t)
		expect.OK(t, done[i].Err)
	}
}

func closing[T interface{ Close() error }](t *testing.T, opened T) T {
	t.Cleanup(func() { _ = opened.Close() })
	return opened
}

func listenAt(t *testing.T, cfg verbena.Config, address string) *verbena.Listener {
	t.Helper()
	cfg.Provider = verbena.ProviderVerbs
	return closing(t, expect.Value(cfg.Listen(address))(t))
}

func connect(t *testing.T, cfg verbena.Config, ln *verbena.Listener) (dialer, listener *verbena.Conn) {
	t.Helper()
	cfg.Provider = verbena.ProviderVerbs
	dialer = closing(t, expect.Value(cfg.Dial(t.Context(), ln.Addr().String()))(t))
	return dialer, closing(t, expect.Value(ln.Accept(expect.Within(t, patience)))(t))
}

func bothWaysToConnect(t *testing.T, test func(*testing.T)) {
	for _, way := range []string{"manager", "byhand"} {
		t.Run(way, func(t *testing.T) {
			t.Setenv("VERBENA_VERBS", way)
			test(t)
		})
	}
}
