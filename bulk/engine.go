package bulk

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena"
)

// An Engine holds memory that is registered once for all its peers and NICs.
type Engine struct {
	cfg        Config
	id         uint64 // tells this run of the program from others
	network    network
	ctx        context.Context // ends with Close
	stop       context.CancelFunc
	workers    sync.WaitGroup // whatever has a connection open
	fenceCount atomic.Uint64  // of the entries that unfenced has ever had

	// mu comes after a Peer's.
	mu        sync.Mutex
	regions   map[uint64]*Region
	listeners map[*Listener]struct{}
	peers     map[*Peer]struct{}
	lanes     map[uint64]*lane // by their own token, until they are closed
	unfenced  map[uint64]unfenced
}

// New returns an engine with no memory and no peers.
func New(cfg Config) (*Engine, error) { return newEngine(cfg, system{}) }

func newEngine(given Config, n network) (*Engine, error) {
	cfg, err := given.withDefaults()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	return &Engine{
		cfg: cfg, id: newID(), network: n, ctx: ctx, stop: stop,
		regions: make(map[uint64]*Region), listeners: make(map[*Listener]struct{}), peers: make(map[*Peer]struct{}),
		lanes: make(map[uint64]*lane), unfenced: make(map[uint64]unfenced),
	}, nil
}

// newID returns a number that a peer cannot guess.
func newID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.BigEndian.Uint64(b[:])
}

// Domain returns the protection domain of the engine's connections, for [Engine.Adopt].
func (e *Engine) Domain() *verbena.Domain { return e.cfg.RDMA.Domain }

// Close closes the engine's listeners, peers and regions.
func (e *Engine) Close() error {
	e.mu.Lock()
	e.stop()
	listeners, peers := slices.Collect(maps.Keys(e.listeners)), slices.Collect(maps.Keys(e.peers))
	clear(e.regions)
	e.mu.Unlock()
	for _, ln := range listeners {
		_ = ln.Close()
	}
	for _, p := range peers {
		p.sayGoodbye()
	}
	e.workers.Wait()
	return e.Domain().Close()
}

var errEngineClosed = fmt.Errorf("the engine is closed: %w", verbena.ErrClosed)

// whileOpen runs f under the lock, unless the engine is closed.
func (e *Engine) whileOpen(f func()) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return errEngineClosed
	}
	f()
	return nil
}
