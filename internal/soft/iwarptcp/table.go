// Package iwarptcp is the software device's iWARP transport. It joins the protocol in package
// iwarp to TCP sockets, and gives those to shards to run.
//
// A connection starts as a [Handshake], whose calls block, and becomes a [Stream]. Locks are
// taken in this order: Table.mu, a shard, Table.sharedMu.
package iwarptcp

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/tcp"
)

// A Table is a device's TCP connections, with a shard for each core that has any.
type Table struct {
	cfg   tcp.Config
	clock mono.Clock
	guid  uint64

	lingering atomic.Int32 // rejected connections

	mu         sync.Mutex
	transports map[int]*transport // by core; one that has closed is replaced when it is next needed

	sharedMu  sync.Mutex
	processes map[processKey]*process
	retired   provider.Stats // of the streams that have closed
}

// A processKey names a Verbena process, and the way to it.
type processKey struct {
	local, remote netip.Addr
	guid          uint64
}

type process struct {
	iwarp.Process
	key     processKey
	streams int
}

// NewTable returns a table with no connections, for the process with that GUID.
func NewTable(cfg tcp.Config, clock mono.Clock, guid uint64) *Table {
	return &Table{cfg: cfg, clock: clock, guid: guid, transports: make(map[int]*transport), processes: make(map[processKey]*process)}
}

// lockTransport returns the core's transport, with its shard locked.
func (t *Table) lockTransport(core int) (*transport, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tr := t.transports[core]; tr != nil {
		if tr.shard.Lock(); !tr.closed {
			return tr, nil
		}
		tr.shard.Unlock()
	}
	poller, err := tcp.NewPoller(t.cfg)
	if err != nil {
		return nil, err
	}
	tr := newTransport(t.clock, poller)
	tr.shard.Lock()
	tr.shard.Add(tr)
	t.transports[core] = tr
	return tr, nil
}

func (t *Table) useProcess(key processKey) *process {
	t.sharedMu.Lock()
	defer t.sharedMu.Unlock()
	p := t.processes[key]
	if p == nil {
		p = &process{key: key}
		t.processes[key] = p
	}
	p.streams++
	return p
}

// retire keeps the counts of a stream that has closed. p may be nil.
func (t *Table) retire(stats provider.Stats, p *process) {
	t.sharedMu.Lock()
	defer t.sharedMu.Unlock()
	if t.retired.Add(stats); p == nil {
		return
	}
	if p.streams--; p.streams == 0 {
		delete(t.processes, p.key)
	}
}

// Totals returns the counters of every connection, closed ones too, so they only grow.
func (t *Table) Totals() provider.Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	var sum provider.Stats
	for _, tr := range t.transports {
		tr.shard.Lock()
		defer tr.shard.Unlock() // or a stream that closes meanwhile would count twice
		for _, s := range tr.streams {
			if s != nil {
				sum.Add(s.Stats())
			}
		}
	}
	t.sharedMu.Lock()
	defer t.sharedMu.Unlock()
	sum.Add(t.retired)
	return sum
}
