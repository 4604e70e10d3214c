//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

type cmDialer struct{ cmEndpoint }

func newCMDialer(ctx context.Context, p *port, local netip.Addr, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	attr, err := p.active()
	if err != nil {
		return nil, err
	}
	id, err := route{p, local, peer, opts}.resolve(ctx)
	if err != nil {
		return nil, err
	}
	info := p.describe()
	info.Local, info.Remote, info.MTU = id.localAddr(), peer, id.pathMTU(attr)
	return &cmDialer{cmEndpoint{endpoint{port: p, opts: opts, info: info}, id}}, nil
}

func (*cmDialer) Reject([]byte) {}

func (d *cmDialer) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	qp, err := d.check(given, privateData, provider.MaxDialData)
	if err != nil {
		return err
	}
	reply, err := d.request(ctx, qp, privateData)
	if errors.Is(err, errSilence) {
		return d.silence()
	} else if err != nil {
		return err
	}
	if reply.kind != abi.RDMA_CM_EVENT_CONNECT_RESPONSE && reply.kind != abi.RDMA_CM_EVENT_ESTABLISHED {
		return d.explain(reply)
	}
	d.updateInfo(func(info *provider.ConnInfo) { info.PrivateData = padded(reply.privateData, provider.MaxAcceptData) })
	if err := d.start(qp, d.terms(reply.initiatorDepth, reply.responderResources)); err != nil {
		return err
	}
	if d.port.iwarp {
		qp.probe() // the listener may not send until we have (RFC 5044, 7.1.2)
	} else if err := d.id.do(rdmacm.establish); err != nil {
		return fmt.Errorf("%w (%w)", provider.ErrWithdrawn, err)
	}
	return d.markEstablished(qp, d.awaitEnd)
}

var errSilence = errors.New("no reply")

// request returns the event that answers it.
func (d *cmDialer) request(ctx context.Context, qp *queuePair, privateData []byte) (cmEvent, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, d.opts.PeerTimeout, errSilence)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	peer, privateData := d.Info().Remote, slices.Clone(privateData)
	send := func() {
		switch err := d.offer(rdmacm.connect, qp, d.terms(maxReads, maxReads), privateData); {
		case errors.Is(err, unix.ECONNREFUSED):
			giveUp(provider.Refusal(peer.Port()))
		case err != nil:
			giveUp(fmt.Errorf("send a connection request from %v: %w", d.port, err))
		}
	}
	if d.port.iwarp { // siw makes its TCP connection within the call, and nothing interrupts that
		go send()
		return d.id.next(ctx)
	}
	send()
	if d.port.ethernet {
		defer time.AfterFunc(roceV1Delay, func() {
			if d.findsRoCEv1(ctx, peer) {
				giveUp(provider.TransientError{Cause: d.silence()})
			}
		}).Stop()
	}
	return d.id.next(ctx)
}

// roceV1Delay is far longer than a reply takes.
const roceV1Delay = 500 * time.Millisecond

// findsRoCEv1 reports whether the peer can be reached by hand, and only with RoCE v1. Linux dials with
// v2 wherever the port has it (CMA_PREFERRED_ROCE_GID_TYPE), which a ConnectX-3 does not hear.
func (d *cmDialer) findsRoCEv1(ctx context.Context, peer netip.AddrPort) bool {
	if !d.port.speaks(byhand.RoCEv1) || !d.port.speaks(byhand.RoCEv2) {
		return false
	}
	path, err := findPath(ctx, []*port{d.port}, peer, d.opts)
	return err == nil && path.kind == byhand.RoCEv1
}

func (d *cmDialer) silence() error {
	need := "is on this fabric"
	switch {
	case d.port.iwarp:
		need = fmt.Sprintf("has an iWARP device and lets in TCP port %d", d.Info().Remote.Port())
	case d.port.hasOnlyRoCEv1():
		need = "has a card with RoCE v1, and no router between: this port has only RoCE v1, which rxe and a soft listener lack"
	case d.port.ethernet:
		need = "has a RoCE device or a soft listener, and lets in UDP port 4791; " +
			"if its card has only RoCE v1, as a ConnectX-3 has, set VERBENA_VERBS=byhand"
	}
	return fmt.Errorf("%w on %v after %v; check that the host %s", provider.ErrTimeout, d.port, d.opts.PeerTimeout, need)
}

// explain says why a request got no reply.
func (d *cmDialer) explain(event cmEvent) error {
	switch {
	case event.kind == abi.RDMA_CM_EVENT_UNREACHABLE:
		return d.silence()
	case event.kind == abi.RDMA_CM_EVENT_DEVICE_REMOVAL:
		return d.port.explainRemoval()
	case event.kind != abi.RDMA_CM_EVENT_REJECTED:
		return fmt.Errorf("%w: the connection manager of %v failed the request with event %d (%w)",
			provider.ErrProtocol, d.port, event.kind, unix.Errno(max(event.status, -event.status)))
	}
	info, reason := d.Info(), wire.Reason(event.status)
	switch {
	// iWARP has no reasons: only data tells a program's refusal from a closed port.
	case d.port.iwarp && (reason == wire.ReasonProgram || len(event.privateData) > 0):
		reason = wire.ReasonProgram
	case d.port.iwarp:
		reason = wire.ReasonNoService
	case reason == wire.ReasonNoResources, reason == wire.ReasonTimeout:
		return provider.ErrWithdrawn
	case reason == wire.ReasonInvalidMTU:
		return fmt.Errorf("%w: the peer cannot use RDMA MTU %d; give both links one MTU, or set a lower Config.MTU",
			provider.ErrProtocol, info.MTU)
	}
	return provider.ExplainREJ(reason, padded(event.privateData, provider.MaxRejectData), info.Remote.Port())
}
