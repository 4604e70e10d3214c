package soft

import (
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
)

// Lifetime returns the counters of every socket and queue pair that the device has had,
// closed ones too, so they only grow.
func (d *Device) Lifetime() provider.Stats {
	d.sockets.mu.Lock()
	defer d.sockets.mu.Unlock()
	sum := d.sockets.retired
	d.sockets.eachEngine(func(e *engine) {
		addStats(&sum, e.socketStats())
		for _, qp := range e.qps {
			addStats(&sum, qp.ownStats())
		}
	})
	return sum
}

// eachEngine runs f under each engine's lock in turn. The sockets' lock is held.
func (s *sockets) eachEngine(f func(*engine)) {
	for _, p := range s.ports {
		for _, e := range p.engines {
			e.mu.Lock()
			f(e)
			e.unlock()
		}
	}
}

// stats returns the counts of packets that the port's sockets dropped.
func (p *port) stats() (sum provider.Stats) {
	for _, e := range p.engines {
		e.mu.Lock()
		addDrops(&sum, e.socketStats())
		e.mu.Unlock()
	}
	return sum
}

// ownStats leaves out the socket's. The engine's lock is held.
func (qp *queuePair) ownStats() provider.Stats {
	own := &qp.rc.Stats
	limit, cuts := qp.rc.Limit(mono.Now())
	return provider.Stats{
		PacketsSent: own.PacketsSent, PacketsReceived: own.PacketsReceived,
		Retransmits: own.Retransmits, Timeouts: own.Timeouts, NotReady: own.RNRs,
		BytesSent: own.BytesSent, BytesReceived: own.BytesReceived,
		Marked: own.Marked, CNPsSent: own.CNPsSent, CNPsHandled: own.CNPsHandled, CNPsIgnored: own.CNPsIgnored,
		RateCuts: cuts, RateLimit: uint64(limit),
	}
}

// addStats leaves out RateLimit, which is no count.
func addStats(sum *provider.Stats, s provider.Stats) {
	sum.PacketsSent += s.PacketsSent
	sum.PacketsReceived += s.PacketsReceived
	sum.Retransmits += s.Retransmits
	sum.Timeouts += s.Timeouts
	sum.NotReady += s.NotReady
	sum.BytesSent += s.BytesSent
	sum.BytesReceived += s.BytesReceived
	sum.Marked += s.Marked
	sum.CNPsSent += s.CNPsSent
	sum.CNPsHandled += s.CNPsHandled
	sum.CNPsIgnored += s.CNPsIgnored
	sum.RateCuts += s.RateCuts
	addDrops(sum, s)
}

// addDrops adds the counts that are a socket's.
func addDrops(sum *provider.Stats, s provider.Stats) {
	sum.Malformed += s.Malformed
	sum.BadChecksum += s.BadChecksum
	sum.Stray += s.Stray
	sum.WrongSender += s.WrongSender
	sum.SocketDrops += s.SocketDrops
	sum.SendErrors += s.SendErrors
}
