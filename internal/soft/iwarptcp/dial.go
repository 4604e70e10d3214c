package iwarptcp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/tcp"
)

// Tries is how many connections Dial may start.
const Tries = 3

// Dial makes a TCP connection. The kernel repeats a lost SYN only after a second, so Dial starts
// another each time that interval passes, and takes the first to connect or fail.
func Dial(ctx context.Context, peer netip.AddrPort, interval time.Duration) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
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
			go func() {
				conn, err := dialOnce(ctx, peer)
				select {
				case results <- result{conn, err}:
				case <-over:
					if err == nil {
						_ = conn.Close()
					}
				}
			}()
		}
		select {
		case r := <-results:
			return r.conn, r.err
		case <-next.C:
		}
	}
}

func dialOnce(ctx context.Context, peer netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	switch conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, peer); {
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
