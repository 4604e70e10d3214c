package bench

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/internal/hostport"
)

const (
	// ViaAll stands alone in Options.Via, for every link that the ends share.
	ViaAll = "all"
	// DefaultViaSize is the largest of package bulk's chunks.
	DefaultViaSize = 1 << 20

	// These are package bulk's limits.
	maxVia, maxViaConns = 32, 8
)

func (o Options) viaAll() bool { return slices.Contains(o.Via, ViaAll) }

func (o Options) checkVia() error {
	if len(o.Via) == 0 {
		return nil
	}
	for _, other := range []struct {
		flag  string
		given bool
	}{
		{"another --op", slices.ContainsFunc(o.Ops, func(op Op) bool { return op != Write && op != Read })},
		{"--mode lat", o.Mode == Latency},
		{"--bidirectional", o.Bidirectional},
		{"--tcp", o.TCP},
		{"--timeline", o.Timeline},
		{"--gpu or --remote-gpu", o.usesGPU()},
	} {
		if other.given {
			return fmt.Errorf("--via measures the bandwidth of write and read over several links, and does not go with %s", other.flag)
		}
	}
	switch {
	case o.viaAll() && len(o.Via) > 1:
		return errors.New("--via all finds the links itself, so it takes no other --via")
	case len(o.Via) > maxVia:
		return fmt.Errorf("--via takes at most %d addresses", maxVia)
	case o.Conns > maxViaConns:
		return fmt.Errorf("with --via, --qp is the connections on each link, from 1 to %d", maxViaConns)
	}
	_, err := o.routes("")
	return err
}

// routes gives each address that has no port the one of server.
func (o Options) routes(server string) (routes []bulk.Route, err error) {
	base, err := hostport.Parse(server, verbena.DefaultPort)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", server, err)
	}
	for _, text := range o.Via {
		a, err := hostport.Parse(text, base.Port)
		if err != nil || a.Host == "" {
			return nil, fmt.Errorf("--via takes one of the server's addresses, as HOST or HOST:PORT, or the word all; not %q", text)
		}
		if route := (bulk.Route{Address: net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))}); !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	return routes, nil
}

// slots is how many messages the memory holds. Unless they are checked, they all use the same.
func (r *request) slots() int {
	if !r.verify {
		return 1
	}
	return max(1, min(r.depth, verifyBudget/r.size))
}
