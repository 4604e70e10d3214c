package verbena

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/verbena-rdma/verbena/internal/hostport"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/auto"
)

// Dial connects to a listener at HOST[:PORT], with the default options.
func Dial(ctx context.Context, address string) (*Conn, error) {
	return Config{}.Dial(ctx, address)
}

// Dial connects to a listener at HOST[:PORT]. It tries a name's addresses in
// turn, each for at most PeerTimeout. Once it returns, ctx no longer matters.
func (cfg Config) Dial(ctx context.Context, address string) (*Conn, error) {
	conn, err := dial(ctx, cfg, address)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", address, err)
	}
	return conn, nil
}

func dial(ctx context.Context, given Config, address string) (*Conn, error) {
	cfg, err := given.withDefaults(dialing)
	if err != nil {
		return nil, err
	}
	server, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	peers, err := server.Resolve(ctx, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	if err != nil {
		return nil, err
	}
	if cfg.Key == nil && cfg.TLS != nil && cfg.TLS.ServerName == "" {
		cfg.TLS = cfg.TLS.Clone()
		cfg.TLS.ServerName = cmp.Or(server.Host, peers[0].Addr().String())
	}
	var first error
	for _, peer := range ofFamily(peers, cfg.LocalAddr) {
		conn, err := dialAddr(ctx, cfg, peer)
		if _, rejected := errors.AsType[*RejectedError](err); err == nil || rejected || errors.Is(err, ErrAuth) || ctx.Err() != nil {
			return conn, err
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// ofFamily leaves out the peers that local, if it is set, cannot reach, unless that is all of them.
func ofFamily(peers []netip.AddrPort, local netip.Addr) []netip.AddrPort {
	same := slices.DeleteFunc(slices.Clone(peers), func(peer netip.AddrPort) bool {
		return peer.Addr().Unmap().BitLen() != local.Unmap().BitLen()
	})
	if len(same) == 0 {
		return peers
	}
	return same
}

func dialAddr(ctx context.Context, cfg *Config, peer netip.AddrPort) (*Conn, error) {
	if peer.Port() == 0 {
		return nil, fmt.Errorf("%w: port 0 cannot be dialed", ErrInvalid)
	}
	if err := ctx.Err(); err != nil { // or a quick peer could answer before any step looks at it
		return nil, err
	}
	p, err := auto.Named(string(cfg.Provider))
	if err != nil {
		return nil, err
	}
	opts := cfg.options()
	if opts.Source, err = auto.FindSource(cfg.LocalAddr, peer.Addr()); err != nil {
		return nil, fmt.Errorf("%w: LocalAddr %v: %w", ErrInvalid, cfg.LocalAddr, err)
	}
	for tries := 1; ; tries++ {
		endpoint, err := p.Resolve(ctx, peer, opts)
		if err != nil {
			return nil, err
		}
		conn, err := connect(ctx, cfg, endpoint, dialing)
		if _, transient := errors.AsType[provider.TransientError](err); !transient || tries == maxDialTries {
			return conn, err
		}
	}
}

// maxDialTries is as many as SPDK gives a stale connection.
const maxDialTries = 5

// DefaultPort is used when an address names none. It is rping's.
const DefaultPort = 7174

func parseAddress(address string) (hostport.Address, error) {
	a, err := hostport.Parse(address, DefaultPort)
	if err != nil {
		return a, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return a, nil
}
