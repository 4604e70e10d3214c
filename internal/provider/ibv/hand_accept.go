//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// A handRequest is the listener's end of a connection by hand.
type handRequest struct {
	handEndpoint
	request *byhand.Message
	link    link
	pkeys   []uint16 // ours, and the dialer's
	choices uint8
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
		_ = byhand.Write(tcp, &byhand.Message{Version: byhand.Version, Type: byhand.Mismatch}) // its header tells ours
	case err == nil && request.Type == byhand.Request:
		r, mismatch := ln.match(tcp, request)
		if r == nil {
			_ = byhand.Write(tcp, mismatch)
			break
		}
		if request.Trial {
			r.answerTrial(ctx)
			break
		}
		select {
		case ln.greeted <- r:
			return
		case <-ctx.Done():
			r.Reject([]byte(busyReason))
		}
	}
	_ = tcp.Close()
}

// A candidate is a port that has a GID of a kind that the dialer has too.
type candidate struct {
	port *port
	from gid
	to   byhand.GID
}

// candidates returns them from the likeliest on, and all the GIDs of the active ports. Where addresses
// say nothing, a port that is named or numbered as the dialer's is most likely on its rail or cable.
func (ln *listener) candidates(request *byhand.Message) (found []candidate, all []byhand.GID) {
	up, _ := activeAmong(ln.ports)
	for _, p := range up {
		gids, _ := p.gids()
		all = append(all, plain(gids)...)
		if i, j, ok := byhand.Pair(plain(gids), request.GIDs); ok {
			found = append(found, candidate{p, gids[i], request.GIDs[j]})
		}
	}
	unlikeness := func(p *port) int {
		switch {
		case p.fullName() == request.Port:
			return 0
		case strings.HasSuffix(request.Port, fmt.Sprint(":", p.number)):
			return 1
		}
		return 2
	}
	slices.SortStableFunc(found, func(a, b candidate) int {
		return cmp.Or(byhand.ComparePairs(a.from.GID, a.to, b.from.GID, b.to), unlikeness(a.port)-unlikeness(b.port))
	})
	return found[:min(len(found), math.MaxUint8)], all
}

// match returns the endpoint on the port that a request chooses, or else the mismatch to answer with.
// That has one GID of each kind that we have, with its address left out.
func (ln *listener) match(tcp net.Conn, request *byhand.Message) (*handRequest, *byhand.Message) {
	found, all := ln.candidates(request)
	mismatch := &byhand.Message{Version: request.Version, Type: byhand.Mismatch, GIDs: byhand.Kinds(all), Choice: uint8(len(found))}
	if len(found) == 0 {
		return nil, mismatch
	}
	c := found[int(request.Choice)%len(found)]
	attr, err := c.port.active()
	if err != nil {
		return nil, mismatch
	}
	table, err := c.port.pkeys(attr, ln.opts.PartitionKey)
	if err != nil {
		return nil, mismatch
	}
	theirs := request.PKeys
	if request.Version == 1 { // which uses its first entry, whatever that is
		theirs = []uint16{table.keys[0] | host.FullMember}
	}
	i, j, ok := byhand.PairKeys(table.keys, theirs)
	if !ok {
		return nil, mismatch
	}
	info := c.port.describe()
	info.Local, info.Remote = addrPortOf(tcp.LocalAddr()), addrPortOf(tcp.RemoteAddr())
	info.MTU, info.PrivateData = min(ln.opts.CapMTU(mtuBytes(attr.ActiveMTU)), request.MTU), padded(request.Data, provider.MaxDialData)
	return &handRequest{
		handEndpoint: handEndpoint{endpoint: endpoint{port: c.port, opts: ln.opts, info: info}, attr: attr, version: request.Version, tcp: tcp},
		request:      request, pkeys: []uint16{table.keys[i], theirs[j]}, choices: mismatch.Choice,
		link: link{c.from, c.to, table.indices[i], cmp.Or(ln.opts.ServiceLevel, request.ServiceLevel)},
	}, nil
}

func (r *handRequest) Reject(privateData []byte) {
	_ = byhand.Write(r.tcp, &byhand.Message{
		Version: r.version, Type: byhand.Reject, Choice: r.choices, Data: padded(privateData, provider.MaxRejectData),
	})
}

func (r *handRequest) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	qp, err := r.check(given, privateData, provider.MaxAcceptData)
	if err != nil {
		return err
	}
	if err := r.answer(ctx, qp, privateData); err != nil {
		return err
	}
	return r.markEstablished(qp, r.awaitEnd)
}

// answerTrial returns when the dialer has hung up.
func (r *handRequest) answerTrial(ctx context.Context) {
	qp, release, err := r.port.newTrialQP()
	if err != nil {
		r.opts.Warn(fmt.Sprintf("cannot accept a connection from %v: %v", r.Info().Remote, err))
		r.Reject([]byte("the listener cannot use its RDMA device, and has logged why"))
		return
	}
	defer release()
	_ = r.answer(ctx, qp, nil)
}

// answer starts qp, and returns once the dialer is ready.
func (r *handRequest) answer(ctx context.Context, qp *queuePair, privateData []byte) error {
	reply := r.offer(byhand.Reply, qp, []byhand.GID{r.link.from.GID, r.link.to}, privateData)
	reply.PKeys, reply.Choice = r.pkeys, r.choices
	if err := r.start(qp, reply, r.request, r.link); err != nil {
		r.Reject(fmt.Appendf(nil, "the listener's RDMA port cannot reach %v; dial from a port on its network", r.link.to))
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, r.opts.PeerTimeout, provider.ErrUnconfirmed)
	defer cancel()
	answer, err := r.exchange(ctx, reply)
	if err == nil && answer.Type != byhand.Ready {
		return byhand.ErrMalformed
	}
	return err
}
