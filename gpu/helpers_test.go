package gpu

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/ring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func wantText(t *testing.T, text string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(text, mention) {
			t.Errorf("no %q in %q", mention, text)
		}
	}
}

func closing[T interface{ Close() error }](t testing.TB, c T) T {
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func randomBytes(seed, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

// A network is where a test's connections go.
type network struct {
	cfg     verbena.Config
	address string
}

var loopback = network{verbena.Config{Provider: verbena.ProviderSoft, NoRoCE: true}, "127.0.0.1:0"}

func (n network) conns(t testing.TB) (a, b *verbena.Conn) {
	t.Helper()
	ln := closing(t, expect.Value(n.cfg.Listen(n.address))(t))
	a = closing(t, expect.Value(n.cfg.Dial(t.Context(), ln.Addr().String()))(t))
	return a, closing(t, expect.Value(ln.Accept(t.Context()))(t))
}

// rings returns a sensor in host memory and its node, for frames of size bytes both ways.
func (n network) rings(t testing.TB, memory ring.Memory, slots, size int) (sensor, node *ring.Ring) {
	t.Helper()
	cfg := ring.Config{SendSize: size, RecvSize: size, Slots: slots, RDMA: n.cfg}
	onGPU := cfg
	onGPU.SendMemory, onGPU.RecvMemory = memory, memory
	ln := closing(t, expect.Value(onGPU.Listen(n.address))(t))
	sensor = closing(t, expect.Value(cfg.Dial(t.Context(), ln.Addr().String()))(t))
	return sensor, closing(t, expect.Value(ln.Accept(t.Context()))(t))
}

// pass sends data and returns it as a frame.
func pass(t testing.TB, from, to *ring.Ring, data []byte) ring.Frame {
	t.Helper()
	slot := expect.Value(from.Acquire(t.Context()))(t)
	expect.OK(t, slot.Publish(copy(slot.Bytes(), data)))
	return expect.Value(to.Recv(t.Context()))(t)
}

// wantFull waits briefly: too short a wait can only miss a fault, never invent one.
func wantFull(t *testing.T, r *ring.Ring) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if _, err := r.Acquire(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the sender got a slot that a stream is using: %v", err)
	}
}

// wantBlocked starts f, checks that it does not return at once, and returns its result to come.
func wantBlocked(t *testing.T, what string, f func() error) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- f() }()
	time.Sleep(30 * time.Millisecond)
	if len(result) > 0 {
		t.Errorf("%s did not wait for the stream", what)
	}
	return result
}
