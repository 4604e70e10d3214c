//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// A cmRequest is the listener's end of a connection.
type cmRequest struct {
	cmEndpoint
	request cmEvent
}

// listenCM listens with the connection manager, and settles the port number.
func (ln *listener) listenCM() error {
	locals, err := ln.cmAddrs()
	if err != nil {
		return err
	}
	for i, local := range locals {
		err := ln.listenCMAt(local)
		switch {
		case errors.Is(err, unix.EADDRINUSE):
			return fmt.Errorf("%w: another program listens on RDMA port %d ('rdma resource show cm_id' names it); "+
				"stop that, or choose another port", provider.ErrAddrInUse, ln.addr.Port())
		case err != nil && i == 0: // the second may fail, on a machine without IPv6
			return err
		}
	}
	return nil
}

// cmAddrs returns where to listen. An iWARP device answers TCP at the listener's port number, in
// place of the kernel or by way of it. So if the process has other uses for that port already, as with
// a key, the listener keeps to the addresses of the other devices.
func (ln *listener) cmAddrs() ([]netip.Addr, error) {
	given := ln.addr.Addr()
	all := []netip.Addr{given}
	if given == netip.IPv6Unspecified() {
		all = []netip.Addr{netip.IPv4Unspecified(), given}
	}
	iwarp := slices.DeleteFunc(survey(), func(p Port) bool { return p.Transport != IWARP })
	if !given.IsUnspecified() {
		if p, _ := portServing(given); p == nil || !p.iwarp {
			iwarp = nil
		}
	}
	if len(iwarp) == 0 || !tcpshare.IsOpen(ln.addr) {
		ln.onIWARP = len(iwarp) > 0
		return all, nil
	}
	var others []netip.Addr
	inTheWay := slices.ContainsFunc(iwarp, func(p Port) bool { return !p.Hardware }) || !given.IsUnspecified() // siw binds even with no address
	for _, local := range machineAddrs() {
		switch p, _ := portServing(local.Addr()); {
		case p == nil:
		case p.iwarp:
			inTheWay = true
		case given.IsUnspecified() && (given.Is6() || local.Addr().Is4()):
			others = append(others, local.Addr())
		}
	}
	switch {
	case !inTheWay:
		return all, nil
	case len(others) == 0 && !slices.ContainsFunc(ln.ports, func(p *port) bool { return !p.iwarp }):
		return nil, fmt.Errorf("%w: %v needs TCP port %d, which this program has for something else", provider.ErrAddrInUse, iwarp[0], ln.addr.Port())
	}
	return others, nil
}

func (ln *listener) listenCMAt(local netip.Addr) error {
	id, err := newID()
	if err != nil {
		return err
	}
	manager.Lock()
	id.requests = ln.incoming
	manager.Unlock()
	const on = int32(1)
	err = errors.Join(
		id.setTrafficClass(ln.opts.TrafficClass),
		setOption(id, abi.RDMA_OPTION_ID, abi.RDMA_OPTION_ID_AFONLY, on),
		setOption(id, abi.RDMA_OPTION_ID, abi.RDMA_OPTION_ID_REUSEADDR, on),
	)
	if err == nil {
		err = id.bind(netip.AddrPortFrom(local, ln.addr.Port()))
	}
	if err == nil {
		err = id.do(func(raw *abi.CMID) int32 { return rdmacm.listen(raw, backlog) })
	}
	if err != nil {
		id.destroy()
		return fmt.Errorf("listen with the RDMA connection manager: %w", err)
	}
	ln.ids = append(ln.ids, id)
	ln.addr = netip.AddrPortFrom(ln.addr.Addr(), id.localAddr().Port())
	return nil
}

// admit returns the endpoint for a request, or else rejects it and returns nil.
func (ln *listener) admit(in incoming) provider.Endpoint {
	if tcpshare.AsksForSpare(in.privateData) {
		in.id.turnAway(tcpshare.DescribeSpare(ln.spare))
		return nil
	}
	p, err := in.id.port()
	var attr *abi.PortAttr
	if err == nil {
		attr, err = p.query()
	}
	switch {
	case err != nil:
		ln.opts.Warn(fmt.Sprintf("cannot accept a connection from %v: %v", in.id.remoteAddr(), err))
		in.id.turnAway("the listener cannot use its RDMA device")
		return nil
	case ln.opts.Device != "" && !slices.Contains(ln.ports, p):
		in.id.turnAway("the listener does not serve the RDMA device that has this address")
		return nil
	}
	info := p.describe()
	info.Local, info.Remote, info.MTU = in.id.localAddr(), in.id.remoteAddr(), in.id.pathMTU(attr)
	info.PrivateData = padded(in.privateData, provider.MaxDialData)
	if carried := mtuBytes(attr.ActiveMTU); info.MTU > carried {
		ln.warnedNarrow.Do(func() {
			ln.opts.Warn(fmt.Sprintf("%v chose RDMA MTU %d, but %v carries only %d, so larger operations will fail; "+
				"give both links one MTU", info.Remote.Addr(), info.MTU, p, carried))
		})
	}
	return &cmRequest{cmEndpoint{endpoint{port: p, opts: ln.opts, info: info}, in.id}, in.cmEvent}
}

func (id *cmID) turnAway(reason string) {
	id.reject([]byte(reason))
	id.destroy()
}

// reject always sends data, by which an iWARP dialer knows that somebody listens.
func (id *cmID) reject(privateData []byte) {
	data := padded(privateData, provider.MaxRejectData)
	_ = id.do(func(raw *abi.CMID) int32 { return rdmacm.reject(raw, &data[0], uint8(len(data))) })
}

func (r *cmRequest) Reject(privateData []byte) { r.id.reject(privateData) }

func (r *cmRequest) Establish(ctx context.Context, given provider.QP, privateData []byte) error {
	qp, err := r.check(given, privateData, provider.MaxAcceptData)
	if err != nil {
		return err
	}
	on := r.terms(r.request.initiatorDepth, r.request.responderResources)
	if err := r.start(qp, on); err != nil {
		return err
	}
	if err := r.offer(rdmacm.accept, qp, on, privateData); err != nil {
		return fmt.Errorf("%w (%w)", provider.ErrWithdrawn, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, r.opts.PeerTimeout, provider.ErrUnconfirmed)
	defer cancel()
	switch event, err := r.id.next(ctx); {
	case err != nil:
		return err
	case event.kind == abi.RDMA_CM_EVENT_ESTABLISHED:
		return r.markEstablished(qp, r.awaitEnd)
	case event.kind == abi.RDMA_CM_EVENT_DISCONNECTED: // so it did connect, and may have sent data
		return r.markEstablished(qp, r.confirmEnd)
	}
	return provider.ErrWithdrawn
}
