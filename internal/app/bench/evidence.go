package bench

import (
	"cmp"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench/explain"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/mono"
)

// totals are over all connections, at one moment between rounds.
type totals struct {
	at             mono.Time
	completed      uint64 // at both ends
	client, server explain.Load
}

func (g *group) totals() totals {
	t := totals{at: mono.Now(), client: explain.Load{CPU: host.ProcessCPU()}}
	for _, f := range g.flows {
		t.completed += f.completed
		if g.bidirectional {
			t.completed += f.peerReport.Completed
		}
		stats := f.conn.Stats()
		t.client.Retransmits += stats.Retransmits
		t.server.Retransmits += f.peerReport.Retransmits
		t.client.RateCuts += stats.RateCuts
		t.server.RateCuts += uint64(f.peerReport.RateCuts)
		// Connections share these counts, so the latest is the total.
		t.client.SocketDrops = max(t.client.SocketDrops, stats.SocketDrops)
		t.server.SocketDrops = max(t.server.SocketDrops, uint64(f.peerReport.SocketDrops))
		t.server.CPU = max(t.server.CPU, f.peerReport.CPU)
	}
	return t
}

// A cost is what a measured round took.
type cost struct {
	elapsed        time.Duration
	messages       uint64
	depth          int
	client, server explain.Load
}

func (g *group) cost(before, after totals) *cost {
	return &cost{
		elapsed: after.at.Sub(before.at), messages: after.completed - before.completed, depth: g.depth,
		client: loadBetween(before.client, after.client), server: loadBetween(before.server, after.server),
	}
}

func loadBetween(before, after explain.Load) explain.Load {
	return explain.Load{
		CPU:         max(after.CPU-before.CPU, 0),
		Retransmits: after.Retransmits - before.Retransmits,
		RateCuts:    after.RateCuts - before.RateCuts,
		SocketDrops: after.SocketDrops - min(before.SocketDrops, after.SocketDrops),
	}
}

// explain is about the highest bandwidth, which shows what the path can do, or else
// the first latency. It is nil if no measurement ran to its end.
func (c *Client) explain(o Outcome) *explain.Explanation {
	var best Result
	for _, r := range o.Results {
		if r.cost != nil && (best.cost == nil || r.gbps() > best.gbps()) {
			best = r
		}
	}
	if best.cost == nil {
		return nil
	}
	serverEnd := parseEnd(o.Info.PrivateData)
	evidence := explain.Evidence{
		Path:   c.path(o, serverEnd),
		Client: explain.Side{End: describeEnd(o.Info), Load: best.cost.client},
		Server: explain.Side{End: serverEnd, Load: best.cost.server},

		Op: best.Op.String(), Mode: best.Mode.String(), Size: best.Size, Conns: c.Options.conns(), Depth: best.cost.depth,
		Bidirectional: c.Options.Bidirectional, Verify: c.Options.Verify, AllSizes: c.Options.AllSizes,
		Gbps: best.gbps(), Messages: best.cost.messages, Elapsed: best.cost.elapsed,
	}
	return evidence.Explain()
}

func (c *Client) path(o Outcome, serverEnd explain.End) explain.Path {
	info := o.Info
	soft, peer := info.Provider == verbena.ProviderSoft, info.RemoteAddr.Addr().Unmap()
	iwarp := info.Wire == verbena.WireIWARP
	return explain.Path{
		Soft:       soft,
		SoftServer: soft && (info.Wire == verbena.WireDirect || iwarp && info.WaitsForReceiver || serverEnd.CountsDrops), // a card does none
		IWARP:      iwarp, TCPRoundTrip: c.idleRoundTrip,
		Loopback:   peer.IsLoopback() || peer == info.LocalAddr.Addr().Unmap(),
		InfiniBand: !soft && info.LinkLayer == "InfiniBand", IPv6: peer.Is6(),
		MTU: info.MTU, MTUCapped: c.Config.MTU == info.MTU, RoundTrip: cmp.Or(shortestRoundTrip(o.Results, info.MTU), c.idleRoundTrip),
	}
}

// shortestRoundTrip is among the medians for messages of one packet, or 0.
func shortestRoundTrip(results []Result, mtu int) (shortest time.Duration) {
	for _, r := range results {
		if r.P50 == nil || r.Size > mtu {
			continue
		}
		trip := time.Duration(*r.P50 * float64(time.Microsecond))
		if r.Op.HalvesLatency() {
			trip *= 2
		}
		if shortest == 0 || trip < shortest {
			shortest = trip
		}
	}
	return shortest
}

func (r *Result) gbps() float64 {
	if r.Gbps == nil {
		return 0
	}
	return *r.Gbps
}
