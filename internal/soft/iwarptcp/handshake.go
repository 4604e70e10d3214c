package iwarptcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/tcp"
)

const (
	// version is that of Verbena's extensions.
	version = 1
	// mpaRevision is RFC 6581's. siw ends a connection that asks for revision 1.
	mpaRevision = 2
	// standardReads is the outstanding READs that cards commonly allow.
	standardReads = 16
	// askedReads is what a dialer asks for. As a byte it is a newline, so a web server that has the port
	// answers the request with an error, and does not wait for the end of a line.
	askedReads = '\n'
	// maxProbe is more than the segment of any link but loopback.
	maxProbe = 16 << 10
	// At most maxLingering rejected dialers get lingerTime to close first.
	maxLingering, lingerTime = 128, time.Second
)

// A Handshake is a TCP connection whose peer has sent its startup frame. Its owner makes one
// call at a time, and ends it with Connect, Reject or Close.
type Handshake struct {
	Info provider.ConnInfo

	table   *Table
	conn    net.Conn
	opts    provider.Options
	kernel  tcp.Info
	peer    *iwarp.Startup
	answer  []byte      // a listener's private data
	done    func()      // may be nil
	crowded func() bool // at a listener: whether other requests wait

	quickAcks bool
}

func (t *Table) newHandshake(conn net.Conn, peer *iwarp.Startup, opts provider.Options, padTo int) *Handshake {
	h := &Handshake{table: t, conn: conn, opts: opts, kernel: tcp.InfoOf(socketOf(conn)), peer: peer}
	// iWARP has no RDMA MTU. Like siw, we give the one that RoCE would have on this path.
	const tcpHeaders, ethernetSegment = 52, 1448
	mtu := wire.FitMTU(cmp.Or(h.kernel.SegmentSize, ethernetSegment)+tcpHeaders, netip.IPv4Unspecified())
	h.Info = provider.ConnInfo{
		Provider: "soft", Device: "soft", LinkLayer: "Ethernet", Wire: provider.WireIWARP, MTU: max(mtu, wire.MinMTU),
		Local: addrOf(conn.LocalAddr()), Remote: addrOf(conn.RemoteAddr()), PrivateData: pad(peer.PrivateData, padTo),
	}
	if inner, ok := conn.(*secure.Conn); ok {
		h.Info.TLS = new(inner.ConnectionState())
	}
	if !h.toVerbena() {
		h.Info.Lacks = provider.Atomics | provider.Immediates | provider.ConfirmsDelivery | provider.WaitsForReceiver
		if h.reads() == 0 {
			h.Info.Lacks |= provider.Reads
		}
	}
	return h
}

func addrOf(addr net.Addr) netip.AddrPort {
	a := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// pad gives private data the length that it has on the other wires.
func pad(data []byte, size int) []byte { return append(data, make([]byte, max(0, size-len(data)))...) }

func (h *Handshake) toVerbena() bool {
	return h.peer.Verbena || h.peer.Reply && h.peer.Extension != nil
}

// reads returns how many READs we may have outstanding.
func (h *Handshake) reads() int {
	switch {
	case h.toVerbena():
		return iwarp.MaxReads
	case h.peer.Enhanced && h.peer.Reply:
		return min(h.peer.IRD, askedReads)
	case h.peer.Enhanced:
		return min(h.peer.IRD, standardReads)
	}
	return 1 // revision 1 leaves the number to the programs
}

// A Request is what a dialer says.
type Request struct {
	PrivateData []byte
	// Offer is the listener's, if it has made one. It then learns our queue pair's number too.
	Offer *Offer
	QP    uint32
}

// Request sends the MPA request on conn, which it takes over, and waits for the reply.
func (t *Table) Request(ctx context.Context, conn net.Conn, r Request, opts provider.Options) (*Handshake, error) {
	if opts.TLS != nil {
		inner, err := secure.Client(ctx, conn, opts.TLS, secure.IWARP)
		if err != nil {
			return nil, refusalUnlessAuth(err)
		}
		conn = inner
	}
	request := iwarp.Startup{
		CRC: t.wantsCRC(opts), Revision: mpaRevision, Enhanced: true, IRD: standardReads, ORD: askedReads,
		Ready: iwarp.ReadyByWrite, Verbena: true, PrivateData: r.PrivateData,
	}
	if r.Offer != nil {
		request.Extension = &iwarp.Extension{Hello: iwarp.Hello{Version: version, GUID: t.guid}, QP: r.QP, Token: r.Offer.Token}
		request.Extension.Padding = probeSize(tcp.InfoOf(conn))
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var reply *iwarp.Startup
	_, err := conn.Write(request.Append(nil))
	if err == nil {
		reply, err = iwarp.ReadStartup(conn, true)
	}
	switch port := addrOf(conn.RemoteAddr()).Port(); {
	case !keep():
		err = context.Cause(ctx)
	case errors.Is(err, iwarp.ErrNotMPA), err == nil && (r.Offer != nil || opts.TLS != nil) && reply.Extension == nil:
		err = fmt.Errorf("%w for iWARP: TCP port %d belongs to another protocol; check the port", provider.ErrRefused, port)
	case err != nil && opts.TLS != nil:
		err = refusalUnlessAuth(secure.Explain(err))
	case err != nil:
		err = fmt.Errorf("%w for iWARP: TCP port %d closed the connection without a reply; "+
			"its server may be shutting down, or take only UDP", provider.ErrRefused, port)
	case reply.Rejected:
		err = &provider.RejectedError{PrivateData: pad(reply.PrivateData, provider.MaxRejectData)}
	case reply.Markers:
		err = fmt.Errorf("%w: the peer wants MPA markers; turn them off there", provider.ErrUnsupported)
	default:
		return t.newHandshake(conn, reply, opts, provider.MaxAcceptData), nil
	}
	_ = conn.Close()
	return nil, err
}

// wantsCRC is false inside TLS, whose tags check more.
func (t *Table) wantsCRC(opts provider.Options) bool { return !t.cfg.NoCRC && opts.TLS == nil }

// probeSize returns the padding that makes a startup frame fill a segment. A path that silently drops
// full segments then fails the handshake, while UDP can still be tried, and not the first large message.
func probeSize(kernel tcp.Info) int {
	if kernel.SegmentSize > maxProbe {
		return 0
	}
	return kernel.SegmentSize
}

// reply returns the answer to the peer's request.
func (h *Handshake) reply(privateData []byte) *iwarp.Startup {
	r := &iwarp.Startup{
		Reply: true, CRC: h.peer.CRC || h.table.wantsCRC(h.opts), Revision: min(h.peer.Revision, mpaRevision),
		Enhanced: h.peer.Enhanced, IRD: min(h.peer.ORD, iwarp.MaxReads), ORD: h.reads(), Ready: h.peer.Ready, PrivateData: privateData,
	}
	if r.Ready&iwarp.ReadyByWrite != 0 {
		r.Ready = iwarp.ReadyByWrite
	}
	if h.toVerbena() {
		r.Extension = &iwarp.Extension{Hello: iwarp.Hello{Version: version, GUID: h.table.guid}}
		if h.peer.Extension != nil {
			r.Extension.Padding = probeSize(h.kernel)
		}
	}
	return r
}

// Reject turns down a request.
func (h *Handshake) Reject(privateData []byte) {
	if h.conn == nil {
		return
	}
	reply := h.reply(privateData)
	reply.Rejected = true
	_, _ = h.conn.Write(reply.Append(nil)) // a new socket has room
	if !h.toVerbena() {
		h.table.linger(h.conn)
		h.conn = nil
	}
	h.Close()
}

// linger closes conn when the peer has. siw ignores a reply that reaches it together with our FIN
// (siw_cm_llp_data_ready), and its program would never learn the reason.
func (t *Table) linger(conn net.Conn) {
	if t.lingering.Add(1) > maxLingering {
		t.lingering.Add(-1)
		_ = conn.Close()
		return
	}
	go func() {
		defer t.lingering.Add(-1)
		_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.Close()
	}()
}

// Close does nothing after Connect.
func (h *Handshake) Close() {
	if h.conn != nil {
		_ = h.conn.Close()
	}
	if h.done != nil {
		h.done()
	}
	h.conn, h.done = nil, nil
}

// Connect makes a stream on that core, for connect to open. A listener's reply has privateData.
func (h *Handshake) Connect(core int, privateData []byte, connect func(shard.Path) error) (*Stream, error) {
	defer h.Close()
	if h.conn == nil {
		return nil, net.ErrClosed
	}
	switch conn, ok := socketOf(h.conn).(*net.TCPConn); { // only a peer that we cannot ping needs TCP's keepalive
	case ok && !h.toVerbena():
		quarter := h.opts.PeerTimeout / 4
		_ = conn.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: quarter, Interval: quarter, Count: 3})
	case ok && !h.peer.Reply:
		_ = conn.SetKeepAlive(false)
	}
	t, err := h.table.lockTransport(core)
	if err != nil {
		return nil, err
	}
	t.opening++
	t.shard.Unlock()

	s := &Stream{handshake: h, table: h.table, transport: t, established: make(chan struct{}), gone: make(chan struct{})}
	h.answer = privateData
	err = connect(s)

	t.shard.Lock()
	defer t.shard.Unlock()
	t.opening--
	t.closeIfIdle()
	return s, err
}

// settle sets up the socket. It returns what the ends have agreed, and a listener's reply.
func (h *Handshake) settle(socket tcp.Socket, receives uint32, timeout time.Duration) (cfg iwarp.Config, reply []byte) {
	cfg = iwarp.Config{Dialer: h.peer.Reply, CRC: h.peer.CRC || h.table.wantsCRC(h.opts), Reads: h.reads(), Timeout: timeout}
	// The kernel gives up without a reset, and an idle peer would not notice for long. So it waits for
	// our own timers, where pings let those find every silence.
	if h.toVerbena() {
		socket.SetPeerTimeout(timeout, 2*patience(timeout))
	} else {
		socket.SetPeerTimeout(timeout, max(timeout, time.Second))
	}
	if h.opts.TrafficClass != 0 {
		socket.SetTrafficClass(h.opts.TrafficClass)
	}
	// Each end judges the path, since a proxy may be near one of them.
	switch e, short := h.peer.Extension, h.kernel.RoundTrip < tcp.ShortPath; {
	case !h.toVerbena():
		cfg.SegmentSize = h.kernel.SegmentSize // a card may need each frame in one segment (RFC 5044)
	case cfg.Dialer:
		h.quickAcks, cfg.PeerCredits = e.QuickAcks && short && socket.SetQuickAcks(true), e.Credits
	default:
		h.quickAcks, cfg.Credits = short && socket.SetQuickAcks(true), receives
	}
	if h.toVerbena() {
		cfg.Hello = &iwarp.Hello{Version: version, GUID: h.table.guid, TrafficClass: h.opts.TrafficClass, QuickAcks: h.quickAcks}
	}
	if cfg.Dialer {
		cfg.Ready = h.peer.Ready
		return cfg, nil
	}
	r := h.reply(h.answer)
	if r.Extension != nil {
		r.Extension.Credits, r.Extension.QuickAcks = receives, h.quickAcks
	}
	return cfg, r.Append(nil)
}

// follow adapts a listener's socket to what a Verbena dialer has said.
func (h *Handshake) follow(socket tcp.Socket, hello iwarp.Hello) {
	if h.opts.TrafficClass == 0 && hello.TrafficClass != 0 {
		socket.SetTrafficClass(hello.TrafficClass)
	}
	if h.quickAcks && !hello.QuickAcks {
		socket.SetQuickAcks(false)
	}
}

// AwaitDialer waits for a dialer that has promised to confirm the connection. One that has
// disconnected since did connect, and may have sent data.
func (s *Stream) AwaitDialer(ctx context.Context) error {
	if peer := s.handshake.peer; peer.Reply || peer.Ready == iwarp.NoReady {
		return nil
	}
	began, look := time.Now(), time.NewTimer(min(s.timeout, provider.CrowdedTimeout))
	defer look.Stop()
	for {
		select {
		case <-s.established:
			return nil
		case <-s.gone:
			select {
			case <-s.established:
				return nil
			default:
				return provider.ErrDialerWithdrew
			}
		case <-look.C:
			left := s.timeout - time.Since(began)
			if left <= 0 || s.handshake.crowded() {
				return provider.ErrUnconfirmed
			}
			look.Reset(min(left, provider.CrowdedTimeout))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
