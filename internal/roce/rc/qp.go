// Package rc is RoCEv2's reliable connection (RC) transport, free of I/O: it takes packets and the
// time, and gives packets and one deadline. It has no locks; one goroutine at a time may use a
// Scheduler and its queue pairs.
//
//   - qp.go: the queue pair, its configuration and its error state.
//   - requester.go: the send queue. It cuts work requests into packets, and completes them.
//   - responses.go: the requester's handling of ACKs, NAKs, and the responses to READs and atomics.
//   - responder.go: executes the peer's requests, and sends ACKs, NAKs, and the responses to READs
//     and atomics.
//   - local.go: the operations of the send queue that send nothing.
//   - unreliable.go: the unreliable connection (UC), which is SENDs and WRITEs with no responses.
//   - recovery.go: go-back-N, the retransmission timer and RNR waits.
//   - window.go, rtt.go: the congestion window, and the round-trip time.
//   - reorder.go: holds the few packets that overtake another.
//   - gap.go: when the responder sends sequence NAKs.
//   - scheduler.go: which queue pair transmits next, and the timers.
//   - path.go: what the queue pairs to one peer socket share.
//   - keepalive.go: finds a peer that has died while the connection was idle.
//   - congestion.go: DCQCN's CNPs and pacing.
//
// Comments cite the InfiniBand Architecture Specification, volume 1, as IBTA. Names such as
// rxe_resp.c are files of rxe, Linux's software RoCE driver, in drivers/infiniband/sw/rxe.
package rc

import (
	"cmp"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/sgl"
)

// MaxTransfer is the most bytes in one work request. At the smallest MTU that is a quarter of the
// PSN space, so a duplicate PSN cannot be mistaken for a future one.
const MaxTransfer = 1 << 30

// RetryForever is the RNR retry count that means "no limit", as in verbs' rnr_retry.
const RetryForever = 7

// Config is what the two ends of a connection have agreed.
type Config struct {
	RemoteQP            uint32
	LocalPSN, RemotePSN wire.PSN
	MTU                 int
	// MaxPayload, if not zero, is the largest payload that the local link carries, when that is
	// less than MTU. Only a message's last packet may be short, so WRITEs and READs are then cut
	// into messages of one packet each.
	MaxPayload int

	InitiatorDepth, ResponderResources int // verbs' max_rd_atomic and max_dest_rd_atomic
	RNRRetries                         int
	RNRDelayCode                       uint8 // verbs' min_rnr_timer, sent in our RNR NAKs
	// Denied is what the peer may not do, whatever its keys allow.
	Denied work.Access
	// Unreliable makes it a UC queue pair, which must be given no READ, atomic or SEND with Invalidate.
	Unreliable bool
	// LazyAcks says that the peer also acknowledges packets without AckReq, after a short delay.
	LazyAcks bool
	// SlowRetries says that the peer may take seconds to retransmit by itself, as a card may.
	SlowRetries bool

	RTT     time.Duration // a first estimate; zero if there is none
	Timeout time.Duration // how long the peer may be silent before the queue pair fails

	// DCQCN, unless nil, makes the queue pair answer ECN marks with CNPs, and slow down when it
	// receives CNPs. The owner must make the path's flow ECN-capable.
	DCQCN *congestion.Params
	// LineRate is the port's, in bits per second; zero if it is unknown.
	LineRate float64
	// TimerSlack is how late the owner may call Expire. With none, pacing is exact.
	TimerSlack time.Duration
}

// Stats counts what happened on a queue pair.
type Stats struct {
	PacketsSent, PacketsReceived uint64
	Retransmits, Timeouts, RNRs  uint64
	BytesSent, BytesReceived     uint64 // payload bytes, including retransmissions

	Marked, CNPsSent         uint64
	CNPsHandled, CNPsIgnored uint64
}

// A QP is one end of a reliable connection.
type QP struct {
	Stats Stats

	number uint32
	host   work.Host
	failed bool
	cfg    Config
	path   *Path
	sched  *Scheduler

	req       requester
	resp      responder
	keepalive keepalive
	sglPool   sgl.Pool

	pacer    pacer
	notifier *notifier // nil until the first ECN mark, or congestion of the socket

	queued runQueues
	timer  timer

	toCopy int32 // packets, before payloads are sent in place again
}

// NewQP returns a queue pair that is connected on path, and scheduled by s.
func NewQP(number uint32, host work.Host, s *Scheduler, path *Path, cfg Config) *QP {
	qp := &QP{number: number, host: host, cfg: cfg, path: path, sched: s, timer: timer{index: -1}}
	qp.req.qp, qp.resp.qp = qp, qp
	qp.req.connect()
	qp.resp.expected, qp.resp.gap.deadline = cfg.RemotePSN, mono.Never
	return qp
}

// Modify applies the attributes that verbs lets a connected queue pair change. Denied and
// RNRDelayCode may change at any time, and the requester's attributes until the first PostSend.
func (qp *QP) Modify(cfg Config) {
	own := &qp.cfg
	own.Denied, own.RNRDelayCode = cfg.Denied, cfg.RNRDelayCode
	if qp.req.posted.seq == 0 {
		own.LocalPSN, own.InitiatorDepth, own.RNRRetries, own.Timeout = cfg.LocalPSN, cfg.InitiatorDepth, cfg.RNRRetries, cfg.Timeout
	}
}

// Failed reports whether the queue pair is in the error state.
func (qp *QP) Failed() bool { return qp.failed }

// Outstanding returns how many requests the send queue holds.
func (qp *QP) Outstanding() int { return qp.req.queue.Len() }

// PostSend queues a work request on buffers. A fault other than Success says that its segments
// were invalid. Completions are in order, so the request fails with that status only after all
// earlier ones have completed.
func (qp *QP) PostSend(r *work.Request, buffers []work.Buffer, fault work.Status) {
	if qp.failed {
		qp.host.CompleteSend(r.ID, work.Flushed, r.Op, 0)
		return
	}
	qp.req.post(r, buffers, fault)
}

// RevokeSends ends the send queue's use of the memory with that key. A SEND or WRITE that only
// awaits its ACK continues with a copy of its data, because the program may already know from the
// peer that it arrived. Any other request fails, and the queue pair with it.
func (qp *QP) RevokeSends(lkey uint32) {
	for i := 0; i < qp.req.queue.Len(); i++ { //nolint:intrange // fail empties the queue
		if wqe := qp.req.queue.At(i); wqe.UsesKey(lkey) && (wqe.Op.Fetches() || wqe.end > qp.req.unsent || !wqe.ReplaceWithCopy()) {
			qp.req.fail(wqe.first, work.LocalProtection)
		}
	}
}

// RevokeReceive makes the receive in progress fail at its next packet, if it uses that key.
func (qp *QP) RevokeReceive(lkey uint32) {
	if wqe := &qp.resp.wqe; wqe.UsesKey(lkey) {
		wqe.fault = work.LocalProtection
	}
}

// Receive takes a packet that came from the peer with a good ICRC.
func (qp *QP) Receive(now mono.Time, p *wire.Packet) {
	if qp.failed || p.Op.Has(wire.IsUnreliable) != qp.cfg.Unreliable { // check_type_state in rxe_recv.c
		if qp.cfg.Unreliable && p.Op == wire.Ack {
			qp.req.receiveCredit(now, p)
		}
		return
	}
	qp.Stats.PacketsReceived++
	qp.Stats.BytesReceived += uint64(len(p.Payload))
	qp.keepalive.recordHeard(now)
	switch {
	case p.Op.Has(wire.IsResponse):
		qp.req.receive(now, p)
	case p.Op == wire.CNP:
		qp.receiveCNP(now)
	case qp.cfg.Unreliable:
		qp.resp.receiveUnreliable(now, p)
	default:
		qp.resp.receive(now, p)
	}
}

// Fail moves the queue pair to the error state at its owner's request, and flushes its work. It
// first adds any pending ACK to out. Otherwise the peer would report an error for a message that
// was delivered.
func (qp *QP) Fail(out *wire.Batch) {
	if !qp.failed {
		qp.resp.fillAck(out, &qp.path.noGSO)
	}
	qp.flush()
}

func (qp *QP) fail(status work.Status) {
	qp.host.Failed(status)
	qp.flush()
}

// flush enters the error state and completes every WQE once, in order. The WQE that caused the
// error gets its own status, and the others get Flushed. Unsignalled WQEs complete too (IBTA
// 10.7.3.1).
func (qp *QP) flush() {
	if qp.failed {
		return
	}
	qp.failed = true
	qp.req.rewind()
	qp.resp.early.discard(qp)
	qp.sched.timers.remove(qp)
	for qp.req.queue.Len() > 0 {
		wqe := qp.req.queue.Pop()
		qp.host.CompleteSend(wqe.ID, cmp.Or(wqe.status, work.Flushed), wqe.Op, 0)
	}
	if wqe := qp.resp.wqe; wqe.valid {
		qp.resp.wqe = recvWQE{}
		qp.host.CompleteRecv(wqe.id, cmp.Or(wqe.status, work.Flushed), work.Message{Op: work.Recv})
	}
	qp.host.Flushed()
}

// trustsMemory reports whether a payload may be sent in place. The program may be writing to that
// memory, which spoils the ICRC. So a resent payload is copied, and so are those after it: otherwise
// each of them could cost a timeout.
func (qp *QP) trustsMemory(resend bool) bool {
	const packetsAfterLoss = 4096
	if qp.toCopy = max(qp.toCopy-1, 0); resend {
		qp.toCopy = packetsAfterLoss
	}
	return qp.toCopy == 0
}

// emit adds p to out and reports whether it fitted. The payload is copied unless it is stable,
// which means that it will not change before the batch is sent.
func (qp *QP) emit(out *wire.Batch, flow *wire.Flow, p *wire.Packet, stable bool) (ok bool) {
	p.DestQP = qp.cfg.RemoteQP
	if stable {
		ok = out.Add(flow, qp.number, p)
	} else {
		ok = out.AddCopy(flow, qp.number, p)
	}
	if ok {
		qp.Stats.PacketsSent++
		qp.Stats.BytesSent += uint64(len(p.Payload))
	}
	return ok
}

func (qp *QP) deadline() mono.Time {
	return min(qp.req.deadline, qp.req.early.deadline(), qp.resp.deadline(),
		qp.congestionDeadline(), qp.keepalive.deadline(qp.number, qp.cfg.Timeout))
}

func (qp *QP) expire(now mono.Time) {
	qp.expireCongestion(now)
	qp.resp.expire(now)
	if now >= qp.req.early.deadline() {
		qp.req.handleLostResponse(now)
	}
	if now >= qp.req.deadline {
		qp.req.expire(now)
	}
	if !qp.failed && now >= qp.keepalive.deadline(qp.number, qp.cfg.Timeout) {
		qp.checkAlive(now)
	}
}

// packetsFor returns how many packets carry n bytes. An empty message takes one.
func packetsFor(n, payload int) int { return max(1, (n+payload-1)/payload) }
