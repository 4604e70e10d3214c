//go:build linux && (amd64 || arm64) && !noverbs

package double_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
	"github.com/verbena-rdma/verbena/ring"
	"github.com/verbena-rdma/verbena/stream"
)

func streamPair(t *testing.T, cfg stream.Config) (a, b net.Conn) {
	t.Helper()
	cfg.RDMA.Provider = verbena.ProviderVerbs
	ln := closing(t, expect.Value(cfg.Listen("127.0.0.1:0"))(t))
	return closing(t, expect.Value(cfg.Dial(t.Context(), ln.Addr().String()))(t)), closing(t, expect.Value(ln.Accept())(t))
}

func TestStreamOnEveryCard(t *testing.T) {
	for name, profile := range double.Drivers {
		t.Run(name, func(t *testing.T) {
			double.Loopback(t, profile)
			a, b := streamPair(t, stream.Config{BufferSize: 16 << 10})
			random := rand.NewChaCha8([32]byte{})
			sent := make([]byte, 1<<20)
			_, _ = random.Read(sent)
			var others sync.WaitGroup
			defer others.Wait()
			others.Go(func() {
				_, _ = io.Copy(b, b)
				_ = b.Close()
			})
			others.Go(func() { // in pieces so small that credits run out, and so large that room does
				for rest, sizes := sent, rand.New(random); len(rest) > 0; {
					n, err := a.Write(rest[:min(len(rest), 1+sizes.IntN(8<<(len(rest)>>16%12)))])
					if rest = rest[n:]; err != nil {
						break
					}
				}
				_ = a.(*stream.Conn).CloseWrite()
			})
			if echoed, err := io.ReadAll(a); err != nil || !bytes.Equal(echoed, sent) {
				t.Errorf("%d of %d bytes came back, or other ones: %v", len(echoed), len(sent), err)
			}
		})
	}
}

// wantCloseToTell checks that on iWARP, where all that was sent has completed, Close returns nil only if it arrived.
func wantCloseToTell(t *testing.T, send func(*testing.T, verbena.Config, *double.World) io.Closer) {
	for name, c := range map[string]struct {
		timeout time.Duration
		network func(*double.World)
	}{
		"late":   {patience, func(w *double.World) { w.Stall(false) }},
		"reset":  {patience, (*double.World).ResetConnections},
		"silent": {time.Second, func(*double.World) {}},
	} {
		t.Run(name, func(t *testing.T) {
			w := double.Loopback(t, double.Chelsio)
			sender := send(t, verbena.Config{Provider: verbena.ProviderVerbs, PeerTimeout: c.timeout}, w)
			defer time.AfterFunc(50*time.Millisecond, func() { c.network(w) }).Stop()
			if err := sender.Close(); (err == nil) != (name == "late") {
				t.Errorf("Close returned %v", err)
			}
		})
	}
}

func TestStreamCloseOnIWARP(t *testing.T) {
	wantCloseToTell(t, func(t *testing.T, cfg verbena.Config, w *double.World) io.Closer {
		a, _ := streamPair(t, stream.Config{RDMA: cfg})
		w.Stall(true)
		expect.Value(a.Write([]byte("last words")))(t)
		return a
	})
}

func TestRingCloseOnIWARP(t *testing.T) {
	wantCloseToTell(t, func(t *testing.T, rdma verbena.Config, w *double.World) io.Closer {
		cfg := ring.Config{SendSize: 100, RecvSize: 100, RDMA: rdma}
		ln := closing(t, expect.Value(cfg.Listen("127.0.0.1:0"))(t))
		a := closing(t, expect.Value(cfg.Dial(t.Context(), ln.Addr().String()))(t))
		b := closing(t, expect.Value(ln.Accept(t.Context()))(t))
		publish := func() { expect.OK(t, expect.Value(a.Acquire(t.Context()))(t).Publish(100)) }
		publish()
		expect.Value(b.Recv(t.Context()))(t) // so the greetings are over
		w.Stall(true)
		publish()
		return a
	})
}
