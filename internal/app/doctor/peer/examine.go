package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/softwire"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/hostport"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// DefaultTimeout is longer than the 3 s in which Linux gives up on ARP.
const DefaultTimeout = 5 * time.Second

// Diagnose examines the way from machine to the server at HOST[:PORT], for
// connections made with cfg. It returns findings with causes before their effects.
// cfg's Key protects the session, and not its probes, which are there to test the fabric.
// An error means a wrong address, or that ctx ended.
func Diagnose(ctx context.Context, cfg verbena.Config, machine host.Machine, address string) ([]finding.Finding, error) {
	server, err := hostport.Parse(address, verbena.DefaultPort)
	if err == nil && (server.Host == "" || server.Port == 0) {
		err = errors.New("the server needs a host, and a port other than 0")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", verbena.ErrInvalid, err)
	}
	cfg.PeerTimeout = cmp.Or(cfg.PeerTimeout, DefaultTimeout)
	x := &examination{cfg: cfg, machine: machine}
	x.key, x.cfg.Key = cfg.Key, nil
	x.name, x.wire, x.named, x.here.System = server.Host, cmp.Or(cfg.Wire, verbena.WireAuto), cfg.Device != "", runtime.GOOS
	if err := cmp.Or(x.run(ctx, server), ctx.Err()); err != nil {
		return nil, err
	}
	return judge(&x.observation), nil
}

// An examination makes an observation.
type examination struct {
	observation
	cfg     verbena.Config // of the round trips
	machine host.Machine
}

// firstRoute returns the way to the first of addrs that has one.
func firstRoute(addrs []netip.AddrPort) (path udp.Path, err error) {
	for _, addr := range addrs {
		if path, err = udp.Route(addr.Addr()); err == nil {
			break
		}
	}
	return path, err
}

func (x *examination) run(ctx context.Context, address hostport.Address) error {
	addrs, err := address.Resolve(ctx, netip.Addr{})
	if err != nil {
		x.lookUpErr = cmp.Or(errors.Unwrap(err), err) // without its advice, which the finding has
		return nil
	}
	path, err := firstRoute(addrs)
	switch {
	case errors.Is(err, udp.ErrUnreachable):
		x.routeErr = err
		return nil
	case err != nil:
		return fmt.Errorf("%w: %w", verbena.ErrInvalid, err)
	case path.Remote.IsMulticast():
		return fmt.Errorf("%w: a multicast address cannot be examined", verbena.ErrInvalid)
	}
	x.local, x.remote = path.Local, netip.AddrPortFrom(path.Remote, address.Port)

	x.describeHere() // before the server waits for us, as GID tables can take seconds
	c := x.connect(ctx)
	if x.local != path.Local || x.remote.Addr() != path.Remote { // another of the name's addresses answered
		x.describeHere()
	}
	if c != nil {
		defer c.Close()
		if err := x.converse(ctx, &server{c, x.cfg.PeerTimeout}); err != nil {
			return err
		}
	}
	// A server with a key takes only the round trips of a session.
	if x.trips[asConfigured] == nil && x.key == nil && x.contact.refusal == "" && !x.contact.unreachable() {
		x.trips[asConfigured] = x.roundTrip(ctx, x.cfg, nil)
	}
	return nil
}

func (x *examination) describeHere() {
	x.here = ownEnd(x.local, x.remote.Addr())
	x.here.Ports = readPorts(x.machine, x.local, x.cfg.Device)
	auto := x.cfg.Provider != verbena.ProviderSoft && !softwire.RulesOutDevices(x.wire)
	x.here.Verbs = x.cfg.Provider == verbena.ProviderVerbs || x.named || auto && x.here.onPath() != nil
}

// converse holds a session. It returns an error only if this machine fails it.
func (x *examination) converse(ctx context.Context, s *server) error {
	socket, err := openSocket(netip.AddrPortFrom(x.local, 0))
	if err != nil {
		return err
	}
	defer socket.close()
	x.directFrom = socket.Addr().Port()
	x.welcome, err = s.greet(ctx, hello{Version: version, Dialed: x.remote, Port: x.directFrom, HasDevice: len(x.here.Ports) > 0})
	if err != nil {
		x.contact.noteGreeting(err)
		return nil
	}
	before := readErrors(x.machine, x.here)
	if x.sessionErr = x.probe(ctx, socket, s); x.sessionErr != nil {
		return nil
	}

	x.trips[asConfigured] = x.roundTrip(ctx, x.cfg, tripData(x.welcome.Token, asConfigured))
	// Between soft ends another wire wins the race, and would leave the device untried.
	if there := x.there(); x.wants(roce) && x.wants(direct) && !x.here.Verbs && x.here.Hears[roce] && there.takesRoCE() && there.Verbs {
		cfg := x.cfg
		cfg.Wire = verbena.WireRoCE
		x.trips[toDevice] = x.roundTrip(ctx, cfg, tripData(x.welcome.Token, toDevice))
	}
	x.tryWires(ctx)
	x.errorsHere = readErrors(x.machine, x.here).since(before)
	x.review, x.sessionErr = s.review(ctx)
	return nil
}

// probe tries each way that can be heard. It leaves UDP 4791 free for the round trips.
func (x *examination) probe(ctx context.Context, socket *ownSocket, s *server) error {
	ours := &site{token: x.welcome.Token, local: x.local, remote: x.remote}
	defer ours.close()
	ours.stations[direct] = socket.station(ours.token)
	if x.wants(roce) && !x.here.takesRoCE() {
		addr := netip.AddrPortFrom(x.local, rocePort)
		if socket, err := openSocket(addr); err == nil {
			ours.stations[roce] = socket.station(ours.token)
		} else {
			x.rocePortBy = udp.Holder(addr)
		}
	}
	ours.describe(&x.here)
	for f := range forms {
		if !x.wants(f) {
			continue
		}
		if err := x.probeForm(ctx, f, ours, s); err != nil {
			return err
		}
	}
	return nil
}

func (x *examination) probeForm(ctx context.Context, f form, ours, theirs prober) (err error) {
	ways, there := &x.ways[f], x.there()
	plan := survey{form: f, sizes: probeSizes(min(x.here.MTU, there.MTU), x.local)}
	if there.Hears[f] {
		if ways[outward], err = plan.run(ctx, ours, theirs); err != nil {
			return err
		}
	}
	unheard := ways[outward] == nil || ways[outward].silent()
	switch {
	case !x.here.Hears[f], f == direct && !there.Hears[f], f == roce && !there.Hears[f] && !there.takesRoCE():
		return nil
	// The server sends only to the session's address, and NAT shows its port only in a probe.
	case f == direct && x.translated() && (unheard || ways[outward].heard.From.Addr().WithZone("") != x.welcome.Seen):
		return nil
	}
	plan.aside = f == roce && unheard
	ways[back], err = plan.run(ctx, theirs, ours)
	return err
}
