package bench

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/mono"
)

// maxHandshakes is how many connections are opened or closed at once. More would
// overflow a listener's backlog or a socket's buffer.
const maxHandshakes = 64

// A group is a client's connections for one measurement. One goroutine drives them.
type group struct {
	request
	flows   []*flow
	domain  verbena.Domain
	gpus    *gpuPool // nil for host memory
	queue   sharedQueue
	timeout time.Duration // for a silent server

	started mono.Time // the first round
	batch   *batch
	done    []verbena.Completion
	touched []*flow // by the completions in hand
}

type sharedQueue struct{ verbena.Queue }

func (q *sharedQueue) Poll(done []verbena.Completion) (int, error) { return q.Queue.Poll(done), nil }

func dialGroup(ctx context.Context, cfg verbena.Config, address string, r request, conns int, gpus *gpuPool) (*group, error) {
	g := &group{
		request: r, flows: make([]*flow, conns), timeout: peerTimeout(cfg), gpus: gpus,
		batch: newBatch(maxBatch), done: make([]verbena.Completion, maxBatch), touched: make([]*flow, 0, maxBatch),
	}
	if err := g.dialAll(ctx, cfg, address); err != nil {
		g.close(false)
		return nil, err
	}
	return g, nil
}

func (g *group) dialAll(ctx context.Context, cfg verbena.Config, address string) error {
	l := g.layout(client)
	cfg.Domain, cfg.Queue = &g.domain, &g.queue.Queue
	cfg.SendDepth, cfg.RecvDepth = g.sendDepth(l), l.receives
	if err := g.dial(ctx, cfg, address, 0, store{}); err != nil {
		return err
	}
	cfg, address = samePath(cfg, g.flows[0].conn.Info())
	var shared store
	if !g.tracked() {
		shared = g.flows[0].localMemory
	}
	dials, dialing := errgroup.WithContext(ctx)
	dials.SetLimit(maxHandshakes)
	for i := 1; i < len(g.flows) && dialing.Err() == nil; i++ {
		dials.Go(func() error { return g.dial(dialing, cfg, address, i, shared) })
	}
	return cmp.Or(dials.Wait(), ctx.Err())
}

// countOffWire returns how many connections are not on that wire.
func (g *group) countOffWire(wire verbena.Wire) (n int) {
	for _, f := range g.flows {
		if f.conn.Info().Wire != wire {
			n++
		}
	}
	return n
}

// samePath makes further dials go the way of the first, which is the one reported.
// If auto chose iwarp it stays, since WireIWARP would miss a port that the server offers.
func samePath(cfg verbena.Config, first verbena.Info) (verbena.Config, string) {
	if cfg.Provider = first.Provider; first.Wire != verbena.WireIWARP {
		cfg.Wire = first.Wire
	}
	return cfg, first.RemoteAddr.String()
}

func (g *group) dial(ctx context.Context, cfg verbena.Config, address string, index int, shared store) error {
	r := g.request
	r.seed, r.describe = rand.Uint64(), r.describe && index == 0
	var f *flow
	cfg.Setup = func(conn *verbena.Conn) (err error) {
		if f, err = newFlow(conn, r, client, index, shared, g.gpus); err != nil {
			return err
		}
		if r.target, err = f.offer(); err != nil {
			return err
		}
		data, err := r.marshal()
		if err != nil {
			return err
		}
		return conn.SetPrivateData(data)
	}
	conn, err := cfg.Dial(ctx, address)
	if err != nil {
		return err
	}
	g.flows[index] = f
	target, err := r.parseReply(conn.Info().PrivateData)
	f.aim(target)
	return err
}

// close closes every connection. If the server is not known to be healthy, each
// may wait out a timeout, so they all wait at once.
func (g *group) close(healthy bool) {
	var closes errgroup.Group
	if healthy {
		closes.SetLimit(maxHandshakes)
	}
	for _, f := range g.flows {
		if f != nil {
			closes.Go(f.conn.Close)
		}
	}
	_ = closes.Wait() // the reports have confirmed all that counts
	g.gpus.drain()
	_ = g.domain.Close()
}

// peerTimeout fills in the default of [verbena.Config.PeerTimeout].
func peerTimeout(cfg verbena.Config) time.Duration { return cmp.Or(cfg.PeerTimeout, 10*time.Second) }
