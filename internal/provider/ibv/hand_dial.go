//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

type handDialer struct {
	handEndpoint
	peer       netip.AddrPort
	choice     uint8
	gids       []gid
	pkeys      pkeyTable
	remembered bool
	forget     func() // the path, after a failure
}

// dialByHand returns a dialer on whichever of ports reaches the peer.
func dialByHand(ctx context.Context, ports []*port, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	path, err := findPath(ctx, ports, peer, opts)
	if err != nil {
		return nil, err
	}
	d, err := newHandDialer(path, peer, opts)
	if err != nil {
		paths.forget(ports, peer, opts)
		return nil, err
	}
	d.forget = func() { paths.forget(ports, peer, opts) }
	return d, nil
}

func newHandDialer(path handPath, peer netip.AddrPort, opts provider.Options) (*handDialer, error) {
	p := path.port
	attr, err := p.active()
	if err != nil {
		return nil, err
	}
	gids, err := p.gids()
	if err != nil {
		return nil, err
	}
	pkeys, err := p.pkeys(attr, opts.PartitionKey)
	if err != nil {
		return nil, err
	}
	info := p.describe()
	info.Remote, info.MTU = peer, opts.CapMTU(mtuBytes(attr.ActiveMTU))
	return &handDialer{
		handEndpoint: handEndpoint{endpoint: endpoint{port: p, opts: opts, info: info}, attr: attr, version: path.version},
		peer:         peer, choice: path.choice, remembered: path.remembered, gids: gids[:min(len(gids), byhand.MaxGIDs)], pkeys: pkeys,
	}, nil
}

func (*handDialer) Reject([]byte) {}

func (d *handDialer) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	qp, err := d.check(given, privateData, provider.MaxDialData)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, d.opts.PeerTimeout, silenceOnTCP(d.port, d.peer, d.opts))
	defer cancel()
	reply, err := d.connect(ctx, qp, privateData, false)
	if err == nil {
		err = d.reach(ctx, qp, reply)
	}
	if err != nil {
		d.forget()
		if d.remembered && reply != nil && reply.Type != byhand.Reject && ctx.Err() == nil {
			return provider.TransientError{Cause: err}
		}
		return err
	}
	if byhand.Write(d.tcp, &byhand.Message{Version: d.version, Type: byhand.Ready}) != nil {
		return provider.ErrWithdrawn
	}
	return d.markEstablished(qp, d.awaitEnd)
}

// reach is impatient with a path that was only remembered, as new trials are then quicker.
func (d *handDialer) reach(ctx context.Context, qp *queuePair, reply *byhand.Message) error {
	if d.remembered {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, min(4*firstTrialTime, d.opts.PeerTimeout/2), provider.ErrTimeout)
		defer cancel()
	}
	err := qp.reachPeer(ctx)
	if errors.Is(err, provider.ErrTimeout) {
		return unreachable(d.port, d.describeLink(reply))
	}
	return err
}

func silenceOnTCP(p *port, peer netip.AddrPort, opts provider.Options) error {
	return fmt.Errorf("%w after %v; no IP route leads to it through %v, so it must be Verbena, and let in TCP port %d",
		provider.ErrTimeout, opts.PeerTimeout, p, peer.Port())
}

func unreachable(p *port, links ...string) error {
	return fmt.Errorf("%w over RDMA, from %s, though it does over TCP; %s", provider.ErrTimeout, strings.Join(links, ", or from "), p.lossAdvice())
}

func (d *handDialer) describeLink(reply *byhand.Message) string {
	if reply.Type != byhand.Reply {
		return fmt.Sprint(d.port)
	}
	name := strconv.Quote(reply.Port)
	return fmt.Sprintf("%v to %s (%v)", d.port, cmp.Or(name[1:len(name)-1], "its port"), reply.GIDs[0])
}

// connect makes the exchange, and starts qp. It returns the listener's answer, if there was one.
func (d *handDialer) connect(ctx context.Context, qp *queuePair, privateData []byte, trial bool) (*byhand.Message, error) {
	if err := d.dialTCP(ctx); err != nil {
		return nil, err
	}
	request := d.offer(byhand.Request, qp, plain(d.gids), privateData)
	request.Trial, request.Choice, request.PKeys = trial, d.choice, d.pkeys.keys
	reply, err := d.exchange(ctx, request)
	if err != nil {
		return nil, err
	}
	l, err := d.vet(reply)
	if err != nil {
		return reply, err
	}
	d.updateInfo(func(info *provider.ConnInfo) {
		info.MTU, info.PrivateData = min(info.MTU, reply.MTU), padded(reply.Data, provider.MaxAcceptData)
	})
	return reply, d.start(qp, request, reply, l)
}

func (d *handDialer) dialTCP(ctx context.Context) error {
	tcp, err := tcpshare.DialFrom(ctx, d.opts.Source.Addr, d.peer.String(), 0, false)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		<-ctx.Done() // the socket's own timer may fire first
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, unix.ECONNREFUSED):
		return fmt.Errorf("%w (it needs an RDMA device, and %v reaches it by way of TCP)", provider.Refusal(d.peer.Port()), d.port)
	case errors.Is(err, unix.EHOSTUNREACH):
		return fmt.Errorf("%w (%w); check that the host is up", provider.ErrTimeout, err)
	case err != nil:
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		_ = tcp.Close()
		return net.ErrClosed
	}
	d.tcp, d.info.Local = tcp, addrPortOf(tcp.LocalAddr())
	return nil
}

// vet returns the link that a reply chose, or why there is no connection.
func (d *handDialer) vet(reply *byhand.Message) (link, error) {
	switch {
	case reply.Version != d.version:
		return link{}, fmt.Errorf("%w: the peer now runs another release of Verbena; dial again", provider.ErrWithdrawn)
	case reply.Type == byhand.Reject:
		return link{}, &provider.RejectedError{PrivateData: padded(reply.Data, provider.MaxRejectData)}
	case reply.Type == byhand.Mismatch && reply.Choice > 0:
		return link{}, fmt.Errorf("%w: the peer's port shares no partition with %v, which has %#04x, or both are only limited members; "+
			"the subnet manager decides that", provider.ErrUnsupported, d.port, d.pkeys.keys)
	case reply.Type == byhand.Mismatch:
		return link{}, fmt.Errorf("%w: %v has %s, and the peer's active ports have %s; both ends need one kind of fabric",
			provider.ErrUnsupported, d.port, byhand.Describe(plain(d.gids)), byhand.Describe(reply.GIDs))
	case reply.Type != byhand.Reply:
		return link{}, byhand.ErrMalformed
	}
	i, j := slices.Index(plain(d.gids), reply.GIDs[1]), 0
	if len(reply.PKeys) > 0 {
		j = slices.Index(d.pkeys.keys, reply.PKeys[1])
	}
	if i < 0 || j < 0 {
		return link{}, byhand.ErrMalformed
	}
	return link{d.gids[i], reply.GIDs[0], d.pkeys.indices[j], cmp.Or(d.opts.ServiceLevel, reply.ServiceLevel)}, nil
}

// plain returns gids as the peer knows them.
func plain(gids []gid) []byhand.GID {
	known := make([]byhand.GID, len(gids))
	for i, g := range gids {
		known[i] = g.GID
	}
	return known
}
