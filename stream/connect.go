package stream

import (
	"context"
	"fmt"
	"net"

	"github.com/verbena-rdma/verbena"
)

// Dial connects to a listener at HOST[:PORT], with the default options.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	return Config{}.Dial(ctx, address)
}

// Dial connects to a listener at HOST[:PORT], and returns a [*Conn]. Once it
// returns, ctx no longer matters.
func (cfg Config) Dial(ctx context.Context, address string) (net.Conn, error) {
	options, err := cfg.rdma(func(rdma *verbena.Conn) error { return cfg.prepare(rdma, true) })
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", address, err)
	}
	rdma, err := options.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c, err := start(rdma, true)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", address, err)
	}
	return c, nil
}

// Listen listens at [HOST][:PORT], with the default options.
func Listen(address string) (net.Listener, error) {
	return Config{}.Listen(address)
}

// Listen listens at [HOST][:PORT], as [verbena.Config.Listen] does. What it
// accepts is a [*Conn], and its address is a [*net.TCPAddr].
func (cfg Config) Listen(address string) (net.Listener, error) {
	options, err := cfg.rdma(cfg.prepareToAccept)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	ln, err := options.Listen(address)
	if err != nil {
		return nil, err
	}
	return listener{ln}, nil
}

// prepareToAccept looks at the dialer before it spends any memory on it.
func (cfg Config) prepareToAccept(rdma *verbena.Conn) error {
	if _, err := parseHello(rdma.Info().PrivateData); err != nil {
		return &verbena.RejectedError{Reason: "this port takes rsockets streams, and the request had " + err.Error()}
	}
	return cfg.prepare(rdma, false)
}

// prepare makes a stream's memory and receives, and leaves the stream with rdma.
func (cfg Config) prepare(rdma *verbena.Conn, dialing bool) error {
	info := rdma.Info()
	c := newConn(rdma)
	in, out, err := c.buffers.register(rdma, cfg.bufferOn(info.Provider))
	if err != nil {
		return err
	}
	ours := hello{tableOrder: tableOrder, credits: credits, readable: true}
	if ours.firstPiece, err = c.in.allocate(rdma, in); err != nil {
		return err
	}
	if ours.table, err = c.out.allocate(rdma, out); err != nil {
		return err
	}
	first := receives[:]
	// A dialer on soft has yet to learn whether its peer is an iWARP device.
	if !info.Immediates || dialing && info.Provider == verbena.ProviderSoft {
		if c.sender, err = newSender(rdma); err != nil {
			return err
		}
		first = c.sender.convert(first)
	}
	if _, err := rdma.Post(first); err != nil {
		return err
	}
	rdma.SetValue(c)
	return rdma.SetPrivateData(ours.marshal())
}

// start makes a prepared stream usable, now that its connection is up.
func start(rdma *verbena.Conn, dialing bool) (*Conn, error) {
	info := rdma.Info()
	theirs, err := parseHello(info.PrivateData)
	if err != nil {
		_ = rdma.Close()
		return nil, fmt.Errorf("%w: what listens there is not a stream, as its answer had %w; check the port",
			verbena.ErrProtocol, err)
	}
	c, _ := rdma.Value().(*Conn)
	if !info.ConfirmsDelivery && info.Reads {
		c.proof = c.sender.newProof(theirs)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.local, c.remote = net.TCPAddrFromAddrPort(info.LocalAddr), net.TCPAddrFromAddrPort(info.RemoteAddr)
	c.in.meet(theirs)
	c.out.meet(theirs)
	if info.Immediates {
		c.sender = nil
	} else {
		c.out.depth = dataDepthBySend
	}
	if !info.Immediates && !dialing && info.Provider == verbena.ProviderVerbs {
		c.awaitDialer()
	}
	c.grant()
	c.callers.TakeOverLater()
	return c, nil
}

type listener struct{ rdma *verbena.Listener }

func (ln listener) Accept() (net.Conn, error) {
	rdma, err := ln.rdma.Accept(context.Background())
	if err != nil {
		return nil, &net.OpError{Op: "accept", Net: network, Addr: ln.Addr(), Err: err}
	}
	c, err := start(rdma, false) // cannot fail: the hook has seen the same greeting
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (ln listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(ln.rdma.Addr()) }
func (ln listener) Close() error   { return ln.rdma.Close() }
