//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// backlog bounds the requests that await Next, of each kind.
const backlog = 256

// A listener takes requests from the connection manager, and by hand over TCP.
type listener struct {
	addr  netip.AddrPort
	opts  provider.Options
	ports []*port

	ids      []*cmID
	onIWARP  bool // an iWARP device takes requests, and with them the TCP port
	incoming chan incoming
	tcp      net.Listener // may be nil
	spare    net.Listener // for the process's TCP protocols, if an iWARP device has the port; may be nil
	greeted  chan *handRequest

	ctx          context.Context // ends with the listener
	stop         context.CancelFunc
	workers      sync.WaitGroup
	warnedNarrow sync.Once
}

// Listen implements [provider.Provider].
func (Provider) Listen(addr netip.AddrPort, opts provider.Options) (provider.Listener, error) {
	ports, err := usablePorts(opts.Device)
	if err != nil {
		return nil, err
	}
	if _, err := activeAmong(ports); err != nil {
		if opts.Device != "" {
			return nil, err
		}
		opts.Warn(fmt.Sprintf("no RDMA device can reach this listener yet: %v", err))
	}
	for tries := 1; ; tries++ {
		ln := &listener{
			addr: addr, opts: opts, ports: ports, incoming: make(chan incoming, backlog), greeted: make(chan *handRequest),
		}
		ln.ctx, ln.stop = context.WithCancel(context.Background())
		if err = ln.bind(); err == nil {
			return ln, nil
		}
		_ = ln.Close()
		if addr.Port() != 0 || !errors.Is(err, provider.ErrAddrInUse) || tries == provider.TriesForAnyPort {
			return nil, err
		}
	}
}

// bind opens both ways in. Either is enough, unless another listener has the port.
func (ln *listener) bind() error {
	anyPort := ln.addr.Port() == 0
	byCM, cmErr := ln.wantsCM()
	if byCM {
		cmErr = ln.listenCM()
	}
	if errors.Is(cmErr, provider.ErrAddrInUse) {
		return cmErr
	}
	byHand := slices.ContainsFunc(ln.ports, func(p *port) bool { return !p.iwarp })
	var tcpErr error
	switch {
	case ln.onIWARP && ln.opts.ListenTCP: // a number that a firewall can be told
		ln.spare, tcpErr = tcpshare.ListenSpare(ln.addr, ln.addr.Port()-1)
	case ln.onIWARP && byHand:
		ln.spare, tcpErr = tcpshare.ListenSpare(ln.addr, 0)
	}
	if !byHand && len(ln.ids) > 0 {
		return tcpErr
	}
	if tcpErr == nil {
		tcpErr = ln.listenTCP()
	}
	switch {
	case tcpErr != nil && (len(ln.ids) == 0 || anyPort):
		return errors.Join(cmErr, tcpErr)
	case tcpErr != nil:
		ln.opts.Warn(fmt.Sprintf("RDMA ports that have no IP address cannot reach this listener: %v", tcpErr))
	case cmErr != nil:
		ln.opts.Warn(fmt.Sprintf("only Verbena's dialers that name a device can reach this listener's RDMA devices: %v", cmErr))
	}
	return nil
}

// wantsCM reports whether the connection manager can take requests at the listener's address.
func (ln *listener) wantsCM() (bool, error) {
	if ln.addr.Addr().IsUnspecified() {
		return true, nil
	}
	p, err := portServing(ln.addr.Addr())
	return p != nil, err
}

func (ln *listener) Addr() netip.AddrPort { return ln.addr }

func (*listener) Providers() []string { return []string{"verbs"} }

func (ln *listener) Next() (provider.Endpoint, error) {
	for ln.ctx.Err() == nil {
		select {
		case in := <-ln.incoming:
			if request := ln.admit(in); request != nil {
				return request, nil
			}
		case request := <-ln.greeted:
			return request, nil
		case <-ln.ctx.Done():
		}
	}
	return nil, net.ErrClosed
}

func (ln *listener) Close() error {
	ln.stop()
	for _, tcp := range []net.Listener{ln.tcp, ln.spare} {
		if tcp != nil {
			_ = tcp.Close()
		}
	}
	for _, id := range ln.ids {
		id.destroy()
	}
	ln.workers.Wait()
	for {
		select {
		case in := <-ln.incoming:
			in.id.turnAway(busyReason)
		default:
			return nil
		}
	}
}
