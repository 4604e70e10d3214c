package soft

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/cm"
	"github.com/verbena-rdma/verbena/internal/soft/iwarptcp"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
)

// A tcpEndpoint is an iWARP connection, from the peer's startup frame on.
type tcpEndpoint struct {
	provider  *Provider
	opts      provider.Options
	passive   bool
	handshake *iwarptcp.Handshake

	mu     sync.Mutex
	qp     *qp // these two once it is connected
	stream *iwarptcp.Stream
}

type tcpListener struct {
	*iwarptcp.Listener
	provider *Provider
	opts     provider.Options
	addr     netip.AddrPort // as the program knows it
}

func (*tcpListener) Providers() []string     { return []string{"soft"} }
func (ln *tcpListener) Addr() netip.AddrPort { return ln.addr }

// Offer implements [connect.Redirector].
func (ln *tcpListener) Offer() []byte { return ln.Listener.Offer().Marshal() }

func (ln *tcpListener) Next() (provider.Endpoint, error) {
	h, err := ln.Listener.Next()
	if err != nil {
		return nil, err
	}
	h.Info.Local = netip.AddrPortFrom(h.Info.Local.Addr(), ln.addr.Port()) // and not a port that was offered
	return &tcpEndpoint{provider: ln.provider, opts: ln.opts, passive: true, handshake: h}, nil
}

func (ep *tcpEndpoint) Device() provider.Device { return ep.provider }
func (ep *tcpEndpoint) Info() provider.ConnInfo { return ep.handshake.Info }

func (ep *tcpEndpoint) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	q, err := ep.provider.own(given)
	if err == nil && ep.passive {
		err = provider.CheckPrivateData(privateData, provider.MaxAcceptData)
	}
	if err != nil {
		return err
	}
	stream, err := ep.connect(q, privateData)
	if err != nil {
		return err
	}
	return stream.AwaitDialer(ctx)
}

func (ep *tcpEndpoint) connect(q *qp, privateData []byte) (*iwarptcp.Stream, error) {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	if ep.stream != nil {
		return nil, net.ErrClosed
	}
	stream, err := ep.handshake.Connect(q.Core(), privateData, func(path shard.Path) error {
		return q.Connect(path, shard.ConnConfig{Timeout: ep.opts.PeerTimeout})
	})
	if err == nil {
		ep.qp, ep.stream = q, stream
	}
	return stream, err
}

func (ep *tcpEndpoint) Reject(privateData []byte) {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	if ep.passive {
		ep.handshake.Reject(privateData)
	}
}

func (ep *tcpEndpoint) Disconnect(cutShort bool) { ep.disconnect(cutShort) }

// disconnect returns a channel that closes with the socket, or nil if there is no stream.
func (ep *tcpEndpoint) disconnect(cutShort bool) <-chan struct{} {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	if ep.handshake.Close(); ep.stream == nil {
		return nil
	}
	ep.qp.Fail()
	return ep.stream.Disconnect(cutShort)
}

func (ep *tcpEndpoint) Close() error {
	if gone := ep.disconnect(false); gone != nil {
		patience := time.NewTimer(cm.DisconnectTimeout)
		defer patience.Stop()
		select {
		case <-gone:
		case <-patience.C:
		}
	}
	return nil
}
