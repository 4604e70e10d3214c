//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// A handRequest is the listener's end of a connection by hand.
type handRequest struct {
	handEndpoint
	request *byhand.Message
	from    gid
	to      byhand.GID
}

func (ln *listener) listenTCP() error {
	tcp, err := tcpshare.Listen(ln.addr, byhand.Magic)
	if errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("%w: another program listens on TCP port %d ('ss -ltp' names it); "+
			"stop that, or choose another port", provider.ErrAddrInUse, ln.addr.Port())
	}
	if err != nil {
		return err
	}
	ln.tcp, ln.addr = tcp, netip.AddrPortFrom(ln.addr.Addr(), addrPortOf(tcp.Addr()).Port())
	ln.workers.Go(func() { tcpshare.Serve(ln.ctx, tcp, backlog, ln.greet) })
	return nil
}

// greet takes over a TCP connection, and passes its request on to Next.
func (ln *listener) greet(tcp net.Conn) {
	ctx, cancel := context.WithTimeout(ln.ctx, ln.opts.PeerTimeout)
	defer cancel()
	request, err := receive(ctx, tcp)
	switch {
	case errors.Is(err, byhand.ErrVersion):
		_ = byhand.Write(tcp, &byhand.Message{Type: byhand.Mismatch}) // its header tells ours
	case err == nil && request.Type == byhand.Request:
		r, offered := ln.match(tcp, request)
		if r == nil {
			_ = byhand.Write(tcp, &byhand.Message{Type: byhand.Mismatch, GIDs: offered})
			break
		}
		select {
		case ln.greeted <- r:
			return
		case <-ctx.Done():
			_ = byhand.Write(tcp, &byhand.Message{Type: byhand.Reject, Data: []byte(busyReason)})
		}
	}
	_ = tcp.Close()
}

// match picks the port and the GIDs that suit a request best. Failing that, it
// returns one GID of each kind that we have, with its address left out.
func (ln *listener) match(tcp net.Conn, request *byhand.Message) (*handRequest, []byhand.GID) {
	var ours []gid
	var owners []*port
	up, _ := activeAmong(ln.ports)
	for _, p := range up {
		gids, _ := p.gids()
		ours, owners = append(ours, gids...), append(owners, slices.Repeat([]*port{p}, len(gids))...)
	}
	i, j, ok := byhand.Pair(plain(ours), request.GIDs)
	if !ok {
		return nil, byhand.Kinds(plain(ours))
	}
	p := owners[i]
	attr, err := p.active()
	if err != nil {
		return nil, nil
	}
	info := p.describe()
	info.Local, info.Remote = addrPortOf(tcp.LocalAddr()), addrPortOf(tcp.RemoteAddr())
	info.MTU, info.PrivateData = min(ln.opts.CapMTU(mtuBytes(attr.ActiveMTU)), request.MTU), padded(request.Data, provider.MaxDialData)
	return &handRequest{
		handEndpoint: handEndpoint{endpoint: endpoint{port: p, opts: ln.opts, info: info}, attr: attr, tcp: tcp},
		request:      request, from: ours[i], to: request.GIDs[j],
	}, nil
}

func (r *handRequest) Reject(privateData []byte) {
	_ = byhand.Write(r.tcp, &byhand.Message{Type: byhand.Reject, Data: padded(privateData, provider.MaxRejectData)})
}

func (r *handRequest) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	qp, err := r.check(given, privateData, provider.MaxAcceptData)
	if err != nil {
		return err
	}
	reply := r.offer(byhand.Reply, qp, []byhand.GID{r.from.GID, r.to}, privateData)
	if err := r.start(qp, reply, r.request, r.from, r.to); err != nil {
		r.Reject(fmt.Appendf(nil, "the listener's RDMA port cannot reach %v; dial from a port on its network", r.to))
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, r.opts.PeerTimeout, provider.ErrUnconfirmed)
	defer cancel()
	switch answer, err := r.exchange(ctx, reply); {
	case err != nil:
		return err
	case answer.Type != byhand.Ready:
		return byhand.ErrMalformed
	}
	return r.markEstablished(qp, r.awaitEnd)
}
