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

// A port sorts the connections of its sockets among listeners. It has one socket, unless it is a spare.
type port struct {
	addr      netip.AddrPort
	sockets   []net.Listener
	listeners map[string]*listener // by magic
	stop      context.CancelFunc
	workers   sync.WaitGroup
}

func openPort(addr netip.AddrPort, patience time.Duration) (*port, error) {
	socket, err := listenOn(addr, net.ListenConfig{})
	if err != nil {
		return nil, err
	}
	return newPort(netip.AddrPortFrom(addr.Addr(), numberOf(socket)), patience, socket), nil
}

func listenOn(addr netip.AddrPort, cfg net.ListenConfig) (net.Listener, error) {
	network := "tcp"
	if addr.Addr().Is4() { // or 0.0.0.0 would take IPv6 too
		network = "tcp4"
	}
	cfg.SetMultipathTCP(false) // whose sockets take only some of TCP's options
	return cfg.Listen(context.Background(), network, addr.String())
}

func numberOf(socket net.Listener) uint16 { return socket.Addr().(*net.TCPAddr).AddrPort().Port() }

func newPort(addr netip.AddrPort, patience time.Duration, sockets ...net.Listener) *port {
	ctx, stop := context.WithCancel(context.Background())
	p := &port{addr: addr, sockets: sockets, listeners: make(map[string]*listener), stop: stop}
	for _, socket := range sockets {
		p.workers.Go(func() { p.accept(ctx, socket, patience) })
	}
	return p
}

func (p *port) accept(ctx context.Context, socket net.Listener, patience time.Duration) {
	unclaimed := newLobby(min(maxUnclaimed, descriptorLimit()/4))
	for unclaimed.makeRoom(ctx); ctx.Err() == nil; unclaimed.makeRoom(ctx) {
		conn, err := socket.Accept()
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
	start, asked := readQuestion(conn, magic)
	if asked { // by a dialer that will now know that it has the right port
		keep()
		return false
	}
	ln, arrival := p.identify(ctx, &rewound{Conn: conn, unread: start, number: p.addr.Port()})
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
	number uint16
}

// LocalAddr has the port number that the listeners asked for, also on a spare port.
func (c *rewound) LocalAddr() net.Addr {
	local := *c.Conn.LocalAddr().(*net.TCPAddr)
	local.Port = int(c.number)
	return &local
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
