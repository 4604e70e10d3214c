package channel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena-rdma/verbena"
)

// receives leaves no message without a buffer, as iWARP cannot wait for one.
const receives = maxMessages

// A connCarrier is one RDMA connection.
type connCarrier struct {
	conn       *verbena.Conn
	inbox, out *verbena.Region
	theirs     verbena.Remote
	written    chan<- struct{}
	message    []byte
}

// configure returns cfg as a channel needs it, with greet in its Setup hook.
func configure(cfg verbena.Config, greet func(*Channel, *verbena.Conn) error) verbena.Config {
	cfg.SendDepth, cfg.RecvDepth, cfg.MaxMessage = slots, receives, messageSize
	cfg.Domain, cfg.Queue = nil, nil
	cfg.Setup = func(conn *verbena.Conn) error {
		k := &connCarrier{conn: conn}
		if err := greet(newChannel(k), conn); err != nil {
			return err
		}
		return k.postReceives()
	}
	return cfg
}

// Dial connects to the listener of [Listen]. Once it returns, ctx no longer matters.
func Dial(ctx context.Context, cfg verbena.Config, address string, opts Options) (*Channel, error) {
	var c *Channel // of the last address that was tried
	g := newGreeter(opts)
	conn, err := configure(cfg, func(attempt *Channel, conn *verbena.Conn) error {
		c = attempt
		return conn.SetPrivateData(g.signedHello())
	}).Dial(ctx, address)
	if rejected, ok := errors.AsType[*verbena.RejectedError](err); ok && rejected.Reason == ErrWrongKey.Error() {
		return nil, fmt.Errorf("dial %s: %w", address, ErrWrongKey)
	} else if err != nil {
		return nil, err
	}
	if err := c.join(ctx, g, conn.Info().PrivateData); err != nil {
		c.drop()
		return nil, fmt.Errorf("dial %s: %w", conn.Info().RemoteAddr, err)
	}
	return c, nil
}

// Listen listens at [HOST][:PORT]. It tells cfg.Warn of the first stranger.
// It takes the TCP port of that number too, so that a firewall can let iWARP in.
func Listen(cfg verbena.Config, address string, opts Options) (*Listener, error) {
	cfg.ListenTCP = true
	l := newListener(cfg, opts)
	ln, err := configure(cfg, l.greetDialer).Listen(address)
	if err != nil {
		return nil, err
	}
	l.port = connPort{ln}
	return l, nil
}

// greetDialer takes the hello from the private data, so that a stranger gets no connection.
func (l *Listener) greetDialer(c *Channel, conn *verbena.Conn) error {
	hello, err := c.answerHello(l.opts, conn.Info().PrivateData)
	if err != nil {
		l.stranger(conn.Info().RemoteAddr, err)
		if errors.Is(err, errNoHello) {
			return &verbena.RejectedError{Reason: "this port awaits one transfer by verbena cp or verbena pipe"}
		}
		return &verbena.RejectedError{Reason: err.Error()}
	}
	conn.SetValue(c)
	return conn.SetPrivateData(hello)
}

type connPort struct{ ln *verbena.Listener }

func (p connPort) addr() netip.AddrPort { return p.ln.Addr() }
func (p connPort) close() error         { return p.ln.Close() }

func (p connPort) accept(ctx context.Context) (*Channel, error) {
	conn, err := p.ln.Accept(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Value().(*Channel), nil
}

func (k *connCarrier) postReceives() (err error) {
	if k.inbox, err = k.conn.Alloc(receives*messageSize, verbena.LocalOnly); err != nil {
		return err
	}
	for id := range uint64(receives) {
		if err := k.postReceive(id); err != nil {
			return err
		}
	}
	return nil
}

func (k *connCarrier) inboxSlot(id uint64) verbena.Slice {
	return k.inbox.Slice(int(id)*messageSize, messageSize)
}

func (k *connCarrier) postReceive(id uint64) error {
	_, err := k.conn.Post([]verbena.Op{{Kind: verbena.OpRecv, ID: id, Local: k.inboxSlot(id)}})
	return err
}

func (k *connCarrier) openRings(written chan<- struct{}) (out, in, address []byte, err error) {
	k.written = written
	if k.out, err = k.conn.Alloc(ringSize, verbena.LocalOnly); err != nil {
		return nil, nil, nil, err
	}
	ring, err := k.conn.Alloc(ringSize, verbena.RemoteWrite)
	if err != nil {
		return nil, nil, nil, err
	}
	remote, err := k.conn.Remote(ring)
	if err != nil {
		return nil, nil, nil, err
	}
	address, err = remote.MarshalBinary()
	return k.out.Bytes(), ring.Bytes(), address, err
}

func (k *connCarrier) aim(address []byte) error {
	if k.theirs.UnmarshalBinary(address) != nil || k.theirs.Len != ringSize {
		return errOutOfTurn
	}
	return nil
}

func (k *connCarrier) sendRecord(ctx context.Context, offset, size int, message []byte) error {
	write := verbena.Op{Kind: verbena.OpWrite, Local: k.out.Slice(offset, size), Remote: k.theirs.Slice(offset, size)}
	if _, err := k.conn.Post([]verbena.Op{write}); err != nil {
		return err
	}
	return k.conn.Send(ctx, message)
}

func (k *connCarrier) send(ctx context.Context, message []byte) error {
	return k.conn.Send(ctx, message)
}

func (k *connCarrier) receive(ctx context.Context) ([]byte, error) {
	for {
		var done [1]verbena.Completion
		if _, err := k.conn.Wait(ctx, done[:]); err != nil {
			return nil, err
		}
		switch d := done[0]; {
		case d.Err != nil: // Wait returns it too, after any message that did arrive
		case d.Kind == verbena.OpWrite:
			k.written <- struct{}{}
		case d.Kind != verbena.OpRecv:
			return nil, errOutOfTurn
		default:
			k.message = append(k.message[:0], k.inboxSlot(d.ID).Bytes()[:d.Len]...)
			_ = k.postReceive(d.ID) // it fails only on an ended connection
			return k.message, nil
		}
	}
}

func (k *connCarrier) ended() bool        { return k.conn.Err() != nil }
func (k *connCarrier) close()             { _ = k.conn.Close() } // what matters is confirmed by the peer itself
func (k *connCarrier) abort()             { k.conn.Abort() }
func (k *connCarrier) info() verbena.Info { return k.conn.Info() }
