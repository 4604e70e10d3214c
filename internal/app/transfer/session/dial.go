package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

// headStart is how long the address that ssh reached is tried alone.
const headStart = time.Second

// candidates are the far end's names for the data, the best first. The address
// that it reports is wrong behind NAT, and the user's name for it may be ssh's alias.
func candidates(host string, listening Offer, via []string) []string {
	switch addr := listening.Addr.Unmap(); {
	case len(via) > 0:
		return via
	case !addr.IsValid() || addr.Zone() != "" || addr.String() == host:
		return []string{host}
	default:
		return []string{addr.String(), host}
	}
}

// An unreachableError is a failure to reach the data port, where ssh works. It names the fix.
type unreachableError struct{ error }

func dial(ctx context.Context, host string, listening Offer, opts Options, protection channel.Options) (*channel.Channel, error) {
	if listening.NoPort != "" {
		return nil, unreachableError{&farError{host, listening.NoPort}}
	}
	// The far end is known to listen, so silence is judged sooner than usual: after 4 s of the default 10.
	// A short timeout is left whole, as the dial may spend part of it on a TCP port that is blocked.
	patience := max(opts.Config.PeerTimeout*2/5, min(opts.Config.PeerTimeout, time.Second))
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	hosts := candidates(host, listening, opts.Via)
	ch, err := dialHosts(ctx, hosts, listening.Port, opts, protection)
	what := fmt.Sprintf("is blocked (%v)", err)
	_, lookup := errors.AsType[*net.DNSError](err)
	switch _, aborted := errors.AsType[*channel.AbortError](err); {
	case err == nil, aborted, errors.Is(err, verbena.ErrInvalid), lookup && len(opts.Via) > 0:
		return ch, err
	case errors.Is(err, context.DeadlineExceeded):
		what = fmt.Sprintf("gave no answer in %v", patience)
	case errors.Is(err, verbena.ErrRefused):
		what = "refused the connection"
	case !errors.Is(err, verbena.ErrTimeout):
		what = fmt.Sprintf("cannot be used (%v)", err)
	}
	return nil, unreachableError{fmt.Errorf("ssh works, but data port %d of %s %s; let %s through its firewall, "+
		"or name an open port with --port or another address with --via", listening.Port, hosts[0], what, neededPorts(opts.Config, listening.Port))}
}

func dialHosts(ctx context.Context, hosts []string, port uint16, opts Options, protection channel.Options) (*channel.Channel, error) {
	addresses := make([]string, len(hosts))
	for i, host := range hosts {
		addresses[i] = net.JoinHostPort(host, strconv.Itoa(int(port)))
	}
	if len(opts.Via) > 1 {
		return channel.DialLinks(ctx, opts.Config, addresses, protection)
	}
	return dialFirst(ctx, addresses, func(ctx context.Context, address string) (*channel.Channel, error) {
		if opts.AllLinks {
			return channel.DialLinks(ctx, opts.Config, []string{address}, protection)
		}
		return channel.Dial(ctx, opts.Config, address, protection)
	})
}

// neededPorts names what the far end's firewall should let in.
func neededPorts(cfg verbena.Config, port uint16) string {
	ports := fmt.Sprint("UDP and TCP ", port)
	switch {
	case cfg.Wire == verbena.WireIWARP:
		return fmt.Sprint("TCP ", port)
	case cfg.Wire == verbena.WireDirect, cfg.Wire == verbena.WireRoCE, cfg.Tap != nil:
		ports = fmt.Sprint("UDP ", port)
	}
	if cfg.Wire != verbena.WireDirect && !cfg.NoRoCE {
		ports += " (for RoCE, UDP 4791)"
	}
	return ports
}

// dialFirst returns the first channel to come up, or else the first host's error.
// No second can come up, as a listener takes one.
func dialFirst(ctx context.Context, hosts []string, try func(context.Context, string) (*channel.Channel, error)) (*channel.Channel, error) {
	if len(hosts) == 1 {
		return try(ctx, hosts[0])
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failed, second := make(chan struct{}), make(chan *channel.Channel)
	go func() {
		var ch *channel.Channel
		select {
		case <-failed:
		case <-time.After(headStart):
		case <-ctx.Done():
		}
		if ctx.Err() == nil {
			if ch, _ = try(ctx, hosts[1]); ch != nil {
				stop()
			}
		}
		second <- ch
	}()
	ch, err := try(ctx, hosts[0])
	if err == nil {
		stop()
	}
	close(failed)
	if other := <-second; other != nil && ch == nil {
		return other, nil
	} else if other != nil {
		other.Close()
	}
	return ch, err
}
