package bulk

import (
	"context"
	"net"
	"net/netip"

	"github.com/verbena-rdma/verbena"
)

// A network makes connections. Tests have one that is simulated.
type network interface {
	dial(ctx context.Context, cfg verbena.Config, address string, setup func(conn) error) (conn, error)
	listen(cfg verbena.Config, address string, setup func(conn) error) (acceptor, error)
	nics() []nic
}

// A conn is the part of a [verbena.Conn] that a lane needs.
type conn interface {
	Info() verbena.Info
	SetPrivateData(data []byte) error
	SetValue(v any)
	Value() any
	Alloc(size int, access verbena.Access) (*verbena.Region, error)
	Remote(r *verbena.Region) (verbena.Remote, error)
	Post(ops []verbena.Op) (int, error)
	Wait(ctx context.Context, done []verbena.Completion) (int, error)
	Done() <-chan struct{}
	Err() error
	Abort()
	Close() error
}

type acceptor interface {
	accept() (conn, error)
	Addr() netip.AddrPort
	Close() error
}

type system struct{}

func (system) dial(ctx context.Context, cfg verbena.Config, address string, setup func(conn) error) (conn, error) {
	cfg.Setup = func(c *verbena.Conn) error { return setup(c) }
	return cfg.Dial(ctx, address)
}

func (system) listen(cfg verbena.Config, address string, setup func(conn) error) (acceptor, error) {
	cfg.Setup = func(c *verbena.Conn) error { return setup(c) }
	ln, err := cfg.Listen(address)
	return systemListener{ln}, err
}

type systemListener struct{ *verbena.Listener }

func (ln systemListener) accept() (conn, error) { return ln.Accept(context.Background()) }

func (system) nics() (nics []nic) {
	interfaces, _ := net.Interfaces() // with none, there is only the link that was dialed
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 {
			continue
		}
		n := nic{private: i.Flags&(net.FlagLoopback|net.FlagPointToPoint) != 0}
		addrs, _ := i.Addrs()
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				n.addrs = append(n.addrs, prefix)
			}
		}
		nics = append(nics, n)
	}
	return nics
}

// discard closes c at once.
func discard(c conn) {
	c.Abort()
	_ = c.Close()
}
