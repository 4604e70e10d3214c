// Package tcpshare lets the protocols of one process share a TCP port. Each is
// known by the magic that its dialers send first, or inside TLS by its name.
package tcpshare

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

// MagicSize is the most that a magic has, and the least that a dialer sends first.
const MagicSize = 8

// mu guards ports, and each port's listeners.
var (
	mu    sync.Mutex
	ports = make(map[netip.AddrPort]*port)
)

type listener struct {
	port     *port
	magic    string                // inside TLS, [secure.Magic] and the protocol's name
	greeting func(io.Reader) error // may be nil
	tls      *tls.Config
	refused  func(peer net.Addr, why error)
	arrived  chan net.Conn
	closed   chan struct{}
}

// Listen returns a listener for the connections to addr that start with magic,
// which they still hold when read. The longest magic that fits wins. Port 0 picks a
// free port. The socket stays open until its last listener is closed.
func Listen(addr netip.AddrPort, magic string) (net.Listener, error) {
	if magic == "" || len(magic) > MagicSize {
		return nil, fmt.Errorf("the magic %q is not 1 to %d bytes", magic, MagicSize)
	}
	return add(addr, &listener{magic: magic})
}

func add(addr netip.AddrPort, ln *listener) (net.Listener, error) {
	mu.Lock()
	defer mu.Unlock()
	p := ports[addr]
	if p == nil {
		var err error
		if p, err = openPort(addr, identifyTime); err != nil {
			return nil, err
		}
		ports[p.addr] = p
	}
	if p.listeners[ln.magic] != nil {
		return nil, fmt.Errorf("listen tcp %v: %w", addr, syscall.EADDRINUSE)
	}
	return p.addListener(ln), nil
}

func (p *port) addListener(ln *listener) *listener {
	ln.port, ln.arrived, ln.closed = p, make(chan net.Conn), make(chan struct{})
	p.listeners[ln.magic] = ln
	return ln
}

func (ln *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(ln.port.addr) }

func (ln *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-ln.arrived:
		return conn, nil
	case <-ln.closed:
		return nil, net.ErrClosed
	}
}

func (ln *listener) Close() error {
	if ln.leave() {
		ln.port.workers.Wait()
	}
	return nil
}

// leave reports whether it closed the port. That happens under the lock, so that
// the next Listen finds the address free.
func (ln *listener) leave() (last bool) {
	mu.Lock()
	defer mu.Unlock()
	p := ln.port
	if p.listeners[ln.magic] != ln {
		return false
	}
	delete(p.listeners, ln.magic)
	close(ln.closed)
	if len(p.listeners) > 0 {
		return false
	}
	delete(ports, p.addr)
	p.stop()
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
	return true
}
