package tcpshare

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/secure"
)

const (
	// identifyTime is how long a connection may stay unclaimed.
	identifyTime = 5 * time.Second
	// acceptPause keeps a process that is out of descriptors from spinning.
	acceptPause = 50 * time.Millisecond
	// maxGreeting is more than a request that is padded to a jumbo frame.
	maxGreeting = 20 << 10
	// maxDrain is more than the rest of a dialer's handshake, and its first request.
	maxDrain = 64 << 10
)

// A port is one listening socket, which sorts its connections among listeners.
type port struct {
	addr      netip.AddrPort
	socket    net.Listener
	listeners map[string]*listener // by magic
	stop      context.CancelFunc
	workers   sync.WaitGroup
}

func openPort(addr netip.AddrPort, patience time.Duration) (*port, error) {
	network := "tcp"
	if addr.Addr().Is4() { // or 0.0.0.0 would take IPv6 too
		network = "tcp4"
	}
	var cfg net.ListenConfig
	cfg.SetMultipathTCP(false) // whose sockets take only some of TCP's options
	socket, err := cfg.Listen(context.Background(), network, addr.String())
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &port{
		addr:   netip.AddrPortFrom(addr.Addr(), socket.Addr().(*net.TCPAddr).AddrPort().Port()),
		socket: socket, listeners: make(map[string]*listener), stop: stop,
	}
	p.workers.Go(func() { p.accept(ctx, patience) })
	return p, nil
}

func (p *port) accept(ctx context.Context, patience time.Duration) {
	unclaimed := newLobby(min(maxUnclaimed, descriptorLimit()/4))
	for unclaimed.makeRoom(ctx); ctx.Err() == nil; unclaimed.makeRoom(ctx) {
		conn, err := p.socket.Accept()
		if err != nil {
			unclaimed.evict() // which frees a descriptor
			select {
			case <-time.After(acceptPause):
			case <-ctx.Done():
			}
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		place := unclaimed.enter(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr(), cancel)
		p.workers.Go(func() {
			defer place.leave()
			defer cancel()
			if !p.handOver(ctx, conn, place) {
				_ = conn.Close()
			}
		})
	}
}

// handOver reports whether a listener took conn before ctx ended.
func (p *port) handOver(ctx context.Context, conn net.Conn, place *visitor) bool {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	magic := make([]byte, MagicSize)
	if _, err := io.ReadFull(conn, magic); err != nil {
		keep()
		return false
	}
	ln, arrival := p.identify(ctx, &rewound{Conn: conn, unread: magic})
	if !keep() || ln == nil {
		return false
	}
	// It now waits only for its listener. But plain dialers must not crowd out those with a key.
	if ln.tls != nil || !p.hasTLS() {
		place.settle()
	}
	select {
	case ln.arrived <- arrival:
		return true
	case <-ln.closed:
	case <-ctx.Done():
	}
	return false
}

// identify returns the listener that conn is for, or nil, and what to give it.
func (p *port) identify(ctx context.Context, conn *rewound) (ln *listener, _ net.Conn) {
	if !bytes.HasPrefix(conn.unread, []byte(secure.Magic)) {
		for size := MagicSize; size > 0 && ln == nil; size-- {
			ln = p.find(string(conn.unread[:size]))
		}
		if ln != nil && ln.greeting != nil {
			var read bytes.Buffer
			if ln.greeting(io.TeeReader(io.LimitReader(conn, maxGreeting), &read)) != nil {
				return nil, nil
			}
			conn.unread = append(read.Bytes(), conn.unread...)
		}
		return ln, conn
	}
	inner, err := secure.Server(ctx, conn, func(protocol secure.Protocol) *tls.Config {
		if ln = p.find(secure.Magic + string(protocol)); ln == nil {
			return nil
		}
		return ln.tls
	})
	if err == nil {
		return ln, inner
	}
	if errors.Is(err, secure.ErrAuth) {
		if ln != nil {
			ln.refused(conn.RemoteAddr(), err)
		}
		// Closing with input unread would reset the connection, and lose the alert that says why.
		_, _ = io.CopyN(io.Discard, conn, maxDrain)
	}
	return nil, nil
}

func (p *port) find(magic string) *listener {
	mu.Lock()
	defer mu.Unlock()
	return p.listeners[magic]
}

func (p *port) hasTLS() bool {
	mu.Lock()
	defer mu.Unlock()
	for _, ln := range p.listeners {
		if ln.tls != nil {
			return true
		}
	}
	return false
}

// A rewound connection gives its magic again.
type rewound struct {
	net.Conn
	unread []byte
}

func (c *rewound) Read(b []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// Unwrap returns the TCP connection behind conn, whose magic has been read if a listener gave it.
func Unwrap(conn net.Conn) net.Conn {
	if r, ok := conn.(*rewound); ok {
		return r.Conn
	}
	return conn
}
