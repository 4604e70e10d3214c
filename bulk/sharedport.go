package bulk

import (
	"net/netip"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/bulkport"
)

func init() {
	bulkport.Listen = func(engine any, addr func() netip.AddrPort) (any, bulkport.Port, error) {
		port := &sharedPort{addr: addr, conns: make(chan conn), closed: make(chan struct{})}
		ln, err := engine.(*Engine).listen(func(setup func(conn) error) (acceptor, error) {
			port.setup = setup
			return port, nil
		})
		return ln, port, err
	}
}

// A sharedPort is an acceptor whose connections come from another protocol's listener.
type sharedPort struct {
	addr   func() netip.AddrPort
	setup  func(conn) error
	conns  chan conn
	closed chan struct{}
}

func (p *sharedPort) Setup(inner *verbena.Conn) (handOver func(), err error) {
	c := &sharedConn{Conn: inner, regions: make(map[*verbena.Region]*verbena.Region)}
	return func() {
		select {
		case p.conns <- c:
		case <-p.closed:
			discard(c)
		}
	}, p.setup(c)
}

func (p *sharedPort) accept() (conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, verbena.ErrClosed
	}
}

func (p *sharedPort) Addr() netip.AddrPort { return p.addr() }

func (p *sharedPort) Close() error {
	close(p.closed)
	return nil
}

// A sharedConn has a protection domain of its own, in which it registers each region that its peer
// asks for. So one client of a server cannot reach another's memory by guessing a key.
type sharedConn struct {
	*verbena.Conn
	value   any
	regions map[*verbena.Region]*verbena.Region // by the engine's; the peer's lock guards it
}

func (c *sharedConn) SetValue(v any) { c.value = v }
func (c *sharedConn) Value() any     { return c.value }

func (c *sharedConn) Remote(r *verbena.Region) (verbena.Remote, error) {
	if c.regions[r] == nil {
		own, err := c.Register(r.Bytes(), r.Access())
		if err != nil {
			return verbena.Remote{}, err
		}
		c.regions[r] = own
	}
	return c.Conn.Remote(c.regions[r])
}

func (c *sharedConn) revoke(r *verbena.Region) {
	if own := c.regions[r]; own != nil {
		_ = own.Close() // no operation of this end uses it
		delete(c.regions, r)
	}
}
