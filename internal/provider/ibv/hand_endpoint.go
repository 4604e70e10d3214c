//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/byhand"
)

// A handEndpoint is what dialers and requests have in common, when they connect by
// hand. Their TCP connection stays open, and its end is the disconnection.
type handEndpoint struct {
	endpoint
	attr    *abi.PortAttr
	version uint8
	tcp     net.Conn // a dialer's is set under mu, by Establish
}

// A link is what the two ends have settled on.
type link struct {
	from         gid
	to           byhand.GID
	pkeyIndex    uint16
	serviceLevel uint8
}

// offer describes this end in a request or a reply.
func (ep *handEndpoint) offer(t byhand.Type, qp *queuePair, gids []byhand.GID, privateData []byte) *byhand.Message {
	var random [4]byte
	_, _ = rand.Read(random[:]) // never fails
	return &byhand.Message{
		Version: ep.version, Type: t, QP: qp.number, PSN: binary.BigEndian.Uint32(random[:]) & byhand.Max24, LID: ep.attr.LID,
		MTU: ep.Info().MTU, Reads: ep.port.reads(), GIDs: gids, Data: privateData,
		ServiceLevel: ep.opts.ServiceLevel, Port: ep.port.fullName(),
	}
}

// start connects qp along l.
func (ep *handEndpoint) start(qp *queuePair, ours, theirs *byhand.Message, l link) error {
	const hopLimit = 64
	p, info := qp.port, ep.Info()
	attr, err := p.active()
	if err != nil {
		return err
	}
	partition := transition{
		attr: abi.QPAttr{State: abi.IBV_QPS_INIT, PKeyIndex: l.pkeyIndex}, mask: abi.IBV_QP_STATE | abi.IBV_QP_PKEY_INDEX,
	}
	receive := transition{
		attr: abi.QPAttr{
			State: abi.IBV_QPS_RTR, PathMTU: mtuCode(info.MTU), DestQP: theirs.QP, RecvPSN: theirs.PSN,
			PathPort: p.number, DestLID: theirs.LID, DestGID: l.to.Addr.As16(), GIDIndex: l.from.index, HopLimit: hopLimit,
			ServiceLevel: l.serviceLevel,
		},
		mask: abi.IBV_QP_STATE | abi.IBV_QP_AV | abi.IBV_QP_PATH_MTU | abi.IBV_QP_DEST_QPN | abi.IBV_QP_RQ_PSN |
			abi.IBV_QP_MAX_DEST_RD_ATOMIC | abi.IBV_QP_MIN_RNR_TIMER,
	}
	// Within an InfiniBand subnet the LID is enough, and saves 40 bytes a packet.
	const subnetBits = 64
	sameSubnet := netip.PrefixFrom(l.from.Addr, subnetBits).Contains(l.to.Addr)
	if p.ethernet || !sameSubnet || attr.Flags&abi.IBV_QPF_GRH_REQUIRED != 0 {
		receive.attr.IsGlobal = 1
	}
	send := transition{
		attr: abi.QPAttr{State: abi.IBV_QPS_RTS, SendPSN: ours.PSN, AckTimeout: handAckTimeout},
		mask: abi.IBV_QP_STATE | abi.IBV_QP_SQ_PSN | abi.IBV_QP_TIMEOUT | abi.IBV_QP_RETRY_CNT | abi.IBV_QP_RNR_RETRY |
			abi.IBV_QP_MAX_QP_RD_ATOMIC,
	}
	return qp.start(info, ep.terms(theirs.Reads, theirs.Reads), partition, receive, send)
}

// exchange sends m and returns the answer.
func (ep *handEndpoint) exchange(ctx context.Context, m *byhand.Message) (*byhand.Message, error) {
	if err := byhand.Write(ep.tcp, m); err != nil {
		return nil, provider.ErrWithdrawn
	}
	return receive(ctx, ep.tcp)
}

// receive reads a message. If ctx ends, so does the use of tcp.
func receive(ctx context.Context, tcp net.Conn) (*byhand.Message, error) {
	stop := context.AfterFunc(ctx, func() { _ = tcp.SetReadDeadline(time.Now()) })
	m, err := byhand.Read(tcp)
	switch {
	case !stop():
		return nil, context.Cause(ctx)
	case hungUp(err):
		return nil, provider.ErrWithdrawn
	}
	return m, err
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, unix.ECONNRESET)
}

// awaitEnd takes a silent TCP connection for no sign of anything: it may cross
// another network than RDMA does.
func (ep *handEndpoint) awaitEnd(qp *queuePair) {
	if _, err := ep.tcp.Read(make([]byte, 1)); err == nil {
		qp.peerDisconnected(provider.ErrCutShort)
	} else if hungUp(err) {
		qp.peerDisconnected(io.EOF)
	}
}

// Disconnect tells of a cut with a byte before the end of the TCP connection.
func (ep *handEndpoint) Disconnect(cutShort bool) {
	ep.mu.Lock()
	defer ep.mu.Unlock()
	if cutShort && ep.qp != nil {
		_, _ = ep.tcp.Write([]byte{1}) // if that fails, so has the connection
	}
}

func (ep *handEndpoint) Close() error {
	qp, over := ep.markClosed()
	if qp != nil {
		qp.Fail()
	}
	if ep.tcp != nil { // settled, now that the endpoint is closed
		_ = ep.tcp.Close()
	}
	if <-over; qp != nil {
		qp.awaitDestroyed()
	}
	return nil
}

func addrPortOf(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
