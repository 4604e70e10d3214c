package iwarptcp

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/tcp"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

const (
	// backlog bounds the requests that are being read, or await Next. More wait in the kernel.
	backlog = 256
	// requestTime is how long a request may take to arrive, once it has begun.
	requestTime = 5 * time.Second
	// A token is offered for tokenLife, and is good for at least as long again. So a dialer that a firewall
	// has come to keep from UDP is soon kept from TCP too.
	tokenLife = 20 * time.Second
)

// An Offer is what a listener tells a dialer that has reached it by UDP.
type Offer struct {
	Port uint16 // zero for the one that was dialed, which NAT may have changed
	// Token shows that a connection is from such a dialer, and is meant for this listener.
	Token [16]byte
}

// Marshal returns the offer as the private data of a redirection.
func (o Offer) Marshal() []byte {
	return append(binary.BigEndian.AppendUint16(nil, o.Port), o.Token[:]...)
}

// ParseOffer reads the private data of a redirection, which is padded.
func ParseOffer(data []byte) Offer {
	return Offer{binary.BigEndian.Uint16(data), [16]byte(data[2:])}
}

// A Listener takes MPA requests on a TCP port, which other protocols of the process may share.
type Listener struct {
	offersOnly bool
	table      *Table
	opts       provider.Options
	port       net.Listener
	requests   chan *Handshake
	waiting    atomic.Int32    // requests that await Next
	ctx        context.Context // ends with the listener
	stop       context.CancelFunc
	workers    sync.WaitGroup

	mu      sync.Mutex
	pending map[dialerKey]int // the requests that came by an offer, until they are answered
	tokens  [2][16]byte       // the one that is offered, and the one before
	renewAt mono.Time
}

type dialerKey struct {
	guid uint64
	qp   uint32
}

// Listen takes requests from anybody at addr.
func (t *Table) Listen(addr netip.AddrPort, opts provider.Options) (*Listener, error) {
	return t.listen(addr, opts, false)
}

// ListenForOffers takes a free port other than addr's, and on it only requests with its token.
// So nobody reaches the listener who could not reach it by UDP.
func (t *Table) ListenForOffers(addr netip.AddrPort, opts provider.Options) (*Listener, error) {
	ln, err := t.listen(netip.AddrPortFrom(addr.Addr(), 0), opts, true)
	if err == nil && ln.Port() == addr.Port() { // the program may want that one
		defer ln.Close()
		return t.ListenForOffers(addr, opts)
	}
	return ln, err
}

func (t *Table) listen(addr netip.AddrPort, opts provider.Options, offersOnly bool) (*Listener, error) {
	port, err := tcpshare.ListenService(addr, tcpshare.Service{
		Magic: iwarp.Magic, Protocol: secure.IWARP, Refuse: t.refuse, Refused: warnOfRefusals(opts.Warn),
		Greeting: func(r io.Reader) error { _, err := iwarp.ReadStartup(r, false); return err },
	}, opts.TLS)
	if tcp.IsInUse(err) {
		return nil, fmt.Errorf("%w: another listener has TCP port %d; stop that, or choose another port", provider.ErrAddrInUse, addr.Port())
	} else if err != nil {
		return nil, err
	}
	ln := &Listener{offersOnly: offersOnly, table: t, opts: opts, port: port, requests: make(chan *Handshake), pending: make(map[dialerKey]int)}
	ln.ctx, ln.stop = context.WithCancel(context.Background())
	ln.workers.Go(func() { tcpshare.Serve(ln.ctx, port, backlog, ln.greet) })
	return ln, nil
}

// Port returns the TCP port's number.
func (ln *Listener) Port() uint16 { return addrOf(ln.port.Addr()).Port() }

// Offer returns what to tell a dialer now.
func (ln *Listener) Offer() Offer {
	offer := Offer{Token: ln.validTokens()[0]}
	if ln.offersOnly {
		offer.Port = ln.Port()
	}
	return offer
}

func (ln *Listener) validTokens() [2][16]byte {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if now := ln.table.clock.Now(); now >= ln.renewAt {
		stale := ln.renewAt == 0 || now.Sub(ln.renewAt) >= tokenLife
		ln.tokens[1], ln.renewAt = ln.tokens[0], now.Add(tokenLife)
		if _, _ = rand.Read(ln.tokens[0][:]); stale {
			ln.tokens[1] = ln.tokens[0]
		}
	}
	return ln.tokens
}

// greet takes over a connection, and passes its request on to Next.
func (ln *Listener) greet(conn net.Conn) {
	ctx, cancel := context.WithTimeout(ln.ctx, requestTime)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	request, err := iwarp.ReadStartup(conn, false)
	if !keep() || err != nil || !ln.admits(request) {
		_ = conn.Close()
		return
	}
	h := ln.table.newHandshake(conn, request, ln.opts, provider.MaxDialData)
	if request.Markers || ln.opts.TLS != nil && !request.Verbena { // only our own messages show that a stream was not cut
		h.Reject(nil)
		return
	}
	if e := request.Extension; e != nil {
		ln.countPending(dialerKey{e.GUID, e.QP}, 1)
		h.done = func() { ln.countPending(dialerKey{e.GUID, e.QP}, -1) }
	}
	h.crowded = func() bool { return ln.waiting.Load() > 0 }
	ln.waiting.Add(1)
	defer ln.waiting.Add(-1)
	select {
	case ln.requests <- h:
	case <-ln.ctx.Done():
		h.Close()
	}
}

// admits also refuses another listener's token, which NAT or a load balancer may have sent here.
func (ln *Listener) admits(request *iwarp.Startup) bool {
	if e := request.Extension; e != nil {
		valid := ln.validTokens()
		return subtle.ConstantTimeCompare(e.Token[:], valid[0][:])|subtle.ConstantTimeCompare(e.Token[:], valid[1][:]) == 1
	}
	return !ln.offersOnly
}

func (ln *Listener) countPending(key dialerKey, delta int) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.pending[key] += delta; ln.pending[key] == 0 {
		delete(ln.pending, key)
	}
}

// Pending reports whether that queue pair's request has come by the offer, and is not answered yet.
func (ln *Listener) Pending(guid uint64, qp uint32) bool {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	return ln.pending[dialerKey{guid, qp}] > 0
}

// Next waits for a request. It returns net.ErrClosed after Close.
func (ln *Listener) Next() (*Handshake, error) {
	select {
	case h := <-ln.requests:
		return h, nil
	case <-ln.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close gives up the port. The handshakes that Next returned go on.
func (ln *Listener) Close() error {
	ln.stop()
	err := ln.port.Close()
	ln.workers.Wait()
	return err
}
