//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"encoding/binary"
	"slices"
	"time"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/dma"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

func (w *World) wake() {
	select {
	case w.kick <- struct{}{}:
	default:
	}
}

// carry is the network.
func (w *World) carry() {
	for {
		select {
		case <-w.kick:
		case <-w.over:
			return
		}
		w.mu.Lock()
		for qp := range w.busy {
			if !w.stalled {
				w.deliver(qp)
			}
		}
		w.mu.Unlock()
	}
}

// transmit puts on the wire whatever may leave. On iWARP a send or a write is then done, as TCP has it.
func (w *World) transmit(qp *queuePair) {
	if qp.attr.State == abi.IBV_QPS_ERR {
		w.flush(qp)
		return
	}
	fetching := false
	for i, r := range qp.sends {
		fenced := r.Flags&abi.IBV_SEND_FENCE != 0 && (!r.writes() || !qp.card.fencesOnlySends)
		if !r.sent && (fenced && fetching || qp.attr.State != abi.IBV_QPS_RTS) {
			break
		}
		if !r.sent && !w.gather(qp, r) {
			if !slices.ContainsFunc(qp.sends[:i], func(earlier *request) bool { return !earlier.done }) {
				w.abort(qp, r, r.Status)
			}
			break
		}
		if !r.sent {
			r.sent, r.done = true, qp.card.iwarp && !r.fetches()
			qp.wire, w.busy[qp] = append(qp.wire, r), struct{}{}
			w.stalled = w.stalled && (!w.untilRead || !r.fetches())
			w.wake()
		}
		fetching = fetching || r.fetches() && !r.done
	}
	w.retire(qp)
}

// gather reports whether the card could read r's data.
func (w *World) gather(qp *queuePair, r *request) bool {
	if r.data == nil && !r.fetches() && r.Status == abi.IBV_WC_SUCCESS {
		pieces, ok := w.resolveAll(qp.pd, r.segments, 0)
		if ok {
			r.data, ok = dma.Append([]byte{}, pieces...)
		}
		if !ok {
			r.Status = abi.IBV_WC_LOC_PROT_ERR
		}
	}
	return r.Status == abi.IBV_WC_SUCCESS
}

// abort fails qp over r, after completing what was done before it.
func (w *World) abort(qp *queuePair, r *request, status uint32) {
	r.done, r.Status = true, status
	w.retire(qp)
	w.fail(qp)
}

// deliver executes what qp has on the wire. A read takes its data last, so that whatever was not
// fenced overtakes it, as the specifications allow.
func (w *World) deliver(qp *queuePair) {
	peer := w.peerOf(qp)
	if peer == nil && len(qp.wire) > 0 {
		w.retryUntilTimeout(qp)
		return
	}
	qp.stopRetrying()
	var reads []*request
	var refused *request
	for ; len(qp.wire) > 0 && refused == nil; qp.wire = qp.wire[1:] {
		r := qp.wire[0]
		if !r.fetches() && r.Opcode != abi.IBV_WR_RDMA_WRITE && len(peer.recvs) == 0 && !qp.card.iwarp {
			break // the receiver is not ready
		}
		if r.Status = w.execute(peer, r); r.Status != abi.IBV_WC_SUCCESS {
			refused = r
		} else if r.fetches() {
			reads = append(reads, r)
		} else {
			r.done = true
		}
	}
	for _, r := range reads {
		if !w.answer(qp, r) {
			w.abort(qp, r, abi.IBV_WC_LOC_PROT_ERR)
			return
		}
	}
	switch {
	case refused != nil:
		w.refuse(qp, peer, refused)
	case len(qp.wire) == 0 && qp.attr.State == abi.IBV_QPS_SQD:
		w.fail(qp)
	}
	if w.transmit(qp); len(qp.wire) == 0 {
		delete(w.busy, qp)
	}
}

// peerOf returns the queue pair that qp's packets reach, if that takes them.
func (w *World) peerOf(qp *queuePair) *queuePair {
	if qp.card.iwarp {
		return qp.peer
	}
	peer := w.qps[qp.attr.DestQP]
	if peer == nil || peer.attr.State != abi.IBV_QPS_RTR && peer.attr.State != abi.IBV_QPS_RTS ||
		peer.attr.DestQP != qp.raw.Number || !qp.reaches(peer) || !peer.reaches(qp) {
		return nil
	}
	if peer.attr.RecvPSN != qp.attr.SendPSN || peer.attr.PathMTU != qp.attr.PathMTU || peer.attr.MaxDestRdAtomic < qp.attr.MaxRdAtomic {
		w.t.Errorf("the ends of a connection disagree: %+v and %+v", qp.attr, peer.attr)
	}
	return peer
}

func (qp *queuePair) reaches(peer *queuePair) bool {
	const fullMember = 0x8000
	from, to := qp.card.ports[qp.attr.Port-1], peer.card.ports[peer.attr.Port-1]
	ours, theirs := from.PKeys[qp.attr.PKeyIndex], to.PKeys[peer.attr.PKeyIndex]
	switch {
	case from.Fabric != to.Fabric, (ours^theirs)&^fullMember != 0, (ours|theirs)&fullMember == 0:
		return false
	case from.InfiniBand:
		return qp.attr.DestLID == to.lid
	}
	return to.gidIndex(qp.attr.DestGID, from.gids[qp.attr.GIDIndex].Type) >= 0
}

func (w *World) retryUntilTimeout(qp *queuePair) {
	if qp.retry != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Duration(qp.attr.Retries+1)*4096<<qp.attr.AckTimeout, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if qp.retry == timer {
			w.abort(qp, qp.wire[0], abi.IBV_WC_RETRY_EXC_ERR)
		}
	})
	qp.retry = timer
}

// execute does the responder's part, and returns the requester's status.
func (w *World) execute(qp *queuePair, r *request) uint32 {
	target := func(key uint32, length int, access uint32) ([]byte, bool) {
		memory, ok := w.resolve(qp.pd, key, r.RemoteAddr, length, access)
		return memory, ok && qp.attr.Access&access != 0
	}
	var ok bool
	switch {
	case r.isAtomic() && r.RemoteAddr%8 != 0:
		return abi.IBV_WC_REM_INV_REQ_ERR
	case r.isAtomic():
		if r.data, ok = target(r.AtomicRKey, 8, abi.IBV_ACCESS_REMOTE_ATOMIC); ok {
			r.data = binary.NativeEndian.AppendUint64(nil, atomically(r, (*uint64)(unsafe.Pointer(&r.data[0]))))
		}
	case r.fetches():
		r.data, ok = target(*r.RKey(), r.length, abi.IBV_ACCESS_REMOTE_READ)
	case r.writes():
		var memory []byte
		if memory, ok = target(*r.RKey(), len(r.data), abi.IBV_ACCESS_REMOTE_WRITE); ok {
			ok = dma.Place(memory, r.data)
		}
		if ok && r.Opcode == abi.IBV_WR_RDMA_WRITE_WITH_IMM {
			w.completeRecv(qp, abi.WC{Opcode: abi.IBV_WC_RECV_RDMA_WITH_IMM, Len: uint32(len(r.data)), Imm: r.Imm, Flags: abi.IBV_WC_WITH_IMM})
		}
	default:
		return w.receive(qp, r)
	}
	if !ok {
		return abi.IBV_WC_REM_ACCESS_ERR
	}
	return abi.IBV_WC_SUCCESS
}

func atomically(r *request, word *uint64) (old uint64) {
	if r.Opcode == abi.IBV_WR_ATOMIC_FETCH_AND_ADD {
		old, _ = dma.FetchAdd(word, r.CompareAdd)
	} else {
		old, _ = dma.CompareSwap(word, r.CompareAdd, r.Swap)
	}
	return old
}

func (w *World) receive(qp *queuePair, r *request) uint32 {
	if len(qp.recvs) == 0 {
		return abi.IBV_WC_REM_OP_ERR
	}
	pieces, ok := w.resolveAll(qp.pd, qp.buffers[0], abi.IBV_ACCESS_LOCAL_WRITE)
	if !ok {
		w.completeRecv(qp, abi.WC{Status: abi.IBV_WC_LOC_PROT_ERR})
		return abi.IBV_WC_REM_OP_ERR
	}
	if !scatter(pieces, r.data) {
		w.completeRecv(qp, abi.WC{Status: abi.IBV_WC_LOC_LEN_ERR})
		return abi.IBV_WC_REM_INV_REQ_ERR
	}
	wc := abi.WC{Opcode: abi.IBV_WC_RECV, Len: uint32(len(r.data)), Imm: r.Imm}
	switch r.Opcode {
	case abi.IBV_WR_SEND_WITH_INV:
		wc.Flags = abi.IBV_WC_WITH_INV
	case abi.IBV_WR_SEND_WITH_IMM:
		if wc.Flags = abi.IBV_WC_WITH_IMM; qp.card.takesSendImmForWrite {
			wc.Opcode = abi.IBV_WC_RECV_RDMA_WITH_IMM
		}
	}
	w.completeRecv(qp, wc)
	return abi.IBV_WC_SUCCESS
}

// scatter reports whether all of data found room.
func scatter(pieces [][]byte, data []byte) bool {
	for _, piece := range pieces {
		n := min(len(piece), len(data))
		dma.Place(piece[:n], data[:n])
		data = data[n:]
	}
	return len(data) == 0
}

// answer lands the result of a read or an atomic. iWARP's answer is a tagged write like any other (RFC 5040).
func (w *World) answer(qp *queuePair, r *request) bool {
	access := uint32(abi.IBV_ACCESS_LOCAL_WRITE)
	if qp.card.iwarp {
		access |= abi.IBV_ACCESS_REMOTE_WRITE
	}
	pieces, ok := w.resolveAll(qp.pd, r.segments, access)
	r.done = ok && scatter(pieces, r.data)
	return r.done
}

// refuse ends both ends over a request. An end that has no completion to say why gets an event.
func (w *World) refuse(qp, peer *queuePair, r *request) {
	event := abi.AsyncEvent{Type: abi.IBV_EVENT_QP_REQ_ERR}
	if r.Status == abi.IBV_WC_REM_ACCESS_ERR {
		event.Type = abi.IBV_EVENT_QP_ACCESS_ERR
	}
	if r.writes() || r.fetches() || r.Status == abi.IBV_WC_REM_OP_ERR && qp.card.iwarp {
		event.Element = address(&peer.raw)
		peer.card.async.push(event)
	}
	if !slices.Contains(qp.sends, r) { // iWARP's Terminate, for what has completed
		event.Element = address(&qp.raw)
		qp.card.async.push(event)
	}
	w.abort(qp, r, r.Status)
	w.fail(peer)
}
