package rc

import (
	"cmp"
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

// checksPerTimeout is how often a silent peer is probed within one Timeout.
const checksPerTimeout = 16

// A liveness records when a peer was last heard and last probed. The peer is one queue pair, or
// all those on a path.
type liveness struct {
	lastHeard, lastProbe mono.Time
	prober               uint32 // the queue pair that probes on behalf of the others
}

// keepalive finds a peer that has died while the connection was idle. RC itself notices a dead
// peer only when a request times out.
type keepalive struct {
	peer *liveness // own or the path's; nil until StartKeepalive
	own  liveness
	// maxOwnSilence is for how long packets to other queue pairs on the path count as proof that
	// this one's peer is alive.
	maxOwnSilence time.Duration
	lastCheck     mono.Time
	unanswered    int // probes by this queue pair
	probeDue      bool
	onSilence     func(now mono.Time) // nil until StartKeepalive
}

// StartKeepalive makes the queue pair probe a silent peer, and fail after Config.Timeout of
// silence. With perPath, a packet for any such queue pair on the path counts for all of them, and
// only one sends probes. Each still probes its own peer after 4 to 12 Timeouts of silence, in case
// only that queue pair was closed and its DREQ was lost.
//
// If onSilence is not nil, it is called for each probe of a silent peer, and for each
// retransmission timeout of a packet that is long overdue. Like a [work.Host], it must not call
// back into the queue pair.
func (qp *QP) StartKeepalive(now mono.Time, perPath bool, onSilence func(now mono.Time)) {
	if qp.failed {
		return
	}
	k := &qp.keepalive
	k.peer, k.onSilence = &k.own, onSilence
	if perPath {
		k.peer = &qp.path.liveness
		k.maxOwnSilence = qp.cfg.Timeout / checksPerTimeout * time.Duration(64+qp.number%128) // staggered
	}
	k.peer.prober = cmp.Or(k.peer.prober, qp.number)
	k.recordHeard(now)
	qp.sched.timers.setNoLater(qp, qp.deadline())
}

func (k *keepalive) recordHeard(now mono.Time) {
	if k.peer != nil {
		k.peer.lastHeard, k.own.lastHeard = now, now
	}
}

func (k *keepalive) reportSilence(now mono.Time) {
	if k.onSilence != nil {
		k.onSilence(now)
	}
}

func (k *keepalive) lastHeard() mono.Time {
	return min(k.peer.lastHeard, k.own.lastHeard.Add(k.maxOwnSilence))
}

// deadline returns the time of the next check. It is rounded up, so that many idle connections
// share one wake-up. The prober checks sooner than the other queue pairs, so the answer to its
// probe usually postpones their checks.
func (k *keepalive) deadline(number uint32, timeout time.Duration) mono.Time {
	if k.peer == nil {
		return mono.Never
	}
	step := mono.Time(timeout / checksPerTimeout)
	idle := timeout / 4
	if k.peer.prober != number {
		idle = timeout / 2
	}
	return (max(k.lastHeard().Add(idle), k.lastCheck)/step + 1) * step
}

func (qp *QP) checkAlive(now mono.Time) {
	k, timeout := &qp.keepalive, qp.cfg.Timeout
	if k.lastHeard() >= k.lastCheck {
		k.unanswered = 0
	}
	k.lastCheck = now
	silence := now.Sub(k.lastHeard())
	switch {
	case silence >= timeout && k.unanswered >= minRetries:
		qp.req.fail(qp.req.oldest.seq, work.RetryExceeded)
	// Near the timeout every queue pair probes, because the prober's peer may be the only dead
	// one.
	case silence >= timeout*2/3, k.lastHeard() < k.peer.lastHeard, now.Sub(k.peer.lastProbe) >= timeout/checksPerTimeout/2:
		if k.lastHeard() == k.peer.lastHeard {
			k.peer.prober = qp.number
			k.reportSilence(now)
		}
		k.peer.lastProbe, k.probeDue = now, true
		k.unanswered++
		qp.sched.wakeControl(qp)
	}
}

func (qp *QP) fillKeepalive(out *wire.Batch) bool {
	if !qp.keepalive.probeDue {
		return true
	}
	p := Probe(qp.cfg.RemoteQP, qp.req.psn(qp.req.oldest.seq), nil)
	qp.keepalive.probeDue = !qp.emit(out, &qp.path.noGSO, &p, true)
	return !qp.keepalive.probeDue
}

// PathActivity returns when the peer was last heard, and how long it may take to answer a packet.
// Both are zero before StartKeepalive.
func (qp *QP) PathActivity() (heard mono.Time, roundTrip time.Duration) {
	if qp.keepalive.peer == nil {
		return 0, 0
	}
	return qp.keepalive.peer.lastHeard, qp.path.rtt.rto(0)
}

// Awaits reports whether psn is that of a request or a probe which has not been answered.
func (qp *QP) Awaits(psn wire.PSN) bool {
	r := &qp.req
	ahead := psn.Sub(r.psn(r.oldest.seq))
	return !qp.failed && ahead >= -1 && ahead < int(r.unsent-r.oldest.seq)
}

// Probe returns a WRITE with the PSN before next. A peer that expects next, or a later PSN, takes
// it for a duplicate, and so acknowledges it without executing it (IBTA C9-105).
func Probe(remoteQP uint32, next wire.PSN, payload []byte) wire.Packet {
	return wire.Packet{
		Op: wire.WriteOnly, DestQP: remoteQP, PSN: next.Add(-1), AckReq: true,
		Length: uint32(len(payload)), Payload: payload,
	}
}

// Ping sends the peer a [Probe], which a live peer acknowledges.
func (qp *QP) Ping() {
	if !qp.failed && !qp.cfg.Unreliable {
		qp.keepalive.probeDue = true
		qp.sched.wakeControl(qp)
	}
}
