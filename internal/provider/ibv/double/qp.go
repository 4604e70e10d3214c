//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

type queuePair struct {
	raw            abi.QP
	card           *card
	pd             *domain
	sendCQ, recvCQ *completionQueue
	limits         abi.QPInitAttr
	attr           abi.QPAttr

	sends      []*request // until they complete
	unsignaled int        // completed since the last completion
	sendsInUse int
	wire       []*request // that have left, and not arrived
	recvs      []abi.RecvWR
	buffers    [][]abi.SGE // of recvs
	retry      *time.Timer

	// On iWARP the connection manager connects it.
	id       *cmID
	peer     *queuePair
	released chan struct{} // closed when a dial lets go of it
}

func (w *World) createQP(raw *abi.PD, attr *abi.QPInitAttr) *abi.QP {
	w.command("ibv_create_qp")
	defer w.mu.Unlock()
	pd := find[domain](w, address(raw))
	c, sends := pd.card, attr.MaxSendWR
	if c.sendBlocks != nil {
		sends *= c.sendBlocks(attr.MaxSendSGE, attr.MaxInline)
	}
	qp := &queuePair{
		raw: abi.QP{Number: w.next()}, card: c, pd: pd, limits: *attr,
		sendCQ: find[completionQueue](w, address(attr.SendCQ)), recvCQ: find[completionQueue](w, address(attr.RecvCQ)),
	}
	if attr.Type != abi.IBV_QPT_RC || int32(max(sends, attr.MaxRecvWR)) > c.maxWR || attr.MaxInline > c.maxInline ||
		int32(max(attr.MaxSendSGE, attr.MaxRecvSGE)) > c.maxSGE || qp.sendCQ.card != c || qp.recvCQ.card != c {
		return refused[abi.QP](unix.EINVAL)
	}
	pd.users++
	qp.sendCQ.users++
	qp.recvCQ.users++
	w.objects[address(&qp.raw)], w.qps[qp.raw.Number] = qp, qp
	return &qp.raw
}

func (w *World) destroyQP(raw *abi.QP) int32 {
	w.command("ibv_destroy_qp")
	defer w.mu.Unlock()
	qp := find[queuePair](w, address(raw))
	if released := qp.released; released != nil && qp.card.destroyWaitsForDial {
		w.mu.Unlock()
		<-released
		w.mu.Lock()
	}
	qp.sends, qp.recvs = nil, nil
	w.fail(qp)
	for _, cq := range []*completionQueue{qp.sendCQ, qp.recvCQ} {
		cq.entries = slices.DeleteFunc(cq.entries, func(c completion) bool { return c.qp == qp }) // as mlx5_destroy_qp does
		cq.users--
	}
	events := qp.card.async
	events.events = slices.DeleteFunc(events.events, func(e abi.AsyncEvent) bool { return e.Element == address(raw) })
	qp.pd.users--
	delete(w.objects, address(raw))
	delete(w.qps, raw.Number)
	return 0
}

// The attributes that each transition of a reliable connection needs, and may have (qp_state_table in verbs.c).
const (
	toInit = abi.IBV_QP_PKEY_INDEX | abi.IBV_QP_PORT | abi.IBV_QP_ACCESS_FLAGS
	toRTR  = abi.IBV_QP_AV | abi.IBV_QP_PATH_MTU | abi.IBV_QP_DEST_QPN | abi.IBV_QP_RQ_PSN |
		abi.IBV_QP_MAX_DEST_RD_ATOMIC | abi.IBV_QP_MIN_RNR_TIMER
	toRTS = abi.IBV_QP_TIMEOUT | abi.IBV_QP_RETRY_CNT | abi.IBV_QP_RNR_RETRY | abi.IBV_QP_SQ_PSN | abi.IBV_QP_MAX_QP_RD_ATOMIC
)

var transitions = map[[2]uint32]struct{ needs, allows int32 }{
	{abi.IBV_QPS_RESET, abi.IBV_QPS_INIT}: {toInit, 0},
	{abi.IBV_QPS_INIT, abi.IBV_QPS_INIT}:  {0, toInit},
	{abi.IBV_QPS_INIT, abi.IBV_QPS_RTR}:   {toRTR, abi.IBV_QP_ACCESS_FLAGS | abi.IBV_QP_PKEY_INDEX},
	{abi.IBV_QPS_RTR, abi.IBV_QPS_RTS}:    {toRTS, abi.IBV_QP_ACCESS_FLAGS | abi.IBV_QP_MIN_RNR_TIMER},
}

func (w *World) modifyQP(raw *abi.QP, attr *abi.QPAttr, mask int32) int32 {
	w.command("ibv_modify_qp")
	defer w.mu.Unlock()
	qp := find[queuePair](w, address(raw))
	mask &^= abi.IBV_QP_STATE
	switch t, known := transitions[[2]uint32{qp.attr.State, attr.State}]; {
	case attr.State == abi.IBV_QPS_ERR && mask == 0:
		w.fail(qp)
	case qp.card.iwarp && attr.State == abi.IBV_QPS_SQD && qp.attr.State == abi.IBV_QPS_RTS:
		w.closeGracefully(qp)
	case qp.card.iwarp && attr.State == abi.IBV_QPS_INIT && qp.attr.State == abi.IBV_QPS_RESET:
		qp.attr.State, qp.attr.Port, qp.attr.Access = attr.State, attr.Port, attr.Access
	case qp.card.iwarp, !known, mask&t.needs != t.needs, mask&^(t.needs|t.allows) != 0:
		return int32(unix.EINVAL)
	default:
		return int32(w.apply(qp, attr, mask))
	}
	return 0
}

func (w *World) apply(qp *queuePair, given *abi.QPAttr, mask int32) unix.Errno {
	a := qp.attr
	a.State = given.State
	if mask&abi.IBV_QP_PORT != 0 {
		a.Port = given.Port
	}
	if mask&abi.IBV_QP_PKEY_INDEX != 0 {
		a.PKeyIndex = given.PKeyIndex
	}
	if mask&abi.IBV_QP_ACCESS_FLAGS != 0 {
		a.Access = given.Access
	}
	p := qp.card.ports[a.Port-1]
	switch given.State {
	case abi.IBV_QPS_RTR:
		a.PathMTU, a.DestQP, a.RecvPSN, a.MaxDestRdAtomic = given.PathMTU, given.DestQP, given.RecvPSN, given.MaxDestRdAtomic
		a.DestLID, a.DestGID, a.GIDIndex, a.IsGlobal = given.DestLID, given.DestGID, given.GIDIndex, given.IsGlobal
		a.TrafficClass, a.ServiceLevel = given.TrafficClass, given.ServiceLevel
		if given.PathPort != a.Port || a.PathMTU > p.mtu() || a.ServiceLevel > 15 || int(a.GIDIndex) >= len(p.gids) ||
			!p.InfiniBand && a.IsGlobal == 0 {
			return unix.EINVAL
		}
		onFabric := func(other *port) bool {
			return slices.ContainsFunc(other.gids, func(g abi.GIDEntry) bool { return g.GID == a.DestGID })
		}
		if !p.InfiniBand && !slices.ContainsFunc(w.portsOn(p.Fabric), onFabric) {
			return unix.ETIMEDOUT // the kernel finds no MAC address
		}
	case abi.IBV_QPS_RTS:
		a.SendPSN, a.AckTimeout, a.Retries, a.MaxRdAtomic = given.SendPSN, given.AckTimeout, given.Retries, given.MaxRdAtomic
	}
	if int(a.PKeyIndex) >= len(p.PKeys) || int32(max(a.MaxRdAtomic, a.MaxDestRdAtomic)) > qp.card.maxReads || a.Retries > 7 {
		return unix.EINVAL
	}
	qp.attr = a
	w.wake()
	return 0
}

func (w *World) queryQP(raw *abi.QP, attr *abi.QPAttr, _ int32, _ *abi.QPInitAttr) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	*attr = find[queuePair](w, address(raw)).attr
	return 0
}

// fail moves qp to the error state. On iWARP that resets the TCP connection, and drops what it still holds.
func (w *World) fail(qp *queuePair) {
	if qp.peer != nil && (qp.attr.State != abi.IBV_QPS_SQD || len(qp.wire) > 0) {
		w.resets++
	}
	qp.attr.State, qp.wire = abi.IBV_QPS_ERR, nil
	qp.stopRetrying()
	w.flush(qp)
	if peer := qp.peer; peer != nil {
		qp.peer, peer.peer = nil, nil
		w.fail(peer)
		w.disconnected(qp.id)
		w.disconnected(peer.id)
	}
}

// closeGracefully ends the TCP connection once it has delivered what it holds.
func (w *World) closeGracefully(qp *queuePair) {
	qp.attr.State = abi.IBV_QPS_SQD
	w.busy[qp] = struct{}{}
	w.wake()
}

func (w *World) flush(qp *queuePair) {
	for _, r := range qp.sends {
		if r.Status == abi.IBV_WC_SUCCESS {
			r.done, r.Status = true, abi.IBV_WC_WR_FLUSH_ERR
		}
	}
	w.retire(qp)
	for len(qp.recvs) > 0 {
		w.completeRecv(qp, abi.WC{Status: abi.IBV_WC_WR_FLUSH_ERR})
	}
}

// retire completes the sends that are done, in order.
func (w *World) retire(qp *queuePair) {
	for ; len(qp.sends) > 0 && qp.sends[0].done; qp.sends = qp.sends[1:] {
		r := qp.sends[0]
		if qp.unsignaled++; r.Flags&abi.IBV_SEND_SIGNALED != 0 || r.Status != abi.IBV_WC_SUCCESS {
			w.complete(qp.sendCQ, completion{abi.WC{ID: r.ID, Status: r.Status}, qp, qp.unsignaled})
			qp.unsignaled = 0
		}
	}
}

func (w *World) completeRecv(qp *queuePair, wc abi.WC) {
	wc.ID = qp.recvs[0].ID
	qp.recvs, qp.buffers = qp.recvs[1:], qp.buffers[1:]
	w.complete(qp.recvCQ, completion{WC: wc, qp: qp})
}

func (qp *queuePair) stopRetrying() {
	if qp.retry != nil {
		qp.retry.Stop()
		qp.retry = nil
	}
}
