package udp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// A portableSocket is built on package net, which cannot read without
// blocking, so a goroutine reads ahead into a fixed set of packets.
type portableSocket struct {
	conn       *net.UDPConn
	raw        syscall.RawConn
	addr       netip.AddrPort
	caps       Caps
	packetInfo bool // the system reports destinations on this wildcard socket

	free, filled chan *packet
	lent         []*packet // behind the arrivals that Receive last returned
	arrivals     []Arrival
	closed       chan struct{}
	reader       sync.WaitGroup

	poller atomic.Pointer[portablePoller]
	full   atomic.Bool // the latest Send returned ErrFull, and no Wait has ended for that

	writer  writer
	scratch []byte
	tos     byte
	source  sourceCache
	zones   zoneCache // Send's; the reader has its own

	mu    sync.Mutex
	drops dropCount
}

func openPortable(addr netip.AddrPort, cfg Config) (Socket, error) {
	ip := addr.Addr()
	s := &portableSocket{
		caps:   Caps{MaxSegments: 1, KnownHeader: ip.Is6() || predictsIPv4Header, NoECN: cfg.NoECN},
		closed: make(chan struct{}),
	}
	listener := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return withDescriptor(raw, func(fd descriptor) (err error) {
			s.caps.ReceiveBuffer, err = prepare(fd, ip.Is6(), cfg.bufferSize())
			s.caps.BufferLimited = cfg.limitedBy(s.caps.ReceiveBuffer)
			dropNonLoopback(fd, ip)
			s.caps.SeesTOS = reportTOS(fd, ip.Is6())
			return err
		})
	}}
	conn, err := listener.ListenPacket(context.Background(), network(ip), addr.String())
	if err != nil {
		return nil, err
	}
	s.conn = conn.(*net.UDPConn)
	if s.raw, err = s.conn.SyscallConn(); err != nil {
		conn.Close()
		return nil, err
	}
	s.addr = netip.AddrPortFrom(ip, localAddr(s.conn).Port())
	s.packetInfo = ip.IsUnspecified() && enablePacketInfo(s.conn, ip.Is6()) == nil
	s.startReader()
	return s, nil
}

func (s *portableSocket) Addr() netip.AddrPort { return s.addr }
func (s *portableSocket) Caps() Caps           { return s.caps }

func (s *portableSocket) ReceiveQueue() (queued int, drops uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.raw.Control(func(fd uintptr) { queued = s.drops.update(descriptor(fd)) }) // once closed, the count stands
	return queued, uint64(s.drops)
}

func (s *portableSocket) Close() error {
	if s.isClosed() {
		return net.ErrClosed
	}
	if p := s.poller.Load(); p != nil {
		p.Remove(s)
	}
	s.ReceiveQueue()
	close(s.closed)
	err := s.conn.Close()
	s.reader.Wait()
	return err
}

func (s *portableSocket) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

const (
	readAheadPackets = 128
	portableBatch    = 32
	// readRetryDelay keeps a lasting error from spinning the reader.
	readRetryDelay = time.Millisecond
)

type packet struct {
	arrival Arrival
	control [128]byte
	buffer  [jumboSize + 1]byte // the spare byte shows truncation on every system
}

func (s *portableSocket) startReader() {
	s.free, s.filled = make(chan *packet, readAheadPackets), make(chan *packet, readAheadPackets)
	packets := make([]packet, readAheadPackets)
	for i := range packets {
		s.free <- &packets[i]
	}
	s.reader.Go(s.readAhead)
}

// readAhead pauses when no packet is free, and the kernel's buffer takes over.
func (s *portableSocket) readAhead() {
	var zones zoneCache
	for {
		select {
		case <-s.closed:
			return
		case p := <-s.free:
			if !s.read(p, &zones) {
				s.free <- p
				continue
			}
			s.filled <- p
			s.notifyPoller()
		}
	}
}

// read waits for one datagram, and reports whether p now holds one to deliver.
func (s *portableSocket) read(p *packet, zones *zoneCache) bool {
	n, controlLen, _, src, err := s.conn.ReadMsgUDPAddrPort(p.buffer[:], p.control[:])
	if err != nil && !s.isClosed() && !errors.Is(explain(err), ErrTooBig) {
		time.Sleep(readRetryDelay)
	}
	if err != nil || n == 0 || n > jumboSize {
		return false
	}
	if ip := src.Addr(); !needsZone(ip) {
		src = netip.AddrPortFrom(ip.WithZone(""), src.Port())
	}
	p.arrival = Arrival{Data: p.buffer[:n:n], Stride: n, Src: src, Dst: s.addr.Addr(), TOS: parseTOS(p.control[:controlLen])}
	if s.packetInfo {
		if dst, index := parseDestination(p.control[:controlLen], s.addr.Addr().Is6()); dst.IsValid() {
			p.arrival.Dst = zones.attach(dst, index)
		}
	}
	return true
}

func (s *portableSocket) Receive() []Arrival {
	for _, p := range s.lent {
		s.free <- p
	}
	s.lent, s.arrivals = s.lent[:0], s.arrivals[:0]
	if s.isClosed() {
		return nil
	}
	for range min(len(s.filled), portableBatch) {
		p := <-s.filled
		s.lent, s.arrivals = append(s.lent, p), append(s.arrivals, p.arrival)
	}
	return s.arrivals
}

func (s *portableSocket) Send(trains []Train) (int, error) {
	if s.full.Load() {
		s.full.Store(false)
	}
	for i := range trains {
		switch err := s.sendDatagram(&trains[i]); {
		case err == nil:
		case errors.Is(err, errWouldBlock), errors.Is(err, errNoBuffers): // the BSDs give the second
			s.markFull()
			return i, ErrFull
		default:
			s.zones = zoneCache{} // the interface may have come back under another index
			return i, sendError(trains[i].Dst, explain(err))
		}
	}
	return len(trains), nil
}

func (s *portableSocket) sendDatagram(t *Train) error {
	if err := t.check(s.addr.Addr(), t.size(), s.caps.MaxSegments); err != nil {
		return err
	}
	var control []byte
	if s.packetInfo && t.Src.IsValid() && !t.Src.IsUnspecified() {
		index, err := s.zones.indexOf(t.Src)
		if err != nil {
			return err
		}
		control = s.source.controlFor(t.Src, index)
	}
	s.setTOS(t.TOS)
	data, err := t.joined(&s.scratch)
	if err != nil {
		return err
	}
	return s.writer.write(s.raw, &s.zones, data, control, t.Dst)
}

// A writer sends one datagram at a time by itself, as package net would wait for room.
type writer struct {
	data, control []byte
	dst           sendTarget
	err           error
	sendFunc      func(fd uintptr) // bound once, because a method value allocates
}

func (w *writer) write(raw syscall.RawConn, zones *zoneCache, data, control []byte, dst netip.AddrPort) error {
	index, err := zones.indexOf(dst.Addr())
	if err != nil {
		return err
	}
	if w.sendFunc == nil {
		w.sendFunc = func(fd uintptr) { w.err = w.dst.send(descriptor(fd), w.data, w.control) }
	}
	w.dst.set(dst, index)
	w.data, w.control = data, control
	closed := raw.Control(w.sendFunc)
	w.data = nil // do not keep the caller's memory alive
	return cmp.Or(closed, w.err)
}

// A sourceCache keeps the last control message, as making one allocates.
type sourceCache struct {
	src     netip.Addr
	index   uint32
	control []byte
}

func (c *sourceCache) controlFor(src netip.Addr, index uint32) []byte {
	if src != c.src || index != c.index {
		*c = sourceCache{src, index, sourceControl(src, index)}
	}
	return c.control
}

// setTOS uses the socket option, as every system frames the control message
// differently. Where it is refused, an unmarked datagram is better than none.
func (s *portableSocket) setTOS(tos byte) {
	if tos == s.tos {
		return
	}
	s.tos = tos
	if s.addr.Addr().Is6() {
		_ = ipv6.NewConn(s.conn).SetTrafficClass(int(tos))
	} else {
		_ = ipv4.NewConn(s.conn).SetTOS(int(tos))
	}
}

func network(ip netip.Addr) string {
	if ip.Is6() {
		return "udp6"
	}
	return "udp4"
}

func localAddr(conn *net.UDPConn) netip.AddrPort {
	addr := conn.LocalAddr().(*net.UDPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

// withDescriptor runs f on raw's descriptor, which cannot be closed meanwhile.
func withDescriptor(raw syscall.RawConn, f func(fd descriptor) error) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = f(descriptor(fd)) }); closed != nil {
		return closed
	}
	return err
}
