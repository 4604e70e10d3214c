package connect

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// A handshake of small packets succeeds on a path that drops full ones, and Linux accepts
// any MTU that a REQ names. So the dialer finds the path's MTU itself. An mtuProbe is the
// proof, but can only dial again, which a server for one client, such as rping, does not
// survive. So on standard RoCE, and with [Options.MeasureFirst], measurePath gives a
// hint first.
const (
	minProbeWait, maxProbeWait = 10 * time.Millisecond, 250 * time.Millisecond

	// ordinaryMTU fits in a 1500-byte link, and in the least that IPv6 allows.
	ordinaryMTU = 1024
	// closedPort is traceroute's first, on which nothing listens by convention.
	closedPort  = 33434
	measureTime = 400 * time.Millisecond
	// knockGap orders the knocks, and is how long a larger one may lag behind a smaller.
	knockGap = 20 * time.Millisecond
	// pathMTULife is how long dials share a measurement. A host answers about one knock a
	// second, so in a run of dials nearly each would wait out the measureTime.
	pathMTULife = 5 * time.Second
)

// An mtuProbe checks that full packets reach the queue pair that a REP named. Silence means
// a narrow path only if an empty probe is answered in between, so it has three stages.
type mtuProbe struct {
	*attempt
	stage        probeStage
	tries        int // left in this stage
	wait         time.Duration
	probedAt     mono.Time // the first of this stage, as an ACK may be for any
	lateAcks     int       // that empty probes may still draw, and that look like any other
	timer        *timer
	stopWatching func()
}

type probeStage uint8

const (
	fullProbes probeStage = iota
	emptyProbes
	fullProbesAgain
)

func (a *attempt) startProbe() {
	p := &mtuProbe{attempt: a, tries: 2, probedAt: a.dial.now(), wait: min(max(3*a.dial.now().Sub(a.sentAt), minProbeWait), maxProbeWait)}
	a.probe, p.stopWatching = p, a.route.WatchAcks(a.req.QP, func() { a.dial.locked(p.acked) })
	p.send()
}

func (p *mtuProbe) send() {
	rep := &p.h.conn.Peer
	packet := rc.Probe(rep.QP, rep.StartPSN, nil)
	if p.stage == emptyProbes {
		p.lateAcks++
	} else {
		packet = rc.Probe(rep.QP, rep.StartPSN, make([]byte, p.req.MTU))
		packet.Op = wire.WriteOnlyImm // the longest packet that this MTU gives
	}
	p.route.Send(&packet)
	p.timer.stop()
	p.timer = p.dial.after(p.wait, p.unanswered)
}

func (p *mtuProbe) enter(stage probeStage) {
	p.stage, p.tries, p.probedAt = stage, 6, p.dial.now()
	p.send()
}

func (p *mtuProbe) acked() {
	if p.probe != p {
		return
	}
	switch p.lateAcks--; {
	case p.stage == emptyProbes:
		p.enter(fullProbesAgain)
	case p.lateAcks >= 0:
		p.send()
	default:
		p.dial.succeed(p.attempt, p.dial.now().Sub(p.probedAt))
	}
}

func (p *mtuProbe) unanswered() {
	switch p.tries--; {
	case p.tries > 0:
		p.send()
	case p.stage == fullProbes:
		p.enter(emptyProbes)
	case p.stage == emptyProbes: // the peer's queue pair is not ready, so nothing is known
		p.dial.succeed(p.attempt, 0)
	default:
		p.narrow()
	}
}

func (p *mtuProbe) stop() {
	p.timer.stop()
	p.stopWatching()
}

type pathMTUKey struct {
	from udp.Source
	peer netip.Addr
	mtu  int
}

type pathMTU struct {
	mtu     int // zero while it is being measured
	waiting []func(mtu int)
}

// measurePath calls then with a likely MTU of the path to peer, up to mtu.
func (m *Manager) measurePath(from udp.Source, peer netip.Addr, mtu int, then func(mtu int)) {
	key := pathMTUKey{from, peer, mtu}
	switch known := m.pathMTUs[key]; {
	case mtu <= ordinaryMTU || peer.IsLoopback():
		then(mtu)
	case known == nil:
		known = &pathMTU{waiting: []func(int){then}}
		m.pathMTUs[key] = known
		go func() {
			found := m.largestKnock(from, peer, mtu)
			m.locked(func() {
				known.mtu = found
				for _, then := range known.waiting {
					then(found)
				}
				known.waiting = nil
				m.after(pathMTULife, func() { delete(m.pathMTUs, key) })
			})
		}()
	case known.mtu == 0:
		known.waiting = append(known.waiting, then)
	default:
		then(known.mtu)
	}
}

// largestKnock returns the largest MTU, up to mtu, whose packets draw "port unreachable"
// from the peer, or mtu if none does.
func (m *Manager) largestKnock(from udp.Source, peer netip.Addr, mtu int) int {
	ctx, cancel := context.WithTimeout(context.Background(), measureTime)
	defer cancel()
	pause := func() {
		select {
		case <-time.After(knockGap):
		case <-ctx.Done():
		}
	}
	var knocks sync.WaitGroup
	var mu sync.Mutex
	largest := 0
	for size := mtu; size >= ordinaryMTU && ctx.Err() == nil; size /= 2 {
		knocks.Go(func() {
			if !errors.Is(m.ports.Network.Knock(ctx, from, netip.AddrPortFrom(peer, closedPort), size+wire.Overhead), udp.ErrRefused) {
				return
			}
			mu.Lock()
			largest = max(largest, size)
			mu.Unlock()
			if size < mtu {
				pause()
			}
			cancel()
		})
		pause()
	}
	if knocks.Wait(); largest == 0 {
		return mtu
	}
	return largest
}
