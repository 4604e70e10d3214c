//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// The reasons of a REJ (enum ib_cm_rej_reason).
const rejectTimeout, rejectNoService, rejectStale, rejectProgram = 4, 8, 10, 28

// gidType is the best that the port has (CMA_PREFERRED_ROCE_GID_TYPE).
func (p *port) gidType() uint32 {
	if p.InfiniBand || p.card.iwarp {
		return abi.IBV_GID_TYPE_IB
	}
	return slices.Max(p.card.roce)
}

func (p *port) hears(dialer *port) bool {
	return p != nil && p.Fabric == dialer.Fabric && p.card.iwarp == dialer.card.iwarp &&
		(p.InfiniBand || p.card.iwarp || slices.Contains(p.card.roce, dialer.gidType()))
}

// mirrored returns what the peer is told of param, whose private data may have so many bytes.
func mirrored(param *abi.ConnParam, most uint8) (_ abi.ConnParam, ok bool) {
	data := make([]byte, most)
	copy(data, unsafe.Slice(param.PrivateData, param.PrivateLen))
	return abi.ConnParam{
		PrivateData: &data[0], PrivateLen: most,
		InitiatorDepth: param.ResponderResources, ResponderResources: param.InitiatorDepth,
	}, param.PrivateLen <= most
}

func (w *World) connect(raw *abi.CMID, param *abi.ConnParam) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	told, ok := mirrored(param, 56)
	if id.qp = w.qps[param.QP]; !ok || id.qp == nil {
		return failed(unix.EINVAL)
	}
	target, listener := w.portAt(id.remote.Addr()), w.listenerAt(id.remote)
	switch iwarp := id.port.card.iwarp; {
	case !target.hears(id.port):
		if iwarp {
			id.qp.released = make(chan struct{})
		}
	case listener == nil && iwarp:
		id.report(abi.RDMA_CM_EVENT_REJECTED, -int32(unix.ECONNREFUSED), abi.ConnParam{})
	case listener == nil:
		id.report(abi.RDMA_CM_EVENT_REJECTED, rejectNoService, abi.ConnParam{})
	case w.stale > 0:
		w.stale--
		id.report(abi.RDMA_CM_EVENT_REJECTED, rejectStale, abi.ConnParam{})
	default:
		request := w.newID(listener.channel)
		request.place(target, id.remote)
		request.remote, request.raw.Remote, request.path = id.local, id.raw.Local, id.path
		if !iwarp {
			request.raw.Path = &request.path
		}
		id.gidType, request.gidType = id.port.gidType(), id.port.gidType()
		id.peer, request.peer = request, id
		listener.channel.events.push(&cmEvent{
			abi.CMEvent{ID: &request.raw, Listener: &listener.raw, Type: abi.RDMA_CM_EVENT_CONNECT_REQUEST, Conn: told}, listener,
		})
	}
	return 0
}

// GiveUpDials ends the iWARP dials that got no answer, as TCP does after two minutes.
func (w *World) GiveUpDials() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.ids {
		if id.qp != nil && id.qp.released != nil {
			close(id.qp.released)
			id.qp.released = nil
			id.report(abi.RDMA_CM_EVENT_UNREACHABLE, -int32(unix.ETIMEDOUT), abi.ConnParam{})
		}
	}
}

func (w *World) initQPAttr(raw *abi.CMID, attr *abi.QPAttr, mask *int32) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	peer := id.peer
	if peer == nil {
		return failed(unix.EINVAL)
	}
	*mask = abi.IBV_QP_STATE
	switch attr.State {
	case abi.IBV_QPS_INIT:
		*mask |= toInit
		attr.Port = id.port.number
	case abi.IBV_QPS_RTR:
		*mask |= toRTR
		attr.PathPort, attr.PathMTU, attr.TrafficClass = id.port.number, uint32(id.path.MTU), id.path.TrafficClass
		attr.DestQP, attr.RecvPSN, attr.DestLID = peer.qp.raw.Number, peer.psn, peer.port.lid
		if !id.port.InfiniBand {
			attr.IsGlobal, attr.DestGID = 1, peer.port.addr.As16()
			attr.GIDIndex = uint8(id.port.gidIndex(id.port.addr.As16(), id.gidType))
		}
	case abi.IBV_QPS_RTS:
		*mask |= toRTS
		attr.SendPSN, attr.AckTimeout, attr.Retries = id.psn, id.path.Lifetime+1, 7
	}
	return 0
}

func (w *World) accept(raw *abi.CMID, param *abi.ConnParam) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	told, ok := mirrored(param, 196)
	dialer := id.peer
	if id.qp = w.qps[param.QP]; !ok || id.qp == nil || dialer == nil {
		return failed(unix.EINVAL)
	}
	if !id.port.card.iwarp {
		dialer.report(abi.RDMA_CM_EVENT_CONNECT_RESPONSE, 0, told)
		return 0
	}
	if id.qp.attr.State != abi.IBV_QPS_INIT || dialer.qp.attr.State != abi.IBV_QPS_INIT {
		return failed(unix.ECONNRESET)
	}
	for _, end := range []*cmID{id, dialer} {
		end.connected, end.qp.id, end.qp.peer, end.qp.attr.State = true, end, end.peer.qp, abi.IBV_QPS_RTS
	}
	id.report(abi.RDMA_CM_EVENT_ESTABLISHED, 0, abi.ConnParam{})
	dialer.report(abi.RDMA_CM_EVENT_ESTABLISHED, 0, told)
	return 0
}

func (w *World) establish(raw *abi.CMID) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	if id.peer == nil {
		return failed(unix.EINVAL)
	}
	id.connected, id.peer.connected = true, true
	id.peer.report(abi.RDMA_CM_EVENT_ESTABLISHED, 0, abi.ConnParam{})
	return 0
}

func (w *World) reject(raw *abi.CMID, data *byte, length uint8) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	told, ok := mirrored(&abi.ConnParam{PrivateData: data, PrivateLen: length}, 148)
	if !ok || id.peer == nil {
		return failed(unix.EINVAL)
	}
	id.peer.report(abi.RDMA_CM_EVENT_REJECTED, rejectProgram, told)
	id.peer.peer, id.peer = nil, nil
	return 0
}

func (w *World) disconnect(raw *abi.CMID) int32 {
	id := w.lockID(raw)
	defer w.mu.Unlock()
	switch {
	case !id.connected:
	case !id.port.card.iwarp:
		w.disconnected(id.peer)
		w.disconnected(id)
	case id.qp.attr.State == abi.IBV_QPS_RTS: // iw_cm_disconnect
		w.closeGracefully(id.qp)
	}
	return 0
}

func (w *World) disconnected(id *cmID) {
	if id == nil || !id.connected {
		return
	}
	id.connected, id.peer = false, nil
	if _, exists := w.ids[id]; exists {
		id.report(abi.RDMA_CM_EVENT_DISCONNECTED, 0, abi.ConnParam{})
	}
}

// hangUp tells the peer of an identifier that is being destroyed.
func (w *World) hangUp(id *cmID) {
	switch peer := id.peer; {
	case peer == nil:
	case !id.connected:
		peer.report(abi.RDMA_CM_EVENT_REJECTED, rejectTimeout, abi.ConnParam{})
		peer.peer = nil
	case id.port.card.iwarp:
		w.fail(id.qp)
	default:
		w.disconnected(peer)
	}
}
