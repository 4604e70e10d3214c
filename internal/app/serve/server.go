// Package serve is the one server behind all the tools.
package serve

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/cidr"
	"github.com/verbena-rdma/verbena/internal/app/doctor/peer"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/memlimit"
)

// Options say whom a server serves, and how much.
type Options struct {
	// Allow is served as well as loopback, private and on-link addresses. With a key, every address is.
	Allow  cidr.List
	Limits Limits
	// AllowGPU lets clients of bench open this machine's GPUs.
	AllowGPU bool
	// Token, if set, lets whoever knows it order measurements of a mesh.
	Token string
	// Metrics, if set, is the TCP address at which Prometheus can fetch /metrics.
	Metrics string
	// Log, if set, gets a printable line for each client that leaves or is refused.
	// It is called from many goroutines.
	Log func(line string)
}

// A Server serves many clients at once.
type Server struct {
	cfg       verbena.Config
	key       []byte // may be nil
	listener  *verbena.Listener
	probes    *verbena.Listener // with a key: for the plain connections that its holders order; may be nil
	tcp       []tcpListener     // none if the port could not be had
	scrapers  net.Listener      // nil without metrics
	bench     bench.Server
	via       viaService
	doctor    peer.Responder
	mesh      agent.Agent
	token     string
	protocols []protocol
	admits    func(netip.Addr) error
	ledger    ledger

	// Apart, so that a flood of one kind does not hide the others.
	visits, refusals, warnings *termtext.Throttle

	clients sync.WaitGroup

	refusingTCP       atomic.Int32
	accepted, refused atomic.Uint64
}

// Listen starts to take connections at address, also on TCP. It sets cfg's Setup
// hook and queue depths, and needs its Warn. It also sets the memory limit of Go's
// collector. Serve must follow.
func Listen(cfg verbena.Config, address string, opts Options) (*Server, error) {
	startThreadsEarly()
	s := newServer(opts)
	s.ledger.ceiling = &ceiling{available: memlimit.Available, onRise: opts.Limits.tellCollector}
	s.ledger.ceiling.measure()
	if opts.Metrics != "" {
		if err := s.listenForScrapers(opts.Metrics); err != nil {
			return nil, err
		}
	}
	if err := s.listen(cfg, address); err != nil {
		if s.scrapers != nil {
			_ = s.scrapers.Close()
		}
		return nil, err
	}
	return s, nil
}

func newServer(opts Options) *Server {
	if opts.Log == nil {
		opts.Log = func(string) {}
	}
	gate := &gate{allowed: opts.Allow, findLinks: interfaceNetworks}
	s := &Server{
		admits:   gate.check,
		bench:    bench.Server{AllowGPU: opts.AllowGPU},
		token:    opts.Token,
		ledger:   ledger{limits: opts.Limits},
		visits:   termtext.NewThrottle("clients", opts.Log),
		refusals: termtext.NewThrottle("refusals", opts.Log),
	}
	s.protocols = s.rdmaProtocols()
	return s
}

func (s *Server) listen(cfg verbena.Config, address string) (err error) {
	s.warnings = termtext.NewThrottle("warnings", cfg.Warn)
	cfg.Warn, cfg.Setup = s.warnings.Print, s.setup
	cfg.SendDepth, cfg.RecvDepth = sendDepth, recvDepth
	s.key, cfg.Key = cfg.Key, nil
	s.cfg = cfg
	s.doctor.Machine, s.doctor.Device = host.Live(), cfg.Device
	s.mesh.Config, s.mesh.Machine = cfg, host.Live()
	if err := s.openVia(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = s.via.engine.Close()
		}
	}()
	if s.key != nil {
		return s.listenWithKey(address)
	}

	// Only this listener takes the TCP port, and not those that the services make from cfg.
	// If the port is taken, its warning becomes part of ours. TestTakenTCPPortSpoilsOnlyTheBaseline
	// fails if the library rewords it.
	own, alsoLost := cfg, ""
	own.ListenTCP = true
	own.Warn = func(message string) {
		if strings.HasPrefix(message, "iWARP devices cannot reach") {
			alsoLost = "iWARP devices, '--wire iwarp', "
		} else {
			cfg.Warn(message)
		}
	}
	for tries := 1; ; tries++ {
		if s.listener, err = own.Listen(address); err != nil {
			return err
		}
		s.takeProbesOn(s.listener)
		if err = s.listenTCP(); err == nil {
			return nil
		}
		if !strings.HasSuffix(address, ":0") || tries == triesForAnyPort {
			cfg.Warn(fmt.Sprintf("RDMA is served, but %s'verbena mesh' and 'verbena bench --tcp' cannot reach this server, "+
				"and 'verbena doctor peer' only by UDP: %v; free that port, or choose another with --listen", alsoLost, err))
			return nil
		}
		_ = s.listener.Close()
	}
}

// triesForAnyPort allows for a port that is free for one of UDP and TCP, and taken for the other.
const triesForAnyPort = 8

func (s *Server) takeProbesOn(ln *verbena.Listener) {
	if s.mesh.Addr = ln.Addr(); slices.Contains(ln.Providers(), verbena.ProviderVerbs) {
		s.doctor.ListensOnDevices()
	}
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() netip.AddrPort { return s.listener.Addr() }

// Providers names those that the server accepts on, as in "soft and verbs".
func (s *Server) Providers() string {
	var names []string
	for _, p := range s.listener.Providers() {
		names = append(names, string(p))
	}
	return strings.Join(names, " and ")
}

// Serve serves until ctx ends, which is not an error. Before it returns it
// disconnects every client and stops listening.
func (s *Server) Serve(ctx context.Context) error {
	serving, stop := context.WithCancel(ctx)
	for _, ln := range s.tcp {
		s.clients.Go(func() { s.startTCPClients(serving, ln) })
	}
	s.clients.Go(func() { s.startViaClients(serving) })
	if s.scrapers != nil {
		s.clients.Go(func() { s.serveMetrics(serving) })
	}
	if s.probes != nil {
		s.clients.Go(func() {
			defer s.probes.Close()
			_ = startClients(serving, s.probes)
		})
	}
	err := startClients(serving, s.listener)
	stop()
	_ = s.listener.Close()
	s.closeTCP()
	s.clients.Wait()
	s.visits.Flush()
	s.refusals.Flush()
	s.warnings.Flush()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func startClients(ctx context.Context, ln *verbena.Listener) error {
	for {
		conn, err := ln.Accept(ctx)
		if err != nil {
			return err
		}
		conn.Value().(*client).start <- ctx
	}
}
