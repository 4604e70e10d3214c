package roceudp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// Without a handshake, only a greeting to the port that a queue pair number names tells
// a Verbena process from a card. See internal/roce/PROTOCOL.md.
const (
	// A card's machine mostly refuses a greeting at once. Only a firewall takes this long.
	greetings, greetingWait = 10, 50 * time.Millisecond
	// fallbackProbeWait is well within the second after which a request may fail.
	fallbackProbeWait = 100 * time.Millisecond
)

// An Address is an address vector: the way to a peer's port. IPv4 addresses are not
// mapped, and a link-local one has its zone.
type Address struct {
	Local, Remote netip.Addr
	TrafficClass  uint8
}

// findProcess returns what the Verbena process with that queue pair says of itself. If
// there is none, silent tells a greeting that was ignored from one that was refused.
func (a Address) findProcess(number uint32, own wire.Extension) (peer wire.Extension, silent bool) {
	switch {
	case !namesPort(number):
		return peer, false
	case a.Remote == a.Local:
		return own, false // its socket is like ours
	}
	// The peer has had its port since before it could tell anybody the number.
	return a.greet(context.Background(), number, greetings, greetingWait)
}

// greet has a socket of its own, because a connected one hears ICMP errors on every system.
func (a Address) greet(ctx context.Context, number uint32, tries int, wait time.Duration) (peer wire.Extension, silent bool) {
	conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(a.Local, 0)),
		net.UDPAddrFromAddrPort(netip.AddrPortFrom(a.Remote, portOf(number))))
	if err != nil {
		return peer, false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	answer := make([]byte, wire.GreetingSize)
	for range tries {
		_ = conn.SetDeadline(time.Now().Add(wait))
		n, err := conn.Write(wire.Greeting{Version: Version}.Bytes())
		if err == nil {
			n, err = conn.Read(answer)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		if g, ok := wire.ParseGreeting(answer[:max(n, 0)]); err == nil && ok && g.Answer {
			peer = wire.Extension{Version: Version, Window: g.Window, NoECN: g.NoECN}
		}
		return peer, false
	}
	return peer, true
}

// answerGreeting reports whether datagram was a greeting to a process port.
func (s *Socket) answerGreeting(a *udp.Arrival, datagram []byte) bool {
	g, ok := wire.ParseGreeting(datagram)
	if !ok || g.Answer || s.Addr.Port()/processPorts != firstProcessPort/processPorts {
		return false
	}
	answer := wire.Greeting{Version: Version, Answer: true, Window: s.Extension.Window, NoECN: s.Extension.NoECN}.Bytes()
	if _, err := s.udp.Send([]udp.Train{{Parts: [][]byte{answer}, Stride: len(answer), Src: a.Dst, Dst: a.Src}}); err != nil {
		s.drops.SendErrors++
	}
	return true
}

// PathTo returns the path to a queue pair that is connected by hand: between the process
// ports if the peer has one, and otherwise standard RoCE. The caller releases it.
func (q *QPN) PathTo(to Address, remoteQP uint32, mtu int) (*Path, error) {
	held, portErr := q.portAt(to.Local)
	direct := Route{Lease: held, Local: to.Local, Remote: netip.AddrPortFrom(to.Remote, portOf(remoteQP))}
	var own wire.Extension
	if portErr == nil {
		own = held.Extension
	}
	peer, silent := to.findProcess(remoteQP, own)
	if !peer.Present() {
		standard, err := q.table.RoCEPort(nil, to.Local)
		switch {
		case err == nil:
			p := &Path{Route: Route{Lease: standard, Local: to.Local, Remote: netip.AddrPortFrom(to.Remote, wire.Port)}}
			if p.Info = p.Describe(mtu); namesPort(remoteQP) && portErr == nil {
				p.otherRoute = &direct
			}
			return p, nil
		case silent: // a slow Verbena process is the only peer that we could serve
		case errors.Is(err, provider.ErrAddrInUse):
			return nil, fmt.Errorf("%w; only one process on an address can talk to cards and rxe", err)
		default:
			return nil, err
		}
	}
	if portErr != nil {
		return nil, portErr
	}
	direct.Retain()
	return &Path{Route: direct, Info: direct.Describe(mtu), Peer: peer}, nil
}

// A fallback is the route between the process ports, for a connection that took its peer
// for a card because a greeting went unanswered. Until the peer is heard on standard RoCE,
// a packet from its process port moves the connection there. While requests wait, probes
// draw one.
type fallback struct {
	conn     *conn
	route    Route // holds a lease
	stopWait func()
	timer    *time.Timer              // guarded by the connection's shard
	probed   atomic.Pointer[wire.PSN] // nil until the first probe
	moving   atomic.Bool
	ended    sync.Once
}

// startFallback is called under the lock of UDP 4791's shard.
func (c *conn) startFallback(r Route) {
	f := &fallback{conn: c, route: r}
	r.Retain()
	r.shard.Lock()
	defer r.shard.Unlock()
	c.fallback, f.stopWait, f.timer = f, r.watch(c.number, f.see), time.AfterFunc(fallbackProbeWait, f.probe)
}

// open reports whether the connection can still move. Its shard is locked.
func (f *fallback) open() bool {
	c := f.conn
	return c.route.Socket != f.route.Socket && !c.Failed() && c.QP.Stats.PacketsReceived == 0
}

func (f *fallback) probe() {
	c := f.conn
	s := c.host.Lock()
	open, waiting, next, remoteQP := f.open(), c.Outstanding() > 0, c.sendPSN, c.peer.number
	if open {
		f.timer.Reset(fallbackProbeWait)
	}
	s.Unlock()
	if !open {
		f.end()
	} else if waiting {
		f.probed.Store(&next)
		p := rc.Probe(remoteQP, next, nil)
		f.route.Send(&p)
	}
}

// see moves the connection at the peer's first request, its probe or its answer to ours.
// A stranger would have to guess the PSN.
func (f *fallback) see(p *wire.Packet) {
	expected := p.PSN == f.conn.recvPSN || p.PSN.Add(1) == f.conn.recvPSN
	if p.Op.Has(wire.IsResponse) {
		next := f.probed.Load()
		expected = next != nil && p.PSN.Add(1) == *next
	}
	if expected && !f.moving.Swap(true) {
		go f.move() // the other shard's lock comes first
	}
}

func (f *fallback) move() {
	c, to := f.conn, f.route
	defer f.end()
	old := c.host.Lock()
	if !f.open() {
		old.Unlock()
		return
	}
	left := c.route
	to.Retain()
	to.shard.Lock()
	c.detach()
	c.attach(to, c.peer.number, c.shared.key.class)
	c.host.MoveTo(to.shard)
	c.path.Info = to.Describe(c.path.Info.MTU)
	c.QP.Stats = rc.Stats{} // the old socket has kept the counts
	c.Move(to.shard.Now(), &to.sched, c.shared.Path)
	to.Transmit(to.shard.Now())
	to.shard.Unlock()
	old.Unlock()
	left.Release()
}

// end is called under no lock. Every call returns only once the watcher has gone, as a
// queue pair that is reset may set the next one. It does nothing for nil.
func (f *fallback) end() {
	if f != nil {
		f.ended.Do(func() {
			f.stopWait()
			f.route.Release()
		})
	}
}
