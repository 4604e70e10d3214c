package roceudp

import (
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

const (
	// timerSlack covers Go's timers, which round a sleep up to whole milliseconds.
	timerSlack = 2 * time.Millisecond
	// PingInterval is the least time between two pings of one process.
	PingInterval = 125 * time.Millisecond
)

// A Path is a route and what is known of its far end. It is a [shard.Path].
type Path struct {
	Route
	Info provider.ConnInfo
	// Peer is what a Verbena peer said of itself, and GUID tells it from an earlier process.
	Peer wire.Extension
	GUID uint64
	// MaxPayload is set if our link cannot carry the MTU: see [rc.Config].
	MaxPayload int
	RTT        time.Duration        // zero if it is unknown
	Observer   Observer             // may be nil
	Warn       func(message string) // may be nil

	otherRoute *Route // for a fallback
	conn       atomic.Pointer[conn]
}

// An Observer is told what a connection's packets show of its peer, under no lock.
type Observer interface {
	// Heard reports the peer's first packet, and again its first request.
	Heard(request bool)
	// Silent says that an answer is long overdue. It comes only after StartKeepalive.
	Silent()
	// Refused says that a packet found the peer's port closed.
	Refused()
}

// A conn is a reliable connection on a socket. It is a [shard.Conn].
type conn struct {
	*rc.QP
	host   shard.Host
	number uint32
	path   *Path

	route  Route // holds a lease
	shared *sharedPath
	peer   peerKey
	sender sender // its IPv4 IDs

	sendPSN, recvPSN      wire.PSN // the first of each
	gotPacket, gotRequest bool
	dreqQueued            bool
	fallback              *fallback // may be nil
}

// A sharedPath is the window and round-trip estimate of the connections to one peer socket.
type sharedPath struct {
	*rc.Path
	key           pathKey
	users         int
	pingedAt      mono.Time
	windowChecked bool // see checkWindow
}

// The GUID keeps a restarted peer's signs of life from counting for its predecessor.
type pathKey struct {
	local  netip.Addr
	remote netip.AddrPort
	guid   uint64
	class  uint8
	link   int // the interface, which the flow has
}

// A peerKey names a connection as its own packets do.
type peerKey struct {
	remote netip.AddrPort
	number uint32
}

// Shard returns the shard of the path's socket.
func (p *Path) Shard() *shard.Shard { return p.shard }

// Open starts a connection, with a lease of its own.
func (p *Path) Open(number uint32, host shard.Host, cfg shard.ConnConfig) (shard.Conn, error) {
	if !p.Retain() {
		return nil, net.ErrClosed
	}
	c := &conn{host: host, number: number, path: p, recvPSN: wire.NewPSN(cfg.RecvPSN)}
	own, class := c.adopt(cfg), cfg.TrafficClass
	if cfg.DCQCN != nil && !p.caps.NoECN {
		own.DCQCN, own.TimerSlack = cfg.DCQCN, timerSlack
		if !p.Peer.NoECN {
			class = wire.Capable(class)
		}
	}
	c.attach(p.Route, cfg.RemoteQP, class)
	c.QP = rc.NewQP(number, host, &p.sched, c.shared.Path, own)
	if p.otherRoute != nil {
		c.startFallback(*p.otherRoute)
	}
	p.conn.Store(c)
	return c, nil
}

// adopt notes what the transport needs of cfg, and returns the protocol's part.
func (c *conn) adopt(cfg shard.ConnConfig) rc.Config {
	c.sendPSN, c.sender.viaManager = wire.NewPSN(cfg.SendPSN), !cfg.CanSend || cfg.Unreliable // a probe needs the send PSN, and an ACK
	return rc.Config{
		RemoteQP: cfg.RemoteQP, LocalPSN: c.sendPSN, RemotePSN: c.recvPSN, MTU: cfg.MTU,
		InitiatorDepth: cfg.InitiatorDepth, ResponderResources: cfg.ResponderResources,
		RNRRetries: cfg.RNRRetries, RNRDelayCode: cfg.MinRNRTimer, Denied: cfg.Denied, Timeout: cfg.Timeout,
		MaxPayload: c.path.MaxPayload, RTT: c.path.RTT, LazyAcks: c.toVerbena(), SlowRetries: !c.toVerbena(),
		Unreliable: cfg.Unreliable,
	}
}

func (c *conn) toVerbena() bool { return c.path.Peer.Present() }

// attach makes r's socket deliver the connection's packets.
func (c *conn) attach(r Route, remoteQP uint32, class uint8) {
	key := pathKey{r.Local, r.Remote, c.path.GUID, class, r.Interface}
	if r.paths[key] == nil {
		flow, window := r.flow(), standardWindow
		if flow.TrafficClass = class; c.toVerbena() {
			window = max(c.path.Peer.Window, minWindow)
		}
		// Both buffers count: the peer's takes our WRITEs, and ours the responses to our READs.
		r.paths[key] = &sharedPath{Path: rc.NewPath(flow, min(window, r.Extension.Window)), key: key}
	}
	c.route, c.shared, c.peer = r, r.paths[key], peerKey{r.Remote, remoteQP}
	c.shared.users++
	r.conns[c.number] = c
	if !c.toVerbena() {
		r.buffer.foreignConns++
	} else if c.path.Observer != nil {
		r.byPeer[c.peer] = c
	}
}

// detach undoes attach, and leaves the connection's counts with the socket.
func (c *conn) detach() {
	s := c.route.Socket
	if delete(s.conns, c.number); len(c.sender.held.doubts) > 0 {
		s.releaseHeld(s.shard.Now(), &c.sender) // drops them, or s would go on probing through c
	}
	if s.byPeer[c.peer] == c {
		delete(s.byPeer, c.peer)
	}
	if !c.toVerbena() {
		s.buffer.foreignConns--
	}
	if c.shared.users--; c.shared.users == 0 {
		delete(s.paths, c.shared.key)
	}
	s.latest = nil
	s.traffic.Add(c.Stats())
}

// noteEarlyPacket sees packets until the peer's first request, which stands for an RTU
// that was lost.
func (c *conn) noteEarlyPacket(p *wire.Packet) {
	request := p.PSN == c.recvPSN && !p.Op.Has(wire.IsResponse)
	if p.Op == wire.CNP || c.gotPacket && !request {
		return
	}
	if c.gotPacket, c.gotRequest = true, request; request {
		c.host.FirstRequest()
	}
	if o := c.path.Observer; o != nil {
		c.route.tellManager(func() { o.Heard(request) }, true)
	}
}

// StartKeepalive makes the path's connection fail when its peer stays silent. One Verbena
// process has all the connections to its socket, so a sign of life from one counts for all.
func (p *Path) StartKeepalive() {
	c := p.conn.Load()
	s := c.host.Lock()
	defer s.Unlock()
	c.StartKeepalive(s.Now(), c.toVerbena(), func(now mono.Time) {
		if c.toVerbena() && now.Sub(c.shared.pingedAt) >= PingInterval {
			c.shared.pingedAt = now
			c.route.tellManager(p.Observer.Silent, false)
		}
	})
}

// GotPacket reports whether the peer has been heard. A busy manager tells the Observer late.
func (p *Path) GotPacket() bool {
	c := p.conn.Load()
	if c == nil {
		return false
	}
	defer c.host.Lock().Unlock()
	return c.gotPacket
}

// Activity returns when the keepalive last heard the peer, and how long an answer may take.
func (p *Path) Activity() (heard mono.Time, roundTrip time.Duration) {
	c := p.conn.Load()
	if c == nil {
		return 0, 0
	}
	defer c.host.Lock().Unlock()
	return c.PathActivity()
}

// Modify implements [shard.Conn], with the methods below and those of the protocol.
func (c *conn) Modify(cfg shard.ConnConfig) { c.QP.Modify(c.adopt(cfg)) }

func (*conn) ReceivePosted() {} // the peer retries by itself

func (c *conn) Stats() provider.Stats {
	own := &c.QP.Stats
	limit, cuts := c.Limit(c.route.shard.Now())
	return provider.Stats{
		PacketsSent: own.PacketsSent, PacketsReceived: own.PacketsReceived,
		Retransmits: own.Retransmits, Timeouts: own.Timeouts, NotReady: own.RNRs,
		BytesSent: own.BytesSent, BytesReceived: own.BytesReceived,
		Marked: own.Marked, CNPsSent: own.CNPsSent, CNPsHandled: own.CNPsHandled, CNPsIgnored: own.CNPsIgnored,
		RateCuts: cuts, RateLimit: uint64(limit),
	}
}

func (c *conn) Explain(status work.Status) error {
	cause := provider.Explain(status, c.path.Info)
	if c.path.MaxPayload != 0 && (status == work.LocalLength || status == work.RetryExceeded) {
		return fmt.Errorf("%w (%s)", cause, c.path.NarrowLinkAdvice())
	}
	return cause
}

// NarrowLinkAdvice explains a path that has a MaxPayload.
func (p *Path) NarrowLinkAdvice() string {
	return fmt.Sprintf("%s chose RDMA MTU %d, but this end's link carries only %d: our own reads and writes work, "+
		"other operations above that size cannot; give both links one MTU", p.Remote.Addr(), p.Info.MTU, p.MaxPayload)
}

func (c *conn) Fail() {
	c.QP.Fail(&c.route.out)
	c.route.flush()
}

func (c *conn) Close() (release func()) {
	c.detach()
	return func() {
		c.fallback.end()
		c.route.Release()
	}
}
