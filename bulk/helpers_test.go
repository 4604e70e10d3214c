package bulk

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

const (
	kib, mib  = 1 << 10, 1 << 20
	readWrite = verbena.RemoteRead | verbena.RemoteWrite
)

// A rig is a dialer and a listener that are connected.
type rig struct {
	*testing.T
	near, far *Peer
	listener  *Listener

	mu       sync.Mutex
	warnings []string
}

func (r *rig) engine(cfg Config, n network) *Engine {
	cfg.RDMA.Warn = func(message string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.warnings = append(r.warnings, message)
	}
	e := expect.Value(newEngine(cfg, n))(r)
	r.Cleanup(func() { expect.OK(r, e.Close()) })
	return e
}

func (r *rig) connect(e *Engine, address string) {
	r.Helper()
	r.near = expect.Value(e.Dial(r.Context(), address))(r)
	r.far = expect.Value(r.listener.Accept(r.Context()))(r)
}

func onLoopback(t *testing.T, cfg Config) *rig {
	r := &rig{T: t}
	cfg.RDMA.Provider, cfg.RDMA.NoRoCE = verbena.ProviderSoft, true
	r.listener = expect.Value(r.engine(cfg, system{}).Listen("127.0.0.1:0"))(t)
	r.connect(r.engine(cfg, system{}), r.listener.Addr().String())
	return r
}

const simAddress = "10.0.0.2:7174"

func simulated(t *testing.T, n *simNet, conns int) *rig {
	r, cfg := &rig{T: t}, Config{ConnsPerLink: conns}
	t.Cleanup(func() {
		for i := range n.cables {
			n.heal(i)
		}
		sleepUntilQuiet()
		if len(n.faults) > 0 {
			t.Error(n.faults)
		}
	})
	r.listener = expect.Value(r.engine(cfg, simMachine{n, 1}).Listen(""))(t)
	r.connect(r.engine(cfg, simMachine{n, 0}), simAddress)
	return r
}

func (p *Peer) alloc(t testing.TB, size int) *Region {
	return expect.Value(p.engine.Alloc(size, readWrite))(t)
}

func randomize(b []byte, seed uint64) {
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
}

func whole(local, remote *Region) []Piece {
	return []Piece{{local.Slice(0, local.Len()), remote.Remote()}}
}

func wantSame(t testing.TB, why string, got, want *Region) {
	t.Helper()
	if !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Fatalf("%s: the memory differs", why)
	}
}

func wantNotice(t testing.TB, p *Peer, want string) {
	t.Helper()
	if got := expect.Value(p.NextNotice(t.Context()))(t); string(got) != want {
		t.Fatalf("the notice is %q, want %q", got, want)
	}
}
