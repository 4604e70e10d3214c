package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/secure"
)

// maxRuns bounds the leaders that a server obeys at once. Each has one order in hand.
const maxRuns = 4

// An Agent is this machine, for any number of runs.
type Agent struct {
	// Config's Provider and Device limit the ports. Its Wire, Tap and Warn also apply.
	Config  verbena.Config
	Machine host.Machine
	// Addr is where to listen; the zero value means everywhere. A port number is that
	// of a soft listener which passes connections on to Accept.
	Addr netip.AddrPort

	leaders atomic.Int32
	runs    sync.Map // *run by Ticket
}

// A run is what an agent holds for one leader.
type run struct {
	*Agent
	timeout   time.Duration
	inventory Inventory
	ctx       context.Context // ends with the run
	workers   sync.WaitGroup
	visitors  atomic.Int32
}

// AcceptTCP prepares to obey a leader whose connection starts with [LeaderMagic].
// After an error, call [Refuse].
func (a *Agent) AcceptTCP(ctx context.Context, socket net.Conn, token string) (run func() error, err error) {
	if _, keyed := socket.(*secure.Conn); token == "" && !keyed {
		return nil, errors.New("this server takes no orders to load other hosts; start it with --token or --key-file, and give mesh the same")
	}
	return func() error {
		var admitted bool
		control, err := Answer(socket, token, func(Hello) error {
			if admitted = a.leaders.Add(1) <= maxRuns; !admitted {
				a.leaders.Add(-1)
				return fmt.Errorf("the server is at its limit of %d meshes at once; try later", maxRuns)
			}
			return nil
		})
		if admitted {
			defer a.leaders.Add(-1)
		}
		if err != nil {
			return err
		}
		_, err = a.Obey(ctx, control, control.timeout)
		return err
	}, nil
}

// Obey carries out a leader's orders until it is dismissed, and closes the control connection.
// Even with an error, it returns the selection if the leader sent one.
func (a *Agent) Obey(ctx context.Context, control *ControlConn, timeout time.Duration) (Selection, error) {
	defer control.Close()
	first, err := control.receive(ctx)
	switch {
	case err != nil || first.Done:
		return Selection{}, err
	case first.Open == nil:
		return Selection{}, errProtocol
	}

	r := &run{Agent: a, timeout: timeout}
	defer r.workers.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(control.ctx, stop)()
	r.ctx = running

	rand.Read(r.inventory.Ticket[:])
	a.runs.Store(r.inventory.Ticket, r)
	defer a.runs.Delete(r.inventory.Ticket)
	r.openPorts(*first.Open)
	control.send(message{Inventory: &r.inventory})
	for {
		switch m, err := control.receive(ctx); {
		case err != nil || m.Done:
			return *first.Open, err
		case m.Order == nil:
			return *first.Open, errProtocol
		default:
			control.send(message{Outcome: new(r.carryOut(m.Order))})
		}
	}
}

func (r *run) carryOut(o *Order) Outcome {
	if err := o.check(); err != nil {
		return Outcome{Err: brief(err)}
	}
	if !slices.ContainsFunc(r.inventory.Ports, func(p Port) bool { return p.Name == o.Port && p.Service != 0 }) {
		return Outcome{Err: brief(fmt.Errorf("this node offers no port %q", o.Port))}
	}
	outcome, err := measure(r.ctx, r.config(o.Port, o.Wire), o)
	if err != nil {
		return Outcome{Err: brief(err)}
	}
	return outcome
}

// config never leaves the provider to auto, so that a port cannot fall back unseen.
func (r *run) config(port string, wire verbena.Wire) verbena.Config {
	cfg := verbena.Config{PeerTimeout: r.timeout, Warn: r.Config.Warn}
	if port != Soft {
		cfg.Provider, cfg.Device = verbena.ProviderVerbs, port
		return cfg
	}
	cfg.Provider, cfg.Wire, cfg.Tap = verbena.ProviderSoft, r.wireFor(wire), r.Config.Tap
	cfg.NoRoCE = cfg.Wire == verbena.WireAuto // UDP 4791 may be rxe's, or another rank's
	return cfg
}
