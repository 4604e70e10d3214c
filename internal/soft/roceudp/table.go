// Package roceudp is the software device's RoCEv2 transport. It joins the protocol in
// package roce to UDP sockets, and gives those to shards to run.
//
// Locks are taken in this order: the queue pair numbers, the Table, a shard, the taps.
// A connection that may change sockets (see fallback) locks the shard of UDP 4791 before
// that of a process port.
package roceudp

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/progress"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// maxCores bounds the shards that serve one address.
const maxCores = 8

// A Table is a device's UDP ports. Each is open only while it has a [Lease].
type Table struct {
	Network udp.Network
	Clock   mono.Clock
	// OnMessage takes connection messages, under no lock. A manager sets it before any port opens.
	// Refused marks one of our own, quoted in an ICMP "port unreachable".
	OnMessage func(via Route, m *wire.Message, refused bool)

	cores   int
	numbers numbers
	warned  bufferWarnings

	mu      sync.Mutex
	ports   map[portKey]*port
	retired provider.Stats // of the sockets that have closed
}

// A portKey is a bound address. The ports that dialers share are filed under port 0 and a core.
type portKey struct {
	addr netip.AddrPort
	core int
}

// A port is the sockets at one UDP address. A listener's has one for each core, and the
// kernel sends each peer socket's packets to the same one for as long as all stay open.
// UDP 4791 has only one, because a card's messages and its data come from different ports.
type port struct {
	table     *Table
	key       portKey
	sockets   []*Socket
	leases    atomic.Int64 // reaches zero only under the table's lock
	taps      taps
	byProcess bool // it is a process port
}

// A Lease keeps a socket's port open, and a tap on it.
type Lease struct {
	*Socket
	Tap func(ipPacket []byte) // may be nil
}

// NewTable returns a table with no ports.
func NewTable(network udp.Network, clock mono.Clock) *Table {
	return &Table{
		Network: network, Clock: clock, ports: make(map[portKey]*port),
		OnMessage: func(via Route, _ *wire.Message, _ bool) { via.CountDropped(false) },
		cores:     min(progress.Cores(), maxCores),
		numbers:   numbers{cores: make(map[uint32]int), ports: make(map[int]*processPort)},
	}
}

// DialerPort returns the socket that direct dials from local share, on a queue pair's core.
func (t *Table) DialerPort(local netip.Addr, qp uint32, tap func([]byte)) (Lease, error) {
	key := portKey{netip.AddrPortFrom(local, 0), t.numbers.coreOf(qp)}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lease(key, 1, tap)
}

// ListenerPort returns the port at addr. Port 0 always opens a new one.
func (t *Table) ListenerPort(addr netip.AddrPort, tap func([]byte)) (Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch addr.Port() {
	case wire.Port:
		return t.lease(portKey{addr: addr}, 1, tap)
	case 0:
		return t.open(portKey{addr: addr, core: -1}, t.cores, tap)
	}
	return t.lease(portKey{addr: addr}, t.cores, tap)
}

// RoCEPort returns UDP 4791 at the first of locals where it is free. A wildcard socket
// that is open already serves them all.
func (t *Table) RoCEPort(tap func([]byte), locals ...netip.Addr) (held Lease, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if all := udp.Wildcard(locals[0]); t.ports[portKey{addr: netip.AddrPortFrom(all, wire.Port)}] != nil {
		locals = []netip.Addr{all}
	}
	for _, local := range locals {
		held, err = t.lease(portKey{addr: netip.AddrPortFrom(local, wire.Port)}, 1, tap)
		if !errors.Is(err, provider.ErrAddrInUse) {
			break
		}
	}
	return held, err
}

func (t *Table) lease(key portKey, sockets int, tap func([]byte)) (Lease, error) {
	if p := t.ports[key]; p != nil {
		held := Lease{p.sockets[0], tap}
		held.Retain()
		return held, nil
	}
	return t.open(key, sockets, tap)
}

// open files the port under key, or if that has no core under the address that it got.
func (t *Table) open(key portKey, sockets int, tap func([]byte)) (Lease, error) {
	group, err := t.Network.OpenGroup(key.addr, sockets)
	switch {
	case errors.Is(err, udp.ErrInUse):
		return Lease{}, &portError{key.addr}
	case err != nil:
		return Lease{}, err
	case key.addr.Port() == wire.Port && !group[0].Caps().KnownHeader:
		err = fmt.Errorf("%w: standard RoCE over IPv4 needs control of the IP header, "+
			"which this system does not give; use IPv6 or the direct wire form", provider.ErrUnsupported)
	case key.core < 0:
		key = portKey{addr: group[0].Addr()}
	}
	p := &port{table: t, key: key}
	siblings := t.siblings(key.addr.Port())
	for i, socket := range group {
		if err == nil {
			err = p.start(socket, siblings[min(i, len(siblings)):])
		}
		if err != nil {
			_ = socket.Close()
		}
	}
	if err != nil {
		p.close()
		return Lease{}, err
	}
	t.ports[key] = p
	p.leases.Add(1)
	p.taps.add(tap)
	return Lease{p.sockets[0], tap}, nil
}

// siblings returns the sockets of a port with that number on another address. A dual-stack
// listener, or a process port on all of a device's addresses, needs no more shards for that.
func (t *Table) siblings(number uint16) []*Socket {
	for key, p := range t.ports {
		if key.addr.Port() == number && number != 0 && number != wire.Port {
			return p.sockets
		}
	}
	return nil
}

// start runs socket on the shard of the first sibling, or else on a new one.
func (p *port) start(socket udp.Socket, siblings []*Socket) (err error) {
	s := newSocket(socket, p)
	if len(siblings) > 0 {
		s.shard, s.poller = siblings[0].shard, siblings[0].poller
	} else if s.poller, err = p.table.Network.NewPoller(); err != nil {
		return err
	} else {
		s.shard = shard.New(p.table.Clock, s.poller)
	}
	s.shard.Lock()
	defer s.shard.Unlock()
	s.lender = udp.Lend(socket, s.shard)
	s.shard.Add(s)
	if err := s.poller.Add(socket); err != nil {
		s.leave()
		return err
	}
	p.sockets = append(p.sockets, s)
	return nil
}

func (p *port) close() {
	for _, s := range p.sockets {
		p.table.retired.Add(s.close())
	}
}

// Retain takes another lease like l. It fails if the port has closed.
func (l Lease) Retain() bool {
	for n := l.port.leases.Load(); n > 0; n = l.port.leases.Load() {
		if l.port.leases.CompareAndSwap(n, n+1) {
			l.port.taps.add(l.Tap)
			return true
		}
	}
	return false
}

// Release closes the port if this was its last lease.
func (l Lease) Release() {
	p := l.port
	p.taps.remove(l.Tap)
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	if p.leases.Add(-1) == 0 {
		delete(p.table.ports, p.key)
		p.close()
	}
}

// eachSocket runs f under each socket's lock in turn. The table's lock is held.
func (t *Table) eachSocket(f func(*Socket)) {
	for _, p := range t.ports {
		for _, s := range p.sockets {
			s.shard.Lock()
			f(s)
			s.shard.Unlock()
		}
	}
}

// FlushAcks sends delayed ACKs now, so that a peer does not time out after this process exits.
func (t *Table) FlushAcks() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.eachSocket(func(s *Socket) { s.shard.FlushAcks() })
}

// Totals returns the counters of every socket and connection, closed ones too, so they only grow.
func (t *Table) Totals() provider.Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	sum := t.retired
	t.eachSocket(func(s *Socket) { sum.Add(s.totals()) })
	return sum
}

// A portError looks up the port's holder, which is slow, only if somebody reads it.
type portError struct{ addr netip.AddrPort }

func (*portError) Unwrap() error { return provider.ErrAddrInUse }

func (e *portError) Error() string {
	return fmt.Sprintf("%v: UDP port %d is held by %s", provider.ErrAddrInUse, e.addr.Port(), udp.Holder(e.addr))
}
