package udptest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/verbena-rdma/verbena/internal/udp"
)

// knockInterval is that of [udp.Knock].
const knockInterval = 300 * time.Millisecond

// A Process is one program's [udp.Network]. Its fields are set before it is used.
type Process struct {
	Addr    netip.Addr
	LinkMTU int
	// Portable gives sockets as on systems other than Linux: they get no Refused arrivals,
	// and cannot predict an IPv4 header.
	Portable bool
	// KnockErr, if set, is what every Knock returns.
	KnockErr error
	// BufferLimit, if set, is like net.core.rmem_max. Sockets then drop what exceeds twice as much.
	BufferLimit int

	network *Network
	killed  bool
}

// NewProcess starts a process on the host at addr, whose link has an MTU of 1500.
func (n *Network) NewProcess(addr netip.Addr) *Process {
	n.locked(func() { n.hosts[addr] = true })
	return &Process{Addr: addr, LinkMTU: 1500, network: n}
}

// Kill frees the process's ports. Its goroutines go on, but send and receive nothing.
func (p *Process) Kill() {
	n := p.network
	n.locked(func() {
		p.killed = true
		n.sockets = slices.DeleteFunc(n.sockets, func(s *socket) bool { return s.process == p })
	})
}

// Sockets returns the addresses of the process's open sockets.
func (p *Process) Sockets() (open []netip.AddrPort) {
	p.network.locked(func() {
		for _, s := range p.network.sockets {
			if s.process == p {
				open = append(open, s.addr)
			}
		}
	})
	return open
}

// OpenGroup opens one socket, like a system that cannot share a port.
func (p *Process) OpenGroup(addr netip.AddrPort, _ int) ([]udp.Socket, error) {
	n := p.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if ip := addr.Addr(); ip.Is4() != p.Addr.Is4() || ip != p.Addr && !ip.IsUnspecified() && !ip.IsLoopback() {
		return nil, errors.New("the host has no such address")
	}
	if addr.Port() == 0 {
		n.lastPort++
		addr = netip.AddrPortFrom(addr.Addr(), n.lastPort)
	}
	if n.socketAt(p.Addr, addr) != nil {
		return nil, udp.ErrInUse
	}
	s := &socket{process: p, addr: addr}
	if !p.killed {
		n.sockets = append(n.sockets, s)
	}
	return []udp.Socket{s}, nil
}

// NewPoller implements [udp.Network].
func (p *Process) NewPoller() (udp.Poller, error) {
	return &poller{network: p.network, changed: make(chan struct{}, 1)}, nil
}

// Route implements [udp.Network].
func (p *Process) Route(from udp.Source, dst netip.Addr) (udp.Path, error) {
	path := udp.Path{Local: p.Addr, Remote: dst, MTU: p.LinkMTU}
	if dst.IsLoopback() {
		path.Local = dst
	}
	path.Local = cmp.Or(from.Addr, path.Local)
	return path, nil
}

// Knock implements [udp.Network].
func (p *Process) Knock(ctx context.Context, from udp.Source, dst netip.AddrPort, size int) error {
	if p.KnockErr != nil {
		return p.KnockErr
	}
	refused := make(chan struct{}, 1)
	d := Datagram{Src: netip.AddrPortFrom(cmp.Or(from.Addr, p.Addr), 1), Dst: dst, Data: make([]byte, size), Knock: true, refused: func() { signal(refused) }}
	if d.size() > p.LinkMTU {
		return udp.ErrTooBig
	}
	for ctx.Err() == nil {
		p.network.send(p, d)
		select {
		case <-refused:
			return udp.ErrRefused
		case <-time.After(knockInterval):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// A socket is guarded by the network's lock, and so is a poller.
type socket struct {
	process  *Process
	addr     netip.AddrPort
	arrivals []udp.Arrival
	queued   int // bytes
	drops    uint64
	poller   *poller
}

func (s *socket) Addr() netip.AddrPort { return s.addr }

func (s *socket) ReceiveQueue() (queued int, drops uint64) {
	s.process.network.locked(func() { queued, drops = s.queued, s.drops })
	return queued, drops
}

func (s *socket) Caps() udp.Caps {
	p := s.process
	return udp.Caps{
		MaxSegments: 1, KnownHeader: !p.Portable || s.addr.Addr().Is6(), SeesTOS: true,
		ReceiveBuffer: 2 * cmp.Or(p.BufferLimit, udp.DefaultBuffer), BufferLimited: p.BufferLimit != 0,
	}
}

func (s *socket) Send(trains []udp.Train) (int, error) {
	p := s.process
	for i, t := range trains {
		d := Datagram{Src: s.addr, Dst: t.Dst, Data: bytes.Join(t.Parts, nil), TOS: t.TOS}
		if t.Src.IsValid() {
			d.Src = netip.AddrPortFrom(t.Src, s.addr.Port())
		}
		d.refused = func() {
			if !p.Portable && !p.killed {
				s.push(udp.Arrival{Data: d.Data, Src: d.Dst, Refused: true})
			}
		}
		switch {
		case t.Stride > 0 && len(d.Data) > t.Stride:
			return i, udp.ErrNoGSO
		case d.size() > p.LinkMTU:
			return i, udp.ErrTooBig
		}
		p.network.send(p, d)
	}
	return len(trains), nil
}

func (s *socket) push(a udp.Arrival) {
	if limit := s.process.BufferLimit; limit != 0 && s.queued+len(a.Data) > 2*limit {
		s.drops++
		return
	}
	s.queued += len(a.Data)
	a.Data, a.Stride = bytes.Clone(a.Data), len(a.Data)
	if s.arrivals = append(s.arrivals, a); s.poller != nil {
		signal(s.poller.changed)
	}
}

func (s *socket) Receive() (batch []udp.Arrival) {
	s.process.network.locked(func() { batch, s.arrivals, s.queued = s.arrivals, nil, 0 })
	return batch
}

func (s *socket) Close() error {
	n := s.process.network
	n.locked(func() { n.sockets = slices.DeleteFunc(n.sockets, func(other *socket) bool { return other == s }) })
	return nil
}

type poller struct {
	network  *Network
	changed  chan struct{}
	sockets  []*socket
	deadline time.Time
	closed   bool
}

func (p *poller) change(f func()) {
	p.network.locked(f)
	signal(p.changed)
}

func (p *poller) Add(added udp.Socket) error {
	s := added.(*socket)
	p.change(func() { s.poller, p.sockets = p, append(p.sockets, s) })
	return nil
}

func (p *poller) Remove(s udp.Socket) {
	p.change(func() { p.sockets = slices.DeleteFunc(p.sockets, func(other *socket) bool { return other == s }) })
}

func (p *poller) SetDeadline(t time.Time) { p.change(func() { p.deadline = t }) }
func (p *poller) Close()                  { p.change(func() { p.closed = true }) }

func (p *poller) Wait() {
	for {
		var ready bool
		var due <-chan time.Time
		p.network.locked(func() {
			ready = p.closed || slices.ContainsFunc(p.sockets, func(s *socket) bool { return len(s.arrivals) > 0 })
			if !p.deadline.IsZero() {
				due = time.After(time.Until(p.deadline))
			}
		})
		if ready {
			return
		}
		select {
		case <-due:
			return
		case <-p.changed:
		}
	}
}
