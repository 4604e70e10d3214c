package rc

import (
	"time"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/work"
)

const (
	// The retransmission timeout (RTO) exceeds the round-trip time by at least a margin. The
	// margin is small only for lossMemory after a loss. At other times a late ACK more likely
	// means a busy peer.
	lossyRTOMargin, cleanRTOMargin = time.Millisecond, 5 * time.Millisecond
	lossMemory                     = time.Second

	// minRetries is how many probes must go unanswered before the peer counts as dead. Elapsed
	// time is not enough, because this process may have been the one that was stopped.
	minRetries = 3
	maxBackoff = 12 // doublings
	// maxWindowHold is how long unacknowledged packets may occupy the path's window while other
	// queue pairs wait for it.
	maxWindowHold = 200 * time.Millisecond
	// reportSilenceAfter is longer than a peer that is only busy usually takes to answer.
	reportSilenceAfter = 50 * time.Millisecond
	// maxRNRWait is the most that handleRNR lengthens a wait to.
	maxRNRWait = 50 * time.Millisecond
)

// recovery is a requester's state for packet loss and RNR NAKs.
type recovery struct {
	waitingSince mono.Time // when the wait for the current ACK began
	lossyUntil   mono.Time

	retryStarted bool      // go-back-N has begun, and oldest has not moved since
	retryAt      mono.Time // when it began
	retryEnd     seq       // unsent at that time
	gsoLoss      gsoLossDetector

	timeouts int // since oldest last moved
	// backoff is how often the RTO has been doubled. An ACK for a retransmission does not reset
	// it, because the path may have become slower; a new RTT sample does (RFC 6298).
	backoff       int
	lossProbeDue  bool
	tailProbeDue  bool
	nextAtTimeout seq // next, at the latest timeout

	rnrWait, stopAndWait bool // sending nothing until the deadline; sending one packet at a time
	rnrs                 int  // RNR NAKs for the oldest packet
	rnrSince             mono.Time
	rnrLatest            mono.Time
}

// NotReadyFor returns for how long the peer has answered the oldest packet with RNR NAKs.
func (qp *QP) NotReadyFor() time.Duration {
	if rec := &qp.req.recovery; rec.rnrs > 0 {
		return rec.rnrLatest.Sub(rec.rnrSince)
	}
	return 0
}

// handleProgress ends recovery and restarts the retransmission timer, after oldest has moved.
func (r *requester) handleProgress(now mono.Time) {
	rec := &r.recovery
	rec.waitingSince, rec.timeouts, rec.rnrs = now, 0, 0
	rec.retryStarted, rec.rnrWait, rec.stopAndWait = false, false, false
	rec.lossProbeDue, rec.tailProbeDue = false, false
	r.deadline = mono.Never
	if r.oldest.seq < r.next.seq {
		r.setDeadline(now, r.rto(now))
	}
}

// rto returns the retransmission timeout. Backoff stops at a sixteenth of Config.Timeout, so that
// a silent peer gets many retries before the queue pair fails.
func (r *requester) rto(now mono.Time) time.Duration {
	margin := cleanRTOMargin
	if now < r.recovery.lossyUntil {
		margin = lossyRTOMargin
	}
	timeout := r.qp.path.rtt.rto(margin)
	return min(timeout<<r.recovery.backoff, max(timeout, r.qp.cfg.Timeout/16))
}

// handleLoss handles a loss that a response has revealed. The path is then lossy rather than slow,
// so the backoff is reset. Further signs of the same loss leave it alone: on a slow link they keep
// coming for as long as the queue drains, and each would bring a timeout.
func (r *requester) handleLoss(now mono.Time) {
	if !r.recovery.retryStarted {
		r.recovery.backoff = 0
	}
	r.goBackN(now)
}

// handleSequenceNAK is handleLoss, but heeds another NAK for the same packet, which says that its
// retransmission was lost. One that comes too soon for that is a copy of the first.
func (r *requester) handleSequenceNAK(now mono.Time, forOldest bool) {
	rec, least := &r.recovery, r.qp.path.rtt.least
	if forOldest && least > 0 && now.Sub(rec.retryAt) > least/2 {
		rec.retryStarted = false
	}
	r.handleLoss(now)
}

// postponeTimeout restarts the timer for a response that is of no use. What we wait for may be
// behind it in a queue, and a loss probe for a READ would add all of the READ's data to that queue.
func (r *requester) postponeTimeout(now mono.Time) {
	if r.deadline != mono.Never && !r.recovery.rnrWait {
		r.setDeadline(now, r.rto(now))
	}
}

// handleProbeAck handles an ACK for a loss probe's PSN and nothing later. Either the later packets
// were lost, or the link is slow and this is the original's ACK. Resending them to a slow link
// would only lengthen its queue, and cause the next timeout. So the newest packet is sent again,
// like TCP's tail loss probe (RFC 8985), and draws a NAK if anything before it is missing.
func (r *requester) handleProbeAck(now mono.Time) {
	switch rec := &r.recovery; {
	case now < rec.lossyUntil && r.qp.path.rtt.smoothed < lossyRTOMargin: // it is lossy, and not slow
		r.handleLoss(now)
	case r.newestWQE().Op.HasResponse(): // a duplicate READ would draw all its data again
		r.goBackN(now)
	default:
		rec.tailProbeDue = true
		r.qp.sched.wakeControl(r.qp)
	}
}

// goBackN retransmits everything from oldest on, with a smaller window. Further signs of the same
// loss are ignored until oldest moves (started_retry in rxe_comp.c).
//
// A queue that has overflowed is still full of the packets behind the lost one, and would drop a
// new burst. So one packet goes first, and its ACK shows that those have left.
func (r *requester) goBackN(now mono.Time) {
	rec := &r.recovery
	if rec.retryStarted || rec.rnrWait {
		return
	}
	rec.retryStarted, rec.retryEnd, rec.nextAtTimeout, rec.lossyUntil = true, r.unsent, 0, now.Add(lossMemory)
	rec.retryAt = now
	rec.gsoLoss.recordLoss(now, r.psn(r.oldest.seq), int(r.oldestRequestEnd()-r.oldest.seq), r.qp.path)
	overflow := r.qp.path.rtt.queueing()
	rec.stopAndWait = rec.stopAndWait || overflow
	r.window.shrink(overflow)
	r.restart()
}

// restart transmits from oldest again. The timer starts only with the first packet, which may have
// to wait for the path's window.
func (r *requester) restart() {
	r.rewind()
	r.deadline = mono.Never
	r.qp.sched.wakeRequester(r.qp)
}

// handleRNR stops sending for at least the delay in an RNR NAK, and then retries with one packet.
// The wait grows to a quarter of the time since the first such NAK, so a receiver that stays
// unready costs few packets, and one that was briefly late is retried soon.
func (r *requester) handleRNR(now mono.Time, delay time.Duration) {
	rec := &r.recovery
	if rec.rnrWait {
		return
	}
	r.qp.Stats.RNRs++
	if limit := r.qp.cfg.RNRRetries; limit != RetryForever && rec.rnrs >= limit {
		r.fail(r.oldest.seq, work.RNRRetryExceeded)
		return
	}
	if rec.rnrs++; rec.rnrs == 1 {
		rec.rnrSince = now
	}
	rec.rnrWait, rec.stopAndWait, rec.rnrLatest = true, true, now
	rec.retryStarted, rec.timeouts, rec.nextAtTimeout = false, 0, 0
	r.rewind()
	r.setDeadline(now, max(delay, min(now.Sub(rec.rnrSince)/4, maxRNRWait)))
}

// expire ends an RNR wait, or handles a retransmission timeout.
//
// Most timeouts mean only that the peer's process was not running. So a timeout retransmits just
// the oldest packet, as a loss probe, and its ACK shows whether the rest arrived. TCP's F-RTO (RFC
// 5682) has the same idea.
func (r *requester) expire(now mono.Time) {
	if r.qp.cfg.Unreliable {
		r.returnCredits(0)
		r.resumeUnreliable(1)
		return
	}
	rec := &r.recovery
	if rec.rnrWait {
		rec.rnrWait, rec.waitingSince = false, now
		r.restart()
		return
	}
	r.qp.Stats.Timeouts++
	if now.Sub(rec.waitingSince) >= reportSilenceAfter {
		r.qp.keepalive.reportSilence(now)
	}
	switch {
	case now.Sub(rec.waitingSince) >= r.qp.cfg.Timeout && rec.timeouts >= minRetries:
		r.fail(r.oldest.seq, work.RetryExceeded)
	case rec.timeouts == 0 && r.oldest.seq < rec.nextAtTimeout && !rec.retryStarted && r.queue.At(0).Op.HasResponse():
		// The response to a READ or an atomic does not show whether later ones arrived.
		// Loss probes would recover them one timeout at a time, so resend them all.
		r.goBackN(now)
	case rec.timeouts >= minRetries && now.Sub(rec.waitingSince) >= maxWindowHold && !rec.stopAndWait && r.qp.path.requesters.Len() > 0:
		rec.stopAndWait = true // its peer may be gone, and others need the path's window
		r.restart()
	default:
		rec.timeouts++
		rec.lossProbeDue, rec.nextAtTimeout = true, r.next.seq
		rec.backoff = min(rec.backoff+1, maxBackoff)
		r.setDeadline(now, r.rto(now))
		r.qp.sched.wakeControl(r.qp)
	}
}
