package verbena

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/auto"
)

// maxPending bounds the connections that are being set up or await Accept.
// Further dialers wait their turn.
const maxPending = 256

// A Listener accepts connections.
type Listener struct {
	cfg      *Config
	requests provider.Listener
	ready    chan *Conn
	ctx      context.Context // ends with the listener; its cause is Accept's error
	stop     context.CancelCauseFunc
	workers  sync.WaitGroup
}

// Listen listens at [HOST][:PORT], with the default options.
func Listen(address string) (*Listener, error) {
	return Config{}.Listen(address)
}

// Listen listens at [HOST][:PORT]. With no host it listens on every IPv4 and
// IPv6 address, and with port 0 it picks a free port.
func (cfg Config) Listen(address string) (*Listener, error) {
	ln, err := listen(cfg, address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	return ln, nil
}

func listen(given Config, address string) (*Listener, error) {
	cfg, err := given.withDefaults(accepting)
	if err != nil {
		return nil, err
	}
	local, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	addr, err := local.ResolveLocal(context.Background())
	if err != nil {
		return nil, err
	}
	p, err := auto.Named(string(cfg.Provider))
	if err != nil {
		return nil, err
	}
	requests, err := p.Listen(addr, cfg.options())
	if err != nil {
		return nil, err
	}
	ln := &Listener{cfg: cfg, requests: requests, ready: make(chan *Conn)}
	ln.ctx, ln.stop = context.WithCancelCause(context.Background())
	ln.workers.Go(ln.takeRequests)
	return ln, nil
}

func (ln *Listener) takeRequests() {
	pending := make(chan struct{}, maxPending)
	for {
		pending <- struct{}{}
		endpoint, err := ln.requests.Next()
		if err != nil {
			ln.stop(err)
			return
		}
		ln.workers.Go(func() {
			ln.admit(endpoint)
			<-pending
		})
	}
}

func (ln *Listener) admit(endpoint provider.Endpoint) {
	conn, err := connect(ln.ctx, ln.cfg, endpoint, accepting)
	if err != nil {
		return // the dialer's failure, not the listener's
	}
	select {
	case ln.ready <- conn:
	case <-ln.ctx.Done():
		conn.discard()
	}
}

// Accept waits for the next established connection. One that is waiting is returned
// even if ctx is done.
func (ln *Listener) Accept(ctx context.Context) (*Conn, error) {
	select {
	case conn := <-ln.ready:
		return conn, nil
	default:
	}
	select {
	case conn := <-ln.ready:
		return conn, nil
	case <-ln.ctx.Done():
		return nil, context.Cause(ln.ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Addr returns the address that the listener is bound to.
func (ln *Listener) Addr() netip.AddrPort { return ln.requests.Addr() }

// Providers returns those that the listener accepts on: soft, verbs or both.
func (ln *Listener) Providers() (providers []Provider) {
	for _, name := range ln.requests.Providers() {
		providers = append(providers, Provider(name))
	}
	return providers
}

// Close stops listening, and waits for running Setup hooks. Connections that
// Accept has returned stay open.
func (ln *Listener) Close() error {
	ln.stop(ErrClosed)
	err := ln.requests.Close()
	ln.workers.Wait()
	return err
}
