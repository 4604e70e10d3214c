//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
)

const (
	// firstTrialTime is thousands of round trips. Each further round of trials waits four times as long.
	firstTrialTime = 200 * time.Millisecond
	// pathMemory saves the next dials to a listener their trials.
	pathMemory = time.Minute
	maxPaths   = 4096
)

// A handPath is a port of ours, and which of the listener's ports it reaches.
type handPath struct {
	port       *port
	version    uint8
	choice     uint8
	kind       byhand.Kind // unknown in version 1
	remembered bool        // so the listener or its cables may have changed
}

// findPath tries each of ports against each of the listener's, until a probe is acknowledged. Nothing
// else tells whether two ports share a cable: every InfiniBand fabric has the subnet prefix fe80::,
// unless somebody changes it, and numbers its LIDs from 1.
func findPath(ctx context.Context, ports []*port, peer netip.AddrPort, opts provider.Options) (handPath, error) {
	if known := paths.recall(ports, peer, opts); known.port != nil {
		known.remembered = true
		return known, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, opts.PeerTimeout, silenceOnTCP(ports[0], peer, opts))
	defer cancel()
	var silent []string // the most that a round has had
	for patience := min(firstTrialTime, opts.PeerTimeout/8); ; patience *= 4 {
		r := round{peer: peer, opts: opts, patience: patience}
		for _, p := range ports {
			if path, ok := r.try(ctx, p); ok {
				paths.learn(ports, peer, opts, path)
				return path, nil
			}
		}
		if len(r.silent) > len(silent) {
			silent = r.silent
		}
		switch timedOut := errors.Is(context.Cause(ctx), provider.ErrTimeout); {
		case ctx.Err() != nil && (!timedOut || len(silent) == 0):
			return handPath{}, context.Cause(ctx)
		case timedOut:
			return handPath{}, unreachable(ports[0], silent...)
		case len(r.silent) == 0:
			return handPath{}, r.err
		}
	}
}

// A round gives each pair of ports one trial.
type round struct {
	peer     netip.AddrPort
	opts     provider.Options
	patience time.Duration

	silent []string // the pairs that might answer with more patience
	err    error    // the first of the others
}

func (r *round) try(ctx context.Context, p *port) (handPath, bool) {
	path := handPath{port: p, version: byhand.Version}
	for choices := uint8(1); path.choice < choices && ctx.Err() == nil; path.choice++ {
		reply, err := r.trial(ctx, path)
		switch {
		case reply != nil && reply.Version == 1: // which has no trials, and no choice
			return handPath{port: p, version: 1}, true
		case err == nil:
			path.kind = reply.GIDs[0].Kind
			return path, true
		case reply != nil:
			choices = reply.Choice
		}
		r.err = cmp.Or(r.err, err)
	}
	return path, false
}

func (r *round) trial(ctx context.Context, path handPath) (reply *byhand.Message, err error) {
	d, err := newHandDialer(path, r.peer, r.opts)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	qp, release, err := path.port.newTrialQP()
	if err != nil {
		return nil, err
	}
	defer release()
	if reply, err = d.connect(ctx, qp, nil, true); err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	if err = qp.reachPeer(ctx); ctx.Err() != nil || errors.Is(err, provider.ErrTimeout) {
		r.silent = append(r.silent, d.describeLink(reply))
	}
	return reply, err
}

// newTrialQP returns a queue pair that has no memory, so a peer can do nothing with it.
func (p *port) newTrialQP() (_ *queuePair, release func(), err error) {
	pd, err := p.NewPD()
	if err != nil {
		return nil, nil, err
	}
	cq, err := p.NewCQ(1, nil)
	if err != nil {
		return nil, nil, errors.Join(err, pd.Close())
	}
	made, err := pd.NewQP(provider.QPConfig{SendCQ: cq, RecvCQ: cq})
	if err != nil {
		return nil, nil, errors.Join(err, cq.Close(), pd.Close())
	}
	qp, _ := made.(*queuePair)
	return qp, func() {
		_ = qp.Close()
		qp.awaitDestroyed()
		_ = errors.Join(cq.Close(), pd.Close())
	}, nil
}

// paths is what recent trials have shown.
var paths pathCache

type pathCache struct {
	mu    sync.Mutex
	known map[pathKey]knownPath
}

type pathKey struct {
	first *port
	ports string
	peer  netip.AddrPort
	pkey  uint16
}

type knownPath struct {
	handPath
	since time.Time
}

func keyOf(ports []*port, peer netip.AddrPort, opts provider.Options) pathKey {
	return pathKey{ports[0], fmt.Sprint(ports), peer, opts.PartitionKey}
}

// recall returns the zero value if it knows of no path.
func (c *pathCache) recall(ports []*port, peer netip.AddrPort, opts provider.Options) handPath {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.known[keyOf(ports, peer, opts)]; time.Since(known.since) < pathMemory {
		return known.handPath
	}
	return handPath{}
}

func (c *pathCache) learn(ports []*port, peer netip.AddrPort, opts provider.Options, path handPath) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil || len(c.known) == maxPaths {
		c.known = make(map[pathKey]knownPath)
	}
	c.known[keyOf(ports, peer, opts)] = knownPath{path, time.Now()}
}

func (c *pathCache) forget(ports []*port, peer netip.AddrPort, opts provider.Options) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.known, keyOf(ports, peer, opts))
}
