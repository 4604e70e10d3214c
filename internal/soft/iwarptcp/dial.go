package iwarptcp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/tcp"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// Tries is how many connections Dial may start.
const Tries = 3

// Dial makes a TCP connection. The kernel repeats a lost SYN only after a second, so Dial starts
// another each time that interval passes, and takes the first to connect or fail.
//
// TCP keeps to an interface only if it is bound to it, and then resets replies that arrive on another.
// They may, as by default Linux answers ARP for each address on every NIC. So the last try leaves the
// interface to the routing table, and strayed reports that it was the one to connect.
func Dial(ctx context.Context, from udp.Source, peer netip.AddrPort, interval time.Duration) (_ net.Conn, strayed bool, _ error) {
	type result struct {
		conn    net.Conn
		strayed bool
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, over := make(chan result), make(chan struct{})
	defer close(over)
	next := time.NewTimer(interval)
	defer next.Stop()
	for tries := 0; ; tries++ {
		if tries < Tries {
			next.Reset(interval)
			source := from
			if tries == Tries-1 {
				source.Interface = 0
			}
			go func() {
				conn, err := dialOnce(ctx, source, peer)
				select {
				case results <- result{conn, source != from, err}:
				case <-over:
					if err == nil {
						_ = conn.Close()
					}
				}
			}()
		}
		select {
		case r := <-results:
			return r.conn, r.strayed, r.err
		case <-next.C:
		}
	}
}

func dialOnce(ctx context.Context, from udp.Source, peer netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: from.Control}
	switch conn, err := dialer.DialTCP(ctx, "tcp", from.AddrPort(), peer); {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case tcp.IsRefused(err):
		return nil, provider.Refusal(peer.Port())
	case tcp.IsTimeout(err):
		return nil, fmt.Errorf("%w: the network says that the host is down or that TCP port %d is blocked; "+
			"check the address and the firewall", provider.ErrTimeout, peer.Port())
	default:
		return nil, err
	}
}
