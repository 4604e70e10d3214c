package nvmeof

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/controller"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/transport"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/hostport"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/auto"
	"github.com/verbena-rdma/verbena/internal/provider/soft"
)

// resolve reads [HOST][:PORT]. With no host it means every IPv4 and IPv6 address.
func resolve(ctx context.Context, address string) (netip.AddrPort, error) {
	a, err := hostport.Parse(address, DefaultPort)
	if _, notNumber := strconv.Atoi(a.Host); err != nil || notNumber == nil { // a port without its colon
		return netip.AddrPort{}, fmt.Errorf("%w: write --listen as HOST, :PORT, HOST:PORT or [IPV6]:PORT", verbena.ErrInvalid)
	}
	return a.ResolveLocal(ctx)
}

// standardWire is RoCE unless iWARP is asked for. No initiator has the direct wire, and by
// default a target takes no TCP port, since NVMe over TCP has the same number.
func standardWire(asked verbena.Wire) verbena.Wire {
	if asked == verbena.WireIWARP {
		return asked
	}
	return verbena.WireRoCE
}

func listen(cfg verbena.Config, addr netip.AddrPort) (provider.Listener, error) {
	if cfg.Device != "" {
		cfg.Provider = verbena.ProviderVerbs
	}
	p, err := auto.Named(string(cfg.Provider))
	if err != nil {
		return nil, err
	}
	opts := provider.Options{Device: cfg.Device, Wire: provider.Wire(cfg.Wire), PeerTimeout: cfg.PeerTimeout, Tap: cfg.Tap, Warn: cfg.Warn}
	ln, err := p.Listen(addr, opts)
	if err != nil {
		return nil, explainListen(addr, err)
	}
	// On UDP the soft provider settles for either IP version, but hosts expect IPv4.
	if cfg.Wire == verbena.WireRoCE && addr.Addr() == netip.IPv6Unspecified() && slices.Contains(ln.Providers(), string(verbena.ProviderSoft)) {
		if err := probeIPv4(opts); err != nil {
			_ = ln.Close()
			return nil, explainListen(addr, err)
		}
	}
	return ln, nil
}

func probeIPv4(opts provider.Options) error {
	engine, err := soft.Default()
	if err != nil {
		return err
	}
	probe, err := engine.Listen(netip.AddrPortFrom(netip.IPv4Unspecified(), 0), opts)
	if err == nil {
		_ = probe.Close()
	}
	return err
}

// explainListen replaces the advice to use the direct wire form, which no initiator has.
func explainListen(addr netip.AddrPort, err error) error {
	if cause := errors.Unwrap(err); errors.Is(cause, provider.ErrAddrInUse) && strings.Contains(cause.Error(), "UDP port 4791") {
		err = fmt.Errorf("%w; RoCE has no other port, so stop that, or --listen on an address where it is free, or use --wire iwarp", cause)
	}
	return fmt.Errorf("listen on %v: %w", addr, err)
}

// queuesThatFit returns how many I/O queues one host can have on a device. A host takes
// as many as it is offered, up to one for each core, and gives up if one is refused.
func queuesThatFit(lockable size.Bytes, warn func(string)) int {
	const rings = 256 * size.KiB // a device's own, for each queue
	const admin, each = transport.AdminQueueMemory + rings, transport.IOQueueMemory + rings
	n := min(max((lockable-admin)/each, 1), controller.MaxIOQueues)
	if n < controller.MaxIOQueues {
		warn(fmt.Sprintf("the locked-memory limit of %s leaves room for one host, with %d of %d I/O queues; raise it with ulimit -l, by %s for each host",
			lockable.Rounded(), n, controller.MaxIOQueues, size.Bytes(admin+controller.MaxIOQueues*each).Rounded()))
	}
	return int(n)
}
