// Package tcpshare lets the protocols of one process share a TCP port. Each is
// known by the magic that its dialers send first.
package tcpshare

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

// MagicSize is the length of every magic.
const MagicSize = 8

// mu guards ports, and each port's listeners.
var (
	mu    sync.Mutex
	ports = make(map[netip.AddrPort]*port)
)

type listener struct {
	port    *port
	magic   string
	arrived chan net.Conn
	closed  chan struct{}
}

// Listen returns a listener for the connections to addr that start with magic,
// which they still hold when read. Port 0 picks a free port. The socket stays open
// until its last listener is closed.
func Listen(addr netip.AddrPort, magic string) (net.Listener, error) {
	if len(magic) != MagicSize {
		return nil, fmt.Errorf("the magic %q is not %d bytes", magic, MagicSize)
	}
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
	if p.listeners[magic] != nil {
		return nil, fmt.Errorf("listen tcp %v: %w", addr, syscall.EADDRINUSE)
	}
	return p.addListener(magic), nil
}

func (p *port) addListener(magic string) *listener {
	ln := &listener{port: p, magic: magic, arrived: make(chan net.Conn), closed: make(chan struct{})}
	p.listeners[magic] = ln
	return ln
}

func (ln *listener) Addr() net.Addr { return ln.port.socket.Addr() }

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
	_ = p.socket.Close()
	return true
}
