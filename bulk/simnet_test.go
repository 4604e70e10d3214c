package bulk

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
)

// A simNet is two machines and the cables between them, in virtual time. Cable i joins
// 10.0.i.1 to 10.0.i.2, and only the second machine listens.
type simNet struct {
	cables []*cable
	// iwarpCard makes writes and sends complete before they have arrived, and a message that
	// finds no receive fatal.
	iwarpCard bool
	// oneSubnet puts all the NICs in 10.0.0.0/16. A dial with no local address then leaves by the
	// cable that is routed, where only that cable's far end answers.
	oneSubnet bool

	mu       sync.Mutex
	routed   int
	listener *simListener
	faults   []string
	// paused, unless nil, keeps the second machine's program from its completions. Its card goes on.
	paused chan struct{}
}

// A cable that is stalled keeps what it is given, as TCP does, and delivers it late.
type cable struct {
	delay     time.Duration
	bytesPerS float64
	burst     time.Duration // how much idle time it makes up for, as a token bucket does

	// These are guarded by simNet.mu.
	healed   chan struct{} // nil while it works
	freeAt   [2]time.Time
	conns    []*simConn
	longest  int  // the longest message that it carries; zero for any
	noMemory bool // the second machine's device refuses every region
}

func newSimNet(gbps ...float64) *simNet {
	n := new(simNet)
	for _, rate := range gbps {
		n.cables = append(n.cables, &cable{delay: 100 * time.Microsecond, bytesPerS: rate * 1e9 / 8})
	}
	return n
}

func (n *simNet) stall(i int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c := n.cables[i]; c.healed == nil {
		c.healed = make(chan struct{})
	}
}

func (n *simNet) heal(i int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c := n.cables[i]; c.healed != nil {
		close(c.healed)
		c.healed = nil
	}
}

func (n *simNet) pause(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	paused := make(chan struct{})
	n.paused = paused
	time.AfterFunc(d, func() { close(paused) })
}

// reset fails one machine's ends of a cable's connections. What they have sent stays on its way.
func (n *simNet) reset(i, machine int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.cables[i].conns {
		if c.machine == machine {
			c.end(verbena.ErrTimeout)
		}
	}
}

// cross waits until something that is sent now has reached the other end.
func (n *simNet) cross(ctx context.Context, c *cable, at time.Time) error {
	time.Sleep(time.Until(at))
	for {
		n.mu.Lock()
		healed := c.healed
		n.mu.Unlock()
		if healed == nil {
			return nil
		}
		select {
		case <-healed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func simAddr(cable, machine int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 0, byte(cable), byte(1 + machine)})
}

// A simMachine is the network as one machine has it.
type simMachine struct {
	*simNet
	number int
}

func (m simMachine) nics() (nics []nic) {
	bits := 24
	if m.oneSubnet {
		bits = 16
	}
	for i := range m.cables {
		nics = append(nics, nic{addrs: []netip.Prefix{netip.PrefixFrom(simAddr(i, m.number), bits)}})
	}
	return nics
}

type simListener struct {
	net    *simNet
	cfg    verbena.Config
	setup  func(conn) error
	conns  chan *simConn
	closed chan struct{}
}

func (m simMachine) listen(cfg verbena.Config, _ string, setup func(conn) error) (acceptor, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listener = &simListener{m.simNet, cfg, setup, make(chan *simConn), make(chan struct{})}
	return m.listener, nil
}

func (*simListener) Addr() netip.AddrPort {
	return netip.AddrPortFrom(netip.IPv6Unspecified(), verbena.DefaultPort)
}

func (ln *simListener) accept() (conn, error) {
	select {
	case c := <-ln.conns:
		return c, nil
	case <-ln.closed:
		return nil, verbena.ErrClosed
	}
}

func (ln *simListener) Close() error {
	ln.net.mu.Lock()
	defer ln.net.mu.Unlock()
	if close(ln.closed); ln.net.listener == ln {
		ln.net.listener = nil
	}
	return nil
}

func (m simMachine) dial(ctx context.Context, cfg verbena.Config, address string, setup func(conn) error) (_ conn, err error) {
	i := int(netip.MustParseAddrPort(address).Addr().As4()[2])
	wire := m.cables[i]
	near := m.newConn(i, 0, cfg)
	defer func() {
		if err != nil {
			near.Abort()
		}
	}()
	if err := setup(near); err != nil {
		return nil, err
	}
	if err := m.cross(ctx, wire, time.Now().Add(wire.delay)); err != nil {
		return nil, err
	}
	m.mu.Lock()
	ln, astray := m.listener, m.oneSubnet && !cfg.LocalAddr.IsValid() && m.routed != i
	m.mu.Unlock()
	if astray {
		return nil, verbena.ErrTimeout
	}
	if ln == nil {
		return nil, verbena.ErrRefused
	}
	far := m.newConn(i, 1, ln.cfg)
	far.info.PrivateData = near.privateData
	if err := ln.setup(far); err != nil {
		far.Abort()
		return nil, err
	}
	m.mu.Lock()
	near.other, far.other, near.info.PrivateData = far, near, far.privateData
	wire.conns = append(wire.conns, near, far)
	m.mu.Unlock()
	select {
	case ln.conns <- far:
	case <-ln.closed:
		far.Abort()
	}
	return near, m.cross(ctx, wire, time.Now().Add(wire.delay))
}

func (n *simNet) newConn(i, machine int, cfg verbena.Config) *simConn {
	port := func(machine int) netip.AddrPort { return netip.AddrPortFrom(simAddr(i, machine), verbena.DefaultPort) }
	return &simConn{
		net: n, cable: n.cables[i], machine: machine, cfg: cfg, done: make(chan struct{}), signal: make(chan struct{}, 1),
		info: verbena.Info{Provider: verbena.ProviderSoft, LocalAddr: port(machine), RemoteAddr: port(1 - machine), ConfirmsDelivery: !n.iwarpCard},
	}
}

// A simConn is one end of a reliable connection. All of it is guarded by simNet.mu.
type simConn struct {
	net         *simNet
	cable       *cable
	machine     int
	cfg         verbena.Config
	info        verbena.Info
	privateData []byte
	value       any
	other       *simConn

	err         error
	done        chan struct{}
	signal      chan struct{}
	keys        []*verbena.Region
	receives    []verbena.Op
	sends       []*simSend
	completions []verbena.Completion
	packets     []packet // on their way to the other end
}

type simSend struct {
	kind     verbena.Kind
	finished bool
}

type packet struct {
	at     time.Time
	arrive func()
}

func (c *simConn) Info() verbena.Info               { return c.info }
func (c *simConn) SetPrivateData(data []byte) error { c.privateData = data; return nil }
func (c *simConn) SetValue(v any)                   { c.value = v }
func (c *simConn) Value() any                       { return c.value }
func (c *simConn) Done() <-chan struct{}            { return c.done }
func (c *simConn) Close() error                     { c.Abort(); return nil }

func (c *simConn) Alloc(size int, access verbena.Access) (*verbena.Region, error) {
	return c.cfg.Domain.Alloc(size, access)
}

func (c *simConn) Remote(r *verbena.Region) (verbena.Remote, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if c.cable.noMemory {
		return verbena.Remote{}, errors.New("no locked memory")
	}
	c.keys = append(c.keys, r)
	return verbena.Remote{Key: uint32(len(c.keys) - 1), Len: uint64(r.Len())}, nil
}

func (c *simConn) Err() error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	return c.err
}

func (c *simConn) Abort() {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if c.err == nil && c.other != nil {
		c.transmit(0, func() { c.other.end(io.ErrUnexpectedEOF) })
	}
	c.end(verbena.ErrClosed)
}

func (c *simConn) end(cause error) {
	if c.err == nil {
		c.err = cause
		close(c.done)
	}
}

// transmit runs arrive at the other end, unless that has ended by then.
func (c *simConn) transmit(size int, arrive func()) {
	free := &c.cable.freeAt[c.machine]
	if earliest := time.Now().Add(-c.cable.burst); free.Before(earliest) {
		*free = earliest
	}
	*free = free.Add(time.Duration(float64(size+64) / c.cable.bytesPerS * float64(time.Second)))
	if c.packets = append(c.packets, packet{free.Add(c.cable.delay), arrive}); len(c.packets) > 1 {
		return
	}
	go func() {
		c.net.mu.Lock()
		defer c.net.mu.Unlock()
		for ; len(c.packets) > 0; c.packets = c.packets[1:] {
			p := c.packets[0]
			c.net.mu.Unlock()
			_ = c.net.cross(context.Background(), c.cable, p.at)
			if c.net.mu.Lock(); c.other.err == nil {
				p.arrive()
			}
		}
	}()
}

func (c *simConn) Post(ops []verbena.Op) (int, error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	if c.err != nil {
		return 0, c.err
	}
	for _, op := range ops {
		if op.Kind == verbena.OpRecv {
			c.receives = append(c.receives, op)
		} else {
			c.start(op)
		}
	}
	if len(c.sends) > c.cfg.SendDepth {
		c.net.faults = append(c.net.faults, "a send queue overflowed")
	}
	return len(ops), nil
}

func (c *simConn) start(op verbena.Op) {
	s, far := &simSend{kind: op.Kind}, c.other
	c.sends = append(c.sends, s)
	remote := func() []byte { return far.keys[op.Remote.Key].Bytes()[op.Remote.Addr:][:op.Local.Len()] }
	if op.Kind == verbena.OpRead {
		c.transmit(0, func() {
			data := bytes.Clone(remote())
			far.transmit(len(data), func() { copy(op.Local.Bytes(), data); c.finish(s) })
		})
		return
	}
	data := bytes.Clone(op.Local.Bytes())
	if c.cable.longest != 0 && len(data) > c.cable.longest {
		return
	}
	c.transmit(len(data), func() {
		switch {
		case op.Kind == verbena.OpWrite:
			copy(remote(), data)
		case len(far.receives) == 0:
			c.net.faults = append(c.net.faults, "a message found no receive")
		default:
			r := far.receives[0]
			far.receives = far.receives[1:]
			far.report(verbena.Completion{Kind: verbena.OpRecv, ID: r.ID, Len: copy(r.Local.Bytes(), data)})
		}
		far.transmit(0, func() { c.finish(s) })
	})
	if c.net.iwarpCard {
		c.finish(s)
	}
}

func (c *simConn) finish(s *simSend) {
	for s.finished = true; len(c.sends) > 0 && c.sends[0].finished; c.sends = c.sends[1:] {
		c.report(verbena.Completion{Kind: c.sends[0].kind})
	}
}

func (c *simConn) report(done verbena.Completion) {
	c.completions = append(c.completions, done)
	signal(c.signal)
}

func (c *simConn) Wait(ctx context.Context, done []verbena.Completion) (int, error) {
	for {
		c.net.mu.Lock()
		n, err, paused := copy(done, c.completions), c.err, c.net.paused
		c.completions = c.completions[n:]
		c.net.mu.Unlock()
		if paused != nil && c.machine == 1 {
			<-paused
		}
		if n > 0 {
			return n, nil
		}
		if err != nil {
			return 0, err
		}
		select {
		case <-c.signal:
		case <-c.done:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}
