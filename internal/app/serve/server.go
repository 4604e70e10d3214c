// Package serve is the one server behind all the tools.
package serve

import (
	"context"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena"
)

// Options say whom a server serves, and how much.
type Options struct {
	// Allow is served as well as loopback, private and on-link addresses.
	Allow  Networks
	Limits Limits
	// Log, if set, gets a printable line for each client that leaves or is refused.
	// It is called from many goroutines.
	Log func(line string)
}

// A Server serves many clients at once.
type Server struct {
	listener  *verbena.Listener
	protocols []protocol
	admits    func(netip.Addr) error
	ledger    ledger

	// Apart, so that a flood of one kind does not hide the others.
	visits, refusals, warnings *throttle

	starts  sync.Map // for each *verbena.Conn that is not up yet, a channel for its context
	clients sync.WaitGroup
}

// Listen starts to take connections at address. It sets cfg's Setup hook and
// queue depths, and needs its Warn. Serve must follow.
func Listen(cfg verbena.Config, address string, opts Options) (*Server, error) {
	s := newServer(opts)
	if err := s.listen(cfg, address); err != nil {
		return nil, err
	}
	return s, nil
}

func newServer(opts Options) *Server {
	if opts.Log == nil {
		opts.Log = func(string) {}
	}
	gate := &gate{allowed: opts.Allow, findLinks: interfaceNetworks}
	return &Server{
		protocols: protocols,
		admits:    gate.check,
		ledger:    ledger{limits: opts.Limits},
		visits:    newThrottle("clients", opts.Log),
		refusals:  newThrottle("refusals", opts.Log),
	}
}

func (s *Server) listen(cfg verbena.Config, address string) (err error) {
	s.warnings = newThrottle("warnings", cfg.Warn)
	cfg.Warn, cfg.Setup = s.warnings.print, s.setup
	cfg.SendDepth, cfg.RecvDepth = sendDepth, recvDepth
	s.listener, err = cfg.Listen(address)
	return err
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() netip.AddrPort { return s.listener.Addr() }

// Serve serves until ctx ends, which is not an error. Before it returns it
// disconnects every client and stops listening.
func (s *Server) Serve(ctx context.Context) error {
	serving, stop := context.WithCancel(ctx)
	err := s.startClients(serving)
	stop()
	_ = s.listener.Close()
	s.clients.Wait()
	s.visits.flush()
	s.refusals.flush()
	s.warnings.flush()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *Server) startClients(ctx context.Context) error {
	for {
		conn, err := s.listener.Accept(ctx)
		if err != nil {
			return err
		}
		// With no entry, the connection has ended already and attend has closed it.
		if start, ok := s.starts.Load(conn); ok {
			start.(chan context.Context) <- ctx
		}
	}
}
