package tcpshare

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxUnclaimed bounds the connections that no listener has yet. More wait in the kernel.
	maxUnclaimed = 256
	// identifyTime is how long a connection may stay unclaimed.
	identifyTime = 5 * time.Second
	// acceptPause keeps a process that is out of descriptors from spinning.
	acceptPause = 50 * time.Millisecond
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
	unclaimed := make(chan struct{}, maxUnclaimed)
	for ctx.Err() == nil {
		unclaimed <- struct{}{} // the end of ctx frees every place
		conn, err := p.socket.Accept()
		if err != nil {
			<-unclaimed
			select {
			case <-time.After(acceptPause):
			case <-ctx.Done():
			}
			continue
		}
		p.workers.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			if !p.handOver(ctx, conn) {
				_ = conn.Close()
			}
			<-unclaimed
		})
	}
}

// handOver reports whether a listener took conn before ctx ended.
func (p *port) handOver(ctx context.Context, conn net.Conn) bool {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	magic := make([]byte, MagicSize)
	if _, err := io.ReadFull(conn, magic); !keep() || err != nil {
		return false
	}
	mu.Lock()
	ln := p.listeners[string(magic)]
	mu.Unlock()
	if ln == nil {
		return false
	}
	select {
	case ln.arrived <- &rewound{Conn: conn, unread: magic}:
		return true
	case <-ln.closed:
	case <-ctx.Done():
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

// Unwrap returns the TCP connection behind one that a listener gave, whose magic has been read.
func Unwrap(conn net.Conn) net.Conn { return conn.(*rewound).Conn }
